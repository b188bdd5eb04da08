//! Batches are built and read back by the test harness, which shares no code with this module.
//! The error codes are those that Kafka 4.4 gives for the same bytes.

mod codecs;
mod filtering;
mod refusals;
mod stored;

use bytes::Bytes;
use harness::{Batch, Codec, Record};
use kafka_protocol::ResponseError::{self, *};

use super::*;
use crate::config::{BrokerConfig, TopicConfig};

const NOW_MS: i64 = Record::TIMESTAMP + 1000;

fn topic(settings: &[(&str, &str)]) -> TopicConfig {
    let (broker, _) = BrokerConfig::from_settings([]).unwrap();
    let overrides = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    TopicConfig::resolve(&broker, &overrides)
}

fn two_records() -> Batch {
    let second = Record::new("two").at(Record::TIMESTAMP + 5).header("name", None);
    Batch::new([Record::new("one").key("key"), second])
}

fn validate_with(
    validator: &mut Validator,
    records: impl Into<Bytes>,
    topic: &TopicConfig,
) -> Result<ValidBatch, Rejection> {
    validator.validate(records.into(), topic, 13, NOW_MS, &mut RequestBudget::default())
}

fn validate(records: impl Into<Bytes>, topic: &TopicConfig) -> Result<ValidBatch, Rejection> {
    validate_with(&mut Validator::default(), records, topic)
}

fn refusal(records: impl Into<Bytes>, topic: &TopicConfig) -> Option<ResponseError> {
    validate(records, topic).err().map(|rejection| rejection.error.code)
}

fn joined(batch: &ValidBatch) -> Vec<u8> {
    [&batch.header.to_bytes()[..], &batch.body].concat()
}

/// What a consumer would read. Parsing checks the length and the CRC.
fn stored(batch: &Batch, topic: &TopicConfig) -> Batch {
    Batch::parse(&joined(&validate(batch.encode(), topic).unwrap())).unwrap()
}

const TOPIC_CODECS: [(&str, Codec); 5] = [
    ("uncompressed", Codec::None),
    ("gzip", Codec::Gzip),
    ("snappy", Codec::Snappy),
    ("lz4", Codec::Lz4),
    ("zstd", Codec::Zstd),
];

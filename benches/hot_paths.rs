//! The functions that every produced or fetched batch passes through.

use std::hint::black_box;

use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use harness::{Batch, Codec, Record};
use hotspool::config::{BrokerConfig, TopicConfig};
use hotspool::protocol::fetch::{FetchResponse, FetchedPartition};
use hotspool::protocol::produce::{PartitionResponse, ProduceRequest};
use hotspool::protocol::{Request, TopicKey};
use hotspool::record::{RequestBudget, Validator};
use hotspool::types::{Offset, TopicId};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::Encodable;

const PRODUCE_VERSION: i16 = 13;
const FETCH_VERSION: i16 = 18;
const PARTITIONS: i32 = 100;

/// Keyed records whose values are JSON-like text.
fn batch(records: usize, value_bytes: usize, codec: Codec) -> Bytes {
    let mut random = fastrand::Rng::with_seed(1);
    let record = |number: usize| {
        let mut value = String::new();
        while value.len() < value_bytes {
            value += &format!(r#"{{"account":{},"amount":{}}},"#, random.u32(..), random.u16(..));
        }
        value.truncate(value_bytes);
        Record::new(value).key(number.to_string())
    };
    Batch::new((0..records).map(record)).codec(codec).encode()
}

fn request(api: ApiKey, version: i16, body: Vec<u8>) -> Request {
    Request {
        api,
        version,
        correlation_id: 0,
        client_id: None,
        body: body.into(),
        throttle_time_ms: 0,
    }
}

fn validation(criterion: &mut Criterion) {
    let (broker, _) = BrokerConfig::from_settings([]).unwrap();
    let topic = TopicConfig::resolve(&broker, &Default::default());
    let plain = [(1, 100), (2, 256), (148, 100), (512, 1024)].map(|shape| (shape, Codec::None));
    let per_codec = Codec::ALL.map(|codec| ((128, 256), codec));
    let mut validator = Validator::default();
    let mut group = criterion.benchmark_group("validate");
    for ((records, value_bytes), codec) in plain.into_iter().chain(per_codec) {
        let batch = batch(records, value_bytes, codec);
        group.throughput(Throughput::Elements(records as u64));
        group.bench_function(format!("{codec:?}/{records}x{value_bytes}B"), |bencher| {
            bencher.iter(|| {
                let budget = &mut RequestBudget::default();
                let now_ms = Record::TIMESTAMP;
                validator.validate(batch.clone(), &topic, PRODUCE_VERSION, now_ms, budget).unwrap()
            });
        });
    }
}

fn produce(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("produce");
    for partitions in [1, PARTITIONS] {
        let partition =
            PartitionProduceData::default().with_records(Some(batch(2, 256, Codec::None)));
        let topic =
            TopicProduceData::default().with_partition_data(vec![partition; partitions as usize]);
        let mut body = Vec::new();
        let message = messages::ProduceRequest::default().with_topic_data(vec![topic]);
        message.encode(&mut body, PRODUCE_VERSION).unwrap();
        let request = request(ApiKey::Produce, PRODUCE_VERSION, body);

        group.throughput(Throughput::Elements(partitions as u64));
        group.bench_function(format!("decode/{partitions}"), |bencher| {
            bencher.iter(|| ProduceRequest::decode(black_box(&request)).unwrap());
        });

        let decoded = ProduceRequest::decode(&request).unwrap();
        let appended = PartitionResponse {
            base_offset: Offset(1000),
            log_append_time_ms: -1,
            log_start_offset: Offset(0),
            rejection: None,
        };
        let responses = vec![appended; partitions as usize];
        group.bench_function(format!("encode/{partitions}"), |bencher| {
            bencher.iter(|| decoded.encode_response(&request, black_box(&responses), &[]).unwrap());
        });
    }
}

fn fetch(criterion: &mut Criterion) {
    let request = request(ApiKey::Fetch, FETCH_VERSION, Vec::new());
    let records = batch(4, 1024, Codec::None);
    let partition = |index| FetchedPartition {
        topic: TopicKey::Id(TopicId::default()),
        index,
        error: None,
        high_watermark: Offset(1000),
        last_stable_offset: Offset(1000),
        log_start_offset: Offset(0),
        compaction_bounds: None,
        diverging_epoch: None,
        current_leader: None,
        preferred_replica: None,
        aborted_transactions: None,
        records_bytes: records.len(),
        records: [&records],
    };
    let mut group = criterion.benchmark_group("fetch");
    for count in [1, PARTITIONS] {
        let partitions = || (0..count).map(partition).collect();
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(format!("encode/{count}"), |bencher| {
            bencher.iter_batched(
                || FetchResponse { error: None, session_id: 1, partitions: partitions() },
                |response| response.encode(&request, &[], |part| drop(black_box(part))).unwrap(),
                BatchSize::SmallInput,
            );
        });
    }
}

criterion_group!(benches, validation, produce, fetch);
criterion_main!(benches);

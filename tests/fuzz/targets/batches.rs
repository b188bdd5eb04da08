//! A topic's policy and a batch: what validation accepts, every later reader can read.

use std::sync::LazyLock;

use harness::{Batch, Codec, Record, reseal};
use hotspool::config::{BrokerConfig, Settings, TopicConfig};
use hotspool::record::{
    BatchHeader, Expander, HEADER_BYTES, Marker, Rebuilder, RequestBudget, Validator, crc_is_valid,
    find_by_timestamp,
};
use hotspool::types::Offset;

const POLICIES: [(&str, &str); 8] = [
    ("compression.type", "producer"),
    ("compression.type", "uncompressed"),
    ("compression.type", "gzip"),
    ("compression.type", "snappy"),
    ("compression.type", "lz4"),
    ("compression.type", "zstd"),
    ("cleanup.policy", "compact"),
    ("message.timestamp.type", "LogAppendTime"),
];

static TOPICS: LazyLock<[TopicConfig; POLICIES.len()]> = LazyLock::new(|| {
    let broker = BrokerConfig::from_settings(Settings::new()).unwrap().0;
    POLICIES
        .map(|(name, value)| TopicConfig::resolve(&broker, &[(name.into(), value.into())].into()))
});

pub fn samples() -> Vec<Vec<u8>> {
    let records = [
        Record::new("value value value").key("key"),
        Record::new("").key("").header("name", None).at(Record::TIMESTAMP + 300),
    ];
    let sample = |(policy, codec)| {
        [&[policy][..], &Batch::new(records.clone()).codec(codec).encode()].concat()
    };
    (0..POLICIES.len() as u8).zip(Codec::ALL.into_iter().cycle()).map(sample).collect()
}

pub fn check(input: &[u8]) {
    let Some((&policy, batch)) = input.split_first() else { return };
    let topic = &TOPICS[usize::from(policy) % POLICIES.len()];
    let mut batch = batch.to_vec();
    // Otherwise nearly every input would end at the checksum.
    if policy < 128 && batch.len() >= HEADER_BYTES {
        reseal(&mut batch);
    }
    // A leader or a damaged file may present what no client could.
    read_as_stored(&batch, topic);

    let (sent, budget) = (batch.clone().into(), &mut RequestBudget::default());
    let Ok(valid) = Validator::default().validate(sent, topic, 13, Record::TIMESTAMP, budget)
    else {
        return;
    };
    let stored = [&valid.header.to_bytes()[..], &valid.body].concat();
    assert!(crc_is_valid(&stored));
    assert_eq!(read_as_stored(&stored, topic), Some(valid.header.record_count));
    let found = find_by_timestamp(&stored, valid.header.max_timestamp, Offset(i64::MIN)).unwrap();
    assert!(found.is_some() || valid.header.max_timestamp < 0, "no record has the max timestamp");
}

/// Reads it as compaction, a look-up by time and a follower do. Returns the count of its records.
fn read_as_stored(batch: &[u8], topic: &TopicConfig) -> Option<i32> {
    drop(find_by_timestamp(batch, Record::TIMESTAMP, Offset(0)));
    let header = BatchHeader::parse(batch)?;
    // Every log assigns the base offset, and checks it when it reads.
    let header = BatchHeader { base_offset: Offset(0), ..header };
    let body = batch.get(HEADER_BYTES..header.size())?;
    Marker::parse(&header, body);
    let mut expander = Expander::default();
    let mut open = expander.open(&header, body).ok()?;
    let mut count = 0;
    while open.next_record().ok()?.is_some() {
        count += 1;
    }
    let rebuilt = Rebuilder::default().rebuild(&open, |place| place % 2 == 0, None, topic).ok()?;
    assert_eq!(rebuilt.0.record_count, (count + 1) / 2);
    Some(count)
}

//! The control batch that ends a transaction on a partition.

use super::header::{CONTROL_FLAG, LOG_APPEND_TIME_FLAG};
use super::{BatchHeader, PlainBatch, ValidBatch, plain_records};
use crate::config::TimestampType;
use crate::types::ProducerId;

/// Of the key, which goes on with the type, and of the value, which goes on with the epoch.
const VERSION: [u8; 2] = [0, 0];
const ABORT: [u8; 2] = [0, 0];
const COMMIT: [u8; 2] = [0, 1];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub coordinator_epoch: i32,
    pub commit: bool,
}

impl Marker {
    /// `None` for any other batch, and for a marker whose record compaction has removed.
    pub fn parse(header: &BatchHeader, body: &[u8]) -> Option<Self> {
        let record = header.is_control().then(|| plain_records(header, body))??.pop()?;
        let kind = *record.key.get(VERSION.len()..)?.first_chunk()?;
        let coordinator_epoch = *record.value?.get(VERSION.len()..)?.first_chunk()?;
        [ABORT, COMMIT].contains(&kind).then_some(Self {
            producer_id: header.producer_id,
            producer_epoch: header.producer_epoch,
            coordinator_epoch: i32::from_be_bytes(coordinator_epoch),
            commit: kind == COMMIT,
        })
    }

    pub fn to_batch(self, timestamp_type: TimestampType, now_ms: i64) -> ValidBatch {
        let key = [VERSION, if self.commit { COMMIT } else { ABORT }];
        let value = [&VERSION[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut records = PlainBatch::with_capacity(32);
        records.push(key.as_flattened(), Some(&value), None);
        let mut batch = records.finish(now_ms, Some((self.producer_id, self.producer_epoch)));
        batch.header.attributes |= match timestamp_type {
            TimestampType::CreateTime => CONTROL_FLAG,
            TimestampType::LogAppendTime => CONTROL_FLAG | LOG_APPEND_TIME_FLAG,
        };
        batch.header.base_sequence = -1;
        batch.header.seal(&batch.body);
        batch
    }
}

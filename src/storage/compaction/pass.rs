//! What both halves of a pass share: the log, and reading its batches and records.

use std::rc::Rc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::aborted::Aborted;
use super::key_map::KeyMap;
use super::turn::Turn;
use super::{PassError, Supervisor};
use crate::config::TopicConfig;
use crate::record::{BatchHeader, HEADER_BYTES, OpenBatch, StoredRecord, UnreadableBatch};
use crate::storage::{ClosedSegment, Log};
use crate::types::Offset;

/// A large map is far larger than the CPU's cache. This many look-ups wait for memory together.
const GROUP_RECORDS: usize = 32;

/// What a pass did.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub keys: usize,
    pub filled_map: bool,
    /// The log is clean up to here.
    pub end_offset: Offset,
    pub bytes_before: u64,
    pub bytes_after: u64,
}

pub struct Pass<'a, S> {
    pub log: &'a Rc<Log>,
    pub config: &'a TopicConfig,
    pub supervisor: &'a S,
    pub turn: Turn,
    pub tally: Tally,
    aborted: Aborted,
}

impl<'a, S: Supervisor> Pass<'a, S> {
    pub fn new(log: &'a Rc<Log>, config: &'a TopicConfig, supervisor: &'a S) -> Self {
        let (tally, aborted) = Default::default();
        Self { log, config, supervisor, turn: Turn::begin(Some(log.clone())), tally, aborted }
    }

    /// Some whole batches, whose checksums are right.
    pub async fn read(&self, segment: &ClosedSegment, position: u64) -> Result<Bytes, PassError> {
        let bytes = self.log.read_closed(segment, position).await?;
        self.supervisor.charge(bytes.len() as u64).await?;
        Ok(bytes)
    }

    #[inline]
    pub async fn is_aborted(&mut self, header: &BatchHeader) -> Result<bool, PassError> {
        Ok(header.is_transactional() && self.aborted.includes(self.log, header).await?)
    }

    /// Retention may delete the oldest segments more often than a pass can finish, so it goes on.
    pub fn has_been_deleted(&self, segment: &ClosedSegment) -> bool {
        segment.offsets.end <= self.log.start_offset()
    }
}

/// The header and the body of each batch that [`Pass::read`] has returned.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = (BatchHeader, &[u8])> {
    std::iter::from_fn(move || {
        let header = BatchHeader::parse(bytes)?;
        Some((header, &bytes.split_off(..header.size())?[HEADER_BYTES..]))
    })
}

/// Records with their keys' hashes, whose places in the map are on their way into the CPU's cache.
pub type Group<'a> = SmallVec<[(StoredRecord<'a>, u64); GROUP_RECORDS]>;

/// Replaces `group` with the next records. False if there are none.
#[inline]
pub fn read_group<'a>(
    batch: &mut OpenBatch<'a>,
    map: &KeyMap,
    group: &mut Group<'a>,
) -> Result<bool, UnreadableBatch> {
    group.clear();
    while group.len() < GROUP_RECORDS
        && let Some(record) = batch.next_record()?
    {
        group.push((record, map.hash(record.key.unwrap_or_default())));
    }
    for (record, hash) in &*group {
        map.warm(record.key.unwrap_or_default(), *hash);
    }
    Ok(!group.is_empty())
}

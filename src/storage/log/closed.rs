//! The closed segments, as compaction sees them.

use std::ops::Range;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::Log;
use super::reader::SegmentReader;
use crate::record::{BatchHeader, crc_is_valid};
use crate::runtime;
use crate::runtime::fs::{File, Mode};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::FileKind;
use crate::types::Offset;

/// The most that compaction reads or writes at once. A producer's flush may queue behind it.
pub(super) const IO_BYTES: usize = 256 << 10;

/// A segment that is complete on disk. Once it has been deleted, replaced or cut, whatever is
/// handed this description fails with NOT_LEADER_OR_FOLLOWER.
#[derive(Clone, Debug)]
pub struct ClosedSegment {
    /// Up to the next segment. Its batches need not fill that.
    pub offsets: Range<Offset>,
    pub size_bytes: u64,
    pub offset_index_bytes: u64,
    pub time_index_bytes: u64,
    /// The largest of its first batch. It is negative if there is none.
    pub first_timestamp: i64,
    /// The largest timestamp or, without any, the time of the last append.
    pub newest_ms: i64,
    history: u32,
    replacement: u64,
}

/// What a log remembers of its compaction. Part of the checkpoint's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Cleaning {
    /// No key is in the log twice before this offset.
    pub first_dirty_offset: Offset,
    /// No tombstone or marker from this offset on has been removed. It never falls.
    pub purged_offset: Offset,
}

impl Log {
    /// Oldest first. They may reach past the high watermark, and the first may begin before the
    /// start offset.
    pub fn closed_segments(&self) -> Vec<ClosedSegment> {
        let state = self.state.borrow();
        let segments = state.closed[..state.sealed].iter().enumerate();
        let described = segments.map(|(place, segment)| ClosedSegment {
            offsets: segment.summary.base_offset..state.end_of(place),
            size_bytes: segment.summary.size,
            offset_index_bytes: segment.offsets.size(),
            time_index_bytes: segment.times.size(),
            first_timestamp: segment.summary.first_timestamp,
            newest_ms: segment.summary.newest_ms(),
            history: self.folder.history(),
            replacement: segment.summary.replacement,
        });
        described.collect()
    }

    /// The time of the active segment's first batch, but not before the segment began: a load of old
    /// records would otherwise make each new one overdue at once. `None` while it is empty.
    pub fn active_since_ms(&self) -> Option<i64> {
        let summary = &self.state.borrow().active.summary;
        (summary.size > 0).then_some(summary.first_timestamp.max(summary.created_ms))
    }

    /// Closes the active segment, unless it is empty. It is listed once it has been written out.
    pub fn roll(self: &Rc<Self>) {
        let may_change = self.check_writable().is_ok() && !self.being_cut.get();
        if may_change && self.active_since_ms().is_some() {
            self.state.borrow_mut().roll(runtime::wall_clock_ms());
            self.dirty.set(true);
            self.start_writer();
        }
    }

    pub(in crate::storage) async fn journal_write_ended(&self) {
        self.store.journal.write_ended().await;
    }

    pub fn may_have_gaps(&self) -> bool {
        self.state.borrow().may_have_gaps
    }

    pub fn cleaning(&self) -> Cleaning {
        self.state.borrow().cleaning
    }

    /// For progress that replaced nothing. A crash before the next checkpoint forgets it.
    pub fn remember_cleaning(&self, cleaning: Cleaning) {
        self.state.borrow_mut().remember_cleaning(cleaning);
    }

    pub(in crate::storage) fn check_current(
        &self,
        segment: &ClosedSegment,
    ) -> Result<(), ResponseError> {
        self.check_readable()?;
        let state = self.state.borrow();
        let found = state.segment_at(segment.offsets.start).0;
        let is_current = self.folder.history() == segment.history
            && !self.being_cut.get()
            && !found.files.is_retired()
            && found.summary.base_offset == segment.offsets.start
            && found.summary.replacement == segment.replacement;
        is_current.then_some(()).ok_or(ResponseError::NotLeaderOrFollower)
    }

    /// Whole batches from the one that begins at `position`: at least one, and about [`IO_BYTES`].
    /// They come from the device, with their checksums checked. Damage takes the log offline.
    pub async fn read_closed(
        &self,
        segment: &ClosedSegment,
        position: u64,
    ) -> Result<Bytes, ResponseError> {
        self.check_current(segment)?;
        let base_offset = segment.offsets.start;
        let reader = SegmentReader::new(self, self.state.borrow().segment_at(base_offset).0);
        let result = self.read_whole_batches(segment, position).await;
        self.judge(&reader, result)
    }

    async fn read_whole_batches(
        &self,
        segment: &ClosedSegment,
        position: u64,
    ) -> Result<Bytes, StorageError> {
        let path = self.folder.file(segment.offsets.start, FileKind::Log);
        let damage = |at: usize, reason| StorageError::damaged(&path, position + at as u64, reason);
        let left = segment.size_bytes - position;
        let file = File::open(&path, Mode::DirectRead).await.at(&path)?;
        let mut bytes = file.read_direct(position, IO_BYTES.min(left as usize)).await.at(&path)?;
        let first = BatchHeader::parse(&bytes).filter(|header| header.size() as u64 <= left);
        let first = first.ok_or_else(|| damage(0, "no batch begins where one should"))?;
        if first.size() > bytes.len() {
            bytes = file.read_direct(position, first.size()).await.at(&path)?;
        }
        let mut whole = 0;
        while let Some(header) =
            BatchHeader::parse(&bytes[whole..]).filter(|it| whole + it.size() <= bytes.len())
        {
            if !crc_is_valid(&bytes[whole..]) {
                return Err(damage(whole, "a batch fails its checksum"));
            }
            // The checksum leaves the offset out.
            if !segment.offsets.contains(&header.base_offset)
                || !segment.offsets.contains(&header.last_offset())
            {
                return Err(damage(whole, "a batch has the wrong offset"));
            }
            whole += header.size();
        }
        Ok(bytes.slice(..whole))
    }
}

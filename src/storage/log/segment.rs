//! What is known of one segment, and when the next one begins.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::aborted::AbortedIndex;
use super::deletion::SegmentFiles;
use super::index::{Entry, Index, OffsetEntry, TimeEntry};
use super::tail::Tail;
use crate::config::TopicConfig;
use crate::record::BatchHeader;
use crate::storage::whole_blocks;
use crate::types::Offset;

const NO_TIMESTAMP: i64 = -1;

pub struct Segment {
    pub summary: Summary,
    pub offsets: Index,
    pub times: Index,
    pub aborted: Box<AbortedIndex>,
    /// How much of the `.log` file is durable.
    pub written: u64,
    pub tail: Tail,
    pub files: Arc<SegmentFiles>,
}

/// Part of the checkpoint's format.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Summary {
    pub base_offset: Offset,
    pub size: u64,
    /// Where its last batch ends, counted from the base offset.
    span: u32,
    /// Whether a batch has begun past the end of the one before it.
    pub has_gaps: bool,
    pub max_timestamp: i64,
    /// The last offset of the first batch that has `max_timestamp`, counted from the base offset.
    pub offset_of_max_timestamp: u32,
    /// The first batch's, from which `segment.ms` counts.
    pub first_timestamp: i64,
    pub created_ms: i64,
    /// By the broker's clock.
    pub last_append_ms: i64,
    pub last_indexed_position: u64,
    last_indexed_timestamp: i64,
    /// Counts the replacements of its log up to this one. Zero if it is none.
    pub replacement: u64,
}

/// Part of the checkpoint's format.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct SavedSegment {
    pub summary: Summary,
    offsets: Index,
    times: Index,
    pub aborted: Box<AbortedIndex>,
    unwritten: Vec<u8>,
}

/// How much of each of a segment's files is on disk, or should be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub log: u64,
    pub offsets: u64,
    pub times: u64,
    pub aborted: u64,
}

impl Summary {
    /// From when the segment's age counts, for retention and compaction.
    pub fn newest_ms(&self) -> i64 {
        if self.max_timestamp < 0 { self.last_append_ms } else { self.max_timestamp }
    }
}

impl Segment {
    pub fn new(base_offset: Offset, now_ms: i64) -> Self {
        let summary = Summary {
            base_offset,
            size: 0,
            span: 0,
            has_gaps: false,
            max_timestamp: NO_TIMESTAMP,
            offset_of_max_timestamp: 0,
            first_timestamp: NO_TIMESTAMP,
            created_ms: now_ms,
            last_append_ms: now_ms,
            last_indexed_position: 0,
            last_indexed_timestamp: NO_TIMESTAMP,
            replacement: 0,
        };
        Self {
            summary,
            offsets: Index::default(),
            times: Index::default(),
            aborted: AbortedIndex::new(base_offset),
            written: 0,
            tail: Tail::default(),
            files: Arc::default(),
        }
    }

    /// The segment as it was when its indexes ended in these entries, but `size` bytes long. The
    /// caller notes the bounds of the batches from the last offset entry on.
    pub fn cut(
        &self,
        size: u64,
        last_block: &[u8],
        (offsets, last_offset_entry): (Index, Option<OffsetEntry>),
        (times, last_time_entry): (Index, Option<TimeEntry>),
        aborted: Box<AbortedIndex>,
    ) -> Self {
        let max_timestamp = last_time_entry.map_or(NO_TIMESTAMP, |entry| entry.timestamp);
        let summary = Summary {
            size,
            span: 0,
            max_timestamp,
            offset_of_max_timestamp: last_time_entry.map_or(0, |entry| entry.last_offset),
            last_indexed_position: last_offset_entry.map_or(0, |entry| entry.position.into()),
            last_indexed_timestamp: max_timestamp,
            ..self.summary
        };
        Self {
            summary,
            offsets,
            times,
            aborted,
            written: whole_blocks(size),
            tail: Tail::parked(size, last_block),
            files: self.files.clone(),
        }
    }

    #[inline]
    pub fn note_bounds(&mut self, header: &BatchHeader) {
        self.summary.span = self.relative(header.last_offset()) + 1;
        if header.max_timestamp > self.summary.max_timestamp {
            self.summary.max_timestamp = header.max_timestamp;
            self.summary.offset_of_max_timestamp = self.relative(header.last_offset());
        }
    }

    /// Where its last batch ends. A gap may follow.
    pub fn end_offset(&self) -> Offset {
        self.summary.base_offset + self.summary.span.into()
    }

    #[inline]
    pub fn can_index(&self, header: &BatchHeader) -> bool {
        header.last_offset() - self.summary.base_offset <= i32::MAX.into()
    }

    pub fn relative(&self, offset: Offset) -> u32 {
        (offset - self.summary.base_offset).clamp(0, u32::MAX.into()) as u32
    }

    /// `jitter_seed` keeps a topic's partitions from all rolling at once.
    #[inline]
    pub fn is_full_for(
        &self,
        header: &BatchHeader,
        config: &TopicConfig,
        jitter_seed: u32,
        now_ms: i64,
    ) -> bool {
        let summary = &self.summary;
        let age_ms = match summary.first_timestamp {
            ..0 => now_ms - summary.created_ms,
            first => header.max_timestamp.saturating_sub(first),
        };
        let jitter_range_ms = config.segment_jitter_ms.min(config.segment_ms);
        let jitter_ms = ((i128::from(jitter_range_ms) * i128::from(jitter_seed)) >> 32) as i64;
        !self.can_index(header)
            || summary.size > 0
                && (summary.size + header.size() as u64 > config.segment_bytes
                || age_ms > config.segment_ms - jitter_ms
                || self.offsets.size() + OffsetEntry::BYTES > config.segment_index_bytes
                // Closing the segment adds one more.
                || self.times.size() + 2 * TimeEntry::BYTES > config.segment_index_bytes)
    }

    /// Counts and indexes a batch. Its bytes are the caller's business.
    #[inline]
    pub fn note(&mut self, header: &BatchHeader, index_interval_bytes: u64) {
        let last_offset = self.relative(header.last_offset());
        self.summary.has_gaps |= header.base_offset > self.end_offset();
        self.note_bounds(header);
        let summary = &mut self.summary;
        let position = summary.size;
        summary.size += header.size() as u64;
        if position == 0 {
            summary.first_timestamp = header.max_timestamp;
        }

        if position - summary.last_indexed_position > index_interval_bytes {
            summary.last_indexed_position = position;
            self.offsets.push(OffsetEntry { last_offset, position: position as u32 });
            self.index_max_timestamp();
        }
    }

    pub fn index_max_timestamp(&mut self) {
        let Summary { max_timestamp: timestamp, offset_of_max_timestamp: last_offset, .. } =
            self.summary;
        if timestamp > self.summary.last_indexed_timestamp {
            self.summary.last_indexed_timestamp = timestamp;
            self.times.push(TimeEntry { timestamp, last_offset });
        }
    }

    pub fn on_disk(&self) -> Extent {
        Extent {
            log: self.written,
            offsets: self.offsets.written,
            times: self.times.written,
            aborted: self.aborted.entries.written,
        }
    }

    /// What belongs on disk: all of a closed segment, and the whole blocks of one that still grows.
    pub fn due(&self, closed: bool) -> Extent {
        let size = self.summary.size;
        Extent {
            log: if closed { size } else { whole_blocks(size) },
            offsets: self.offsets.due(closed),
            times: self.times.due(closed),
            aborted: self.aborted.entries.due(closed),
        }
    }

    pub fn note_on_disk(&mut self, extent: Extent) {
        self.written = extent.log;
        for (index, written) in [
            (&mut self.offsets, extent.offsets),
            (&mut self.times, extent.times),
            (&mut self.aborted.entries, extent.aborted),
        ] {
            if written > index.written {
                *index = index.after_writing(written);
            }
        }
    }

    /// Lets go of the memory of the first `size` bytes, whose whole blocks are on disk.
    pub fn evict(&mut self, size: u64) {
        if size < self.summary.size {
            self.tail.forget_before(whole_blocks(size));
        } else if self.written == size {
            self.tail = Tail::parked(size, &[]);
        } else {
            self.tail.park(size);
        }
    }

    /// A segment whose files were written past its tail.
    pub fn save_complete(&self) -> SavedSegment {
        SavedSegment {
            summary: self.summary.clone(),
            offsets: self.offsets.after_writing(self.offsets.size()),
            times: self.times.after_writing(self.times.size()),
            aborted: self.aborted.after_writing(self.aborted.entries.size()),
            unwritten: Vec::new(),
        }
    }

    /// The segment as it is once `extent` is on disk.
    pub fn save(&self, extent: Extent) -> SavedSegment {
        SavedSegment {
            summary: self.summary.clone(),
            offsets: self.offsets.after_writing(extent.offsets),
            times: self.times.after_writing(extent.times),
            aborted: self.aborted.after_writing(extent.aborted),
            unwritten: self.tail.copy(extent.log..self.summary.size),
        }
    }
}

impl From<SavedSegment> for Segment {
    fn from(SavedSegment { summary, offsets, times, aborted, unwritten }: SavedSegment) -> Self {
        let tail = Tail::parked(summary.size, &unwritten);
        Self {
            summary,
            offsets,
            times,
            aborted,
            written: tail.start(),
            tail,
            files: Arc::default(),
        }
    }
}

//! Finding batches by offset, size and time.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use smallvec::SmallVec;

use super::Log;
use super::index::{OffsetEntry, TimeEntry, read_part};
use super::segment::Segment;
use crate::record::{self, BatchHeader, FoundRecord, HEADER_BYTES};
use crate::runtime::fs::File;
use crate::storage::error::StorageError;
use crate::storage::folder::{FileKind, Folder};
use crate::types::Offset;

/// Enough to get from one index entry to the next, at the default `index.interval.bytes`.
const SCAN_BYTES: u64 = 4096 + 2 * HEADER_BYTES as u64;

pub enum Piece {
    Memory(Bytes),
    File(FileRange),
}

/// Part of a segment. The file is opened only to be sent, so that replies hold no descriptors.
pub struct FileRange {
    folder: Arc<Folder>,
    segment: Offset,
    pub range: Range<u64>,
}

impl FileRange {
    /// Fails rather than open another partition's file of the same name.
    pub async fn open(&self) -> io::Result<File> {
        self.folder.open_segment(self.segment).await
    }
}

/// Consecutive batches of one segment.
#[derive(Default)]
pub struct Records {
    pub pieces: SmallVec<[Piece; 1]>,
    pub bytes: usize,
    pub first_batch_bytes: usize,
    pub ended_by: EndedBy,
}

/// Why a read returned no more.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EndedBy {
    #[default]
    Log,
    Segment,
    Limit,
}

impl Records {
    /// May cut a batch, whose remains clients ignore.
    pub fn truncate(&mut self, bytes: usize) {
        if bytes >= self.bytes {
            return;
        }
        (self.bytes, self.ended_by) = (bytes, EndedBy::Limit);
        let mut left = bytes;
        self.pieces.retain(|piece| {
            let kept = match piece {
                Piece::Memory(memory) => {
                    memory.truncate(left);
                    memory.len()
                }
                Piece::File(FileRange { range, .. }) => {
                    range.end = range.end.min(range.start + left as u64);
                    (range.end - range.start) as usize
                }
            };
            left -= kept;
            kept > 0
        });
    }
}

/// The first batch that reaches an offset, or that ends after a position.
#[derive(Clone, Copy)]
enum Goal {
    Offset(Offset),
    Position(u64),
}

struct SegmentReader<'a> {
    log: &'a Log,
    base_offset: Offset,
    file: Option<File>,
}

impl Log {
    /// The batches from the one that holds `offset`, up to `before` and within `max_bytes`. With
    /// `at_least_one`, the first is returned whatever its size.
    pub async fn read(
        &self,
        offset: Offset,
        before: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Records, ResponseError> {
        let no_room = || Records { ended_by: EndedBy::Limit, ..Records::default() };
        if offset >= before {
            return Ok(Records::default());
        } else if max_bytes == 0 && !at_least_one {
            return Ok(no_room());
        }
        let (mut reader, size, segment_end) = {
            let state = self.state.borrow();
            let (segment, end) = state.segment_at(offset);
            (self.reader(segment), segment.summary.size, end)
        };
        let reading = async {
            let first = reader.seek(Goal::Offset(offset)).await?;
            let first_batch_bytes = (first.end - first.start) as usize;
            if first_batch_bytes > max_bytes && !at_least_one {
                return Ok(no_room());
            }
            let mut end = size;
            if before < segment_end {
                end = reader.seek(Goal::Offset(before)).await?.start;
            }
            let mut ended_by = if before > segment_end { EndedBy::Segment } else { EndedBy::Log };
            let limit = (first.start + max_bytes as u64).max(first.end);
            if limit < end {
                ended_by = EndedBy::Limit;
                end = match limit == first.end {
                    true => limit,
                    false => reader.seek(Goal::Position(limit)).await?.start,
                };
            }
            let pieces = reader.pieces(first.start..end);
            Ok(Records { pieces, bytes: (end - first.start) as usize, first_batch_bytes, ended_by })
        };
        self.judge(reading.await)
    }

    pub fn max_timestamp(&self) -> i64 {
        self.state
            .borrow()
            .segments()
            .map(|segment| segment.summary.max_timestamp)
            .fold(-1, i64::max)
    }

    /// The first record whose timestamp is not before `target`.
    pub async fn find_timestamp(&self, target: i64) -> Result<Option<FoundRecord>, ResponseError> {
        let found = self
            .state
            .borrow()
            .segments()
            .find(|segment| segment.summary.size > 0 && segment.summary.max_timestamp >= target)
            .map(|segment| self.reader(segment));
        match found {
            Some(mut reader) => self.judge(reader.find_timestamp(target).await),
            None => Ok(None),
        }
    }

    fn reader(&self, segment: &Segment) -> SegmentReader<'_> {
        SegmentReader { log: self, base_offset: segment.summary.base_offset, file: None }
    }

    /// The log may have been removed during a read, which explains any error and voids any result.
    fn judge<T>(&self, result: Result<T, StorageError>) -> Result<T, ResponseError> {
        self.check_readable()?;
        result.map_err(|error| {
            if !error.is_shortage() {
                self.take_offline(&error);
            }
            ResponseError::KafkaStorageError
        })
    }
}

impl SegmentReader<'_> {
    fn with<T>(&self, look: impl FnOnce(&Segment) -> T) -> T {
        look(self.log.state.borrow().segment_at(self.base_offset).0)
    }

    /// Where the batch lies in the segment.
    async fn seek(&mut self, goal: Goal) -> Result<Range<u64>, StorageError> {
        match self.with(|segment| seek_in_tail(segment, goal)) {
            Some(span) => Ok(span),
            None => Box::pin(self.seek_by_index(goal)).await,
        }
    }

    async fn seek_by_index(&mut self, goal: Goal) -> Result<Range<u64>, StorageError> {
        let start = self.indexed_position(goal).await?;
        let found = self.scan(start, |header, span| match goal {
            Goal::Offset(offset) => header.last_offset() >= offset,
            Goal::Position(position) => span.end > position,
        });
        found.await
    }

    /// The start of a batch that is not after the goal, and at most an index interval before it.
    async fn indexed_position(&self, goal: Goal) -> Result<u64, StorageError> {
        let path = self.log.folder.file(self.base_offset, FileKind::OffsetIndex);
        let index = self.with(|segment| segment.offsets.clone());
        let search = index.search(&path, |entry: OffsetEntry| match goal {
            Goal::Offset(offset) => self.base_offset + entry.last_offset.into() <= offset,
            Goal::Position(position) => u64::from(entry.position) <= position,
        });
        Ok(search.await?.0.map_or(0, |entry| entry.position.into()))
    }

    async fn find_timestamp(&mut self, target: i64) -> Result<Option<FoundRecord>, StorageError> {
        let path = self.log.folder.file(self.base_offset, FileKind::TimeIndex);
        let (index, offset_of_max) =
            self.with(|segment| (segment.times.clone(), segment.summary.offset_of_max_timestamp));
        let (_, reaching) =
            index.search(&path, |entry: TimeEntry| entry.timestamp < target).await?;
        // Up to the offset index's entry before this batch, every timestamp was below the target.
        let reached_by =
            self.base_offset + reaching.map_or(offset_of_max, |entry| entry.last_offset).into();
        let start = self.indexed_position(Goal::Offset(reached_by + -1)).await?;
        let span = self.scan(start, |header, _| header.max_timestamp >= target).await?;
        let batch = self.bytes(span.clone()).await?;
        record::find_by_timestamp(&batch, target, self.base_offset)
            .map_err(|error| self.damage(span.start, &error.message.unwrap_or_default()))
    }

    /// Walks the headers from `position` to the batch that is wanted, which must exist.
    async fn scan(
        &mut self,
        mut position: u64,
        wanted: impl Fn(&BatchHeader, &Range<u64>) -> bool,
    ) -> Result<Range<u64>, StorageError> {
        let size = self.with(|segment| segment.summary.size);
        let (mut window_start, mut window) = (position, Vec::new());
        loop {
            if position + HEADER_BYTES as u64 > window_start + window.len() as u64 {
                window_start = position.min(size);
                window = self.bytes(window_start..size.min(position + SCAN_BYTES)).await?;
            }
            let header = BatchHeader::parse(
                window.get((position - window_start) as usize..).unwrap_or_default(),
            );
            let header = header.filter(|header| position + header.size() as u64 <= size);
            let header =
                header.ok_or_else(|| self.damage(position, "no batch begins where one should"))?;
            let span = position..position + header.size() as u64;
            if wanted(&header, &span) {
                return Ok(span);
            }
            position = span.end;
        }
    }

    async fn bytes(&mut self, range: Range<u64>) -> Result<Vec<u8>, StorageError> {
        let (on_disk, cached) = self.with(|segment| {
            let (on_disk, cached) = split(segment, range);
            (on_disk, segment.tail.copy(cached))
        });
        let path = self.log.folder.file(self.base_offset, FileKind::Log);
        let mut bytes = read_part(&path, &mut self.file, on_disk).await?;
        bytes.extend(cached);
        Ok(bytes)
    }

    fn pieces(&self, range: Range<u64>) -> SmallVec<[Piece; 1]> {
        self.with(|segment| {
            let (on_disk, cached) = split(segment, range);
            let file = (!on_disk.is_empty()).then(|| {
                let folder = self.log.folder.clone();
                Piece::File(FileRange { folder, segment: self.base_offset, range: on_disk })
            });
            file.into_iter().chain(segment.tail.share(cached).map(Piece::Memory)).collect()
        })
    }

    fn damage(&self, position: u64, reason: &str) -> StorageError {
        StorageError::damaged(
            &self.log.folder.file(self.base_offset, FileKind::Log),
            position,
            reason,
        )
    }
}

/// The part of a range that has to come from the file, and the part that the tail holds.
fn split(segment: &Segment, range: Range<u64>) -> (Range<u64>, Range<u64>) {
    let cached = segment.tail.start();
    (range.start..range.end.min(cached), range.start.max(cached)..range.end.max(cached))
}

fn seek_in_tail(segment: &Segment, goal: Goal) -> Option<Range<u64>> {
    let batches = segment.tail.batches();
    let place = match goal {
        Goal::Offset(offset) => {
            let offset = segment.relative(offset);
            if offset < segment.tail.first_offset() {
                return None;
            }
            batches.partition_point(|batch| batch.last_offset < offset)
        }
        Goal::Position(position) => {
            batches.partition_point(|batch| u64::from(batch.position) <= position).checked_sub(1)?
        }
    };
    let end = batches.get(place + 1).map_or(segment.summary.size, |next| next.position.into());
    Some(batches.get(place)?.position.into()..end)
}

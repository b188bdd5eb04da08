//! Finding batches in one segment, in its tail or through its indexes.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::deletion::SegmentFiles;
use super::index::{OffsetEntry, TimeEntry, read_part};
use super::segment::Segment;
use super::{FileRange, Log, Piece};
use crate::record::{self, BatchHeader, FoundRecord, HEADER_BYTES};
use crate::runtime::fs::File;
use crate::storage::error::StorageError;
use crate::storage::folder::FileKind;
use crate::types::Offset;

/// Enough to get from one index entry to the next, at the default `index.interval.bytes`.
const SCAN_BYTES: u64 = 4096 + 2 * HEADER_BYTES as u64;

/// The first batch that reaches an offset, or that ends after a position.
#[derive(Clone, Copy)]
pub enum Goal {
    Offset(Offset),
    Position(u64),
}

pub struct SegmentReader<'a> {
    history: u32,
    log: &'a Log,
    pub base_offset: Offset,
    file: Option<File>,
    /// Dropped after the file.
    files: Arc<SegmentFiles>,
}

impl<'a> SegmentReader<'a> {
    pub fn new(log: &'a Log, segment: &Segment) -> Self {
        Self {
            log,
            history: log.folder.history(),
            base_offset: segment.summary.base_offset,
            file: None,
            files: segment.files.clone(),
        }
    }

    /// Whether the log has been cut since the read began, or the segment deleted or replaced.
    pub fn is_outdated(&self) -> bool {
        self.log.folder.history() != self.history || self.files.is_retired()
    }

    /// Whether the read can begin again, on the segments that the log then has.
    pub async fn await_successor(&self) -> bool {
        let log = self.log;
        let has_left = || {
            log.check_readable()?;
            Ok(!Arc::ptr_eq(&log.state.borrow().segment_at(self.base_offset).0.files, &self.files))
        };
        self.files.is_retired()
            && log.wait_until(has_left).await.is_ok()
            && log.folder.history() == self.history
    }

    fn with<T>(&self, look: impl FnOnce(&Segment) -> T) -> Result<T, StorageError> {
        if self.is_outdated() {
            return Err(self.damage(0, "the log changed during a read"));
        }
        Ok(look(self.log.state.borrow().segment_at(self.base_offset).0))
    }

    /// Where the batch lies in the segment.
    pub async fn seek(&mut self, goal: Goal) -> Result<Range<u64>, StorageError> {
        match self.with(|segment| seek_in_tail(segment, goal))? {
            Some(span) => Ok(span),
            None => Box::pin(self.seek_by_index(goal)).await,
        }
    }

    async fn seek_by_index(&mut self, goal: Goal) -> Result<Range<u64>, StorageError> {
        let start = self.indexed_before(goal).await?;
        let found = self.scan_from_entry(start, |header, span| match goal {
            Goal::Offset(offset) => header.last_offset() >= offset,
            Goal::Position(position) => span.end > position,
        });
        found.await
    }

    /// The entry of a batch that is not after the goal, and at most an index interval before it.
    async fn indexed_before(&self, goal: Goal) -> Result<Option<OffsetEntry>, StorageError> {
        let path = self.log.folder.file(self.base_offset, FileKind::OffsetIndex);
        let index = self.with(|segment| segment.offsets.clone())?;
        let search = index.search(&path, |entry: OffsetEntry| match goal {
            Goal::Offset(offset) => self.base_offset + entry.last_offset.into() <= offset,
            Goal::Position(position) => u64::from(entry.position) <= position,
        });
        Ok(search.await?.below)
    }

    /// An index has no checksum, and a wrong position would skip records, so the entry is checked.
    async fn scan_from_entry(
        &mut self,
        entry: Option<OffsetEntry>,
        mut wanted: impl FnMut(&BatchHeader, &Range<u64>) -> bool,
    ) -> Result<Range<u64>, StorageError> {
        let mut expected = entry.map(|entry| self.base_offset + entry.last_offset.into());
        let mut fits = true;
        let scanning = self.scan(entry.map_or(0, |entry| entry.position.into()), |header, span| {
            fits = expected.take().is_none_or(|it| it == header.last_offset());
            !fits || wanted(header, span)
        });
        let span = scanning.await?;
        match fits {
            true => Ok(span),
            false => Err(self.damage(span.start, "the offset index expects another batch here")),
        }
    }

    pub async fn find_timestamp(
        &mut self,
        target: i64,
        from: Offset,
    ) -> Result<Option<FoundRecord>, StorageError> {
        let size = self.with(|segment| segment.summary.size)?;
        if size == 0 {
            return Ok(None);
        }
        let path = self.log.folder.file(self.base_offset, FileKind::TimeIndex);

        let (index, offset_of_max) =
            self.with(|segment| (segment.times.clone(), segment.summary.offset_of_max_timestamp))?;
        let reaching =
            index.search(&path, |entry: TimeEntry| entry.timestamp < target).await?.above;
        // Up to the offset index's entry before this batch, every timestamp was below the target.
        let reached_by =
            self.base_offset + reaching.map_or(offset_of_max, |entry| entry.last_offset).into();
        let start = self.indexed_before(Goal::Offset(from.max(reached_by + -1))).await?;
        let mut is_too_late = false;
        let first = self.scan_from_entry(start, |header, _| {
            is_too_late = header.max_timestamp >= target && header.base_offset > from;
            true
        });
        let first = first.await?;
        // Only a damaged time index leads there, and the scrub will report it.
        let mut position = if is_too_late { 0 } else { first.start };
        // The record that gave a batch its timestamp may have been deleted.
        while position < size {
            let mut is_candidate = false;
            let scanning = self.scan(position, |header, span| {
                is_candidate = header.max_timestamp >= target && header.last_offset() >= from;
                is_candidate || span.end == size
            });
            let span = scanning.await?;
            if is_candidate {
                let batch = self.bytes(span.clone()).await?;
                let found = record::find_by_timestamp(&batch, target, from)
                    .map_err(|error| self.damage(span.start, &error.message.unwrap_or_default()))?;
                if found.is_some() {
                    return Ok(found);
                }
            }
            position = span.end;
        }
        Ok(None)
    }

    /// Walks the headers from `position` to the batch that is wanted, which must exist.
    pub async fn scan(
        &mut self,
        mut position: u64,
        mut wanted: impl FnMut(&BatchHeader, &Range<u64>) -> bool,
    ) -> Result<Range<u64>, StorageError> {
        let size = self.with(|segment| segment.summary.size)?;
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

    pub async fn header_at(&mut self, position: u64) -> Result<BatchHeader, StorageError> {
        let bytes = self.bytes(position..position + HEADER_BYTES as u64).await?;
        BatchHeader::parse(&bytes)
            .ok_or_else(|| self.damage(position, "no batch begins where one should"))
    }

    pub async fn bytes(&mut self, range: Range<u64>) -> Result<Vec<u8>, StorageError> {
        let (on_disk, cached) = self.with(|segment| {
            let (on_disk, cached) = split(segment, range);
            (on_disk, segment.tail.copy(cached))
        })?;
        if self.file.is_none() && !on_disk.is_empty() {
            self.file = self.files.kept_open.get(self.history);
        }
        let path = self.log.folder.file(self.base_offset, FileKind::Log);
        let mut bytes = read_part(&path, &mut self.file, on_disk).await?;
        bytes.extend(cached);
        Ok(bytes)
    }

    pub fn pieces(&self, range: Range<u64>) -> Result<SmallVec<[Piece; 1]>, StorageError> {
        self.with(|segment| {
            // Only now is it known that the name still stood for this segment when it was opened.
            if let Some(file) = &self.file {
                self.files.kept_open.keep(file, self.history, &self.log.store.cache);
            }
            let (on_disk, cached) = split(segment, range);
            let file = (!on_disk.is_empty()).then(|| {
                let folder = self.log.folder.clone();
                Piece::File(FileRange {
                    folder,
                    history: self.history,
                    segment: self.base_offset,
                    files: self.files.clone(),
                    range: on_disk,
                })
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

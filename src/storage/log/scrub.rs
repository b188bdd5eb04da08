//! Checking what a log's files hold: each batch's checksum, offsets and epoch, and the indexes.
//!
//! The files are read from the device, past the page cache and the tail. A segment that is found
//! damaged gets an empty file beside it, so that each start checks it again before serving it.

use std::ops::Range;
use std::path::PathBuf;

use bytes::{Buf, Bytes};

use super::aborted::{AbortedTransaction, check_sum};
use super::index::{Entry, Index, OffsetEntry, TimeEntry};
use super::reader::SegmentReader;
use super::segment::Segment;
use super::{Condition, Log};
use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime;
use crate::runtime::fs::{self, DirEntry, File, Mode};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::FileKind;
use crate::types::Offset;

const READ_BYTES: u64 = 256 << 10;
/// What a read counts for at least, so that many small files are not a storm of seeks.
const LEAST_COST_BYTES: u64 = 64 << 10;

const ABORT_BYTES: usize = AbortedTransaction::BYTES as usize;

const MARK_EXTENSION: &str = "damaged";

impl Log {
    /// Checks the batches that hold `offsets`, and takes the log offline if one is damaged. `pace`
    /// is told what has just been read, and the offset from which another call could go on.
    pub async fn scrub(&self, offsets: Range<Offset>, mut pace: impl AsyncFnMut(u64, Offset)) {
        let mut from = offsets.start;
        while from < offsets.end && self.check_readable().is_ok() {
            let (reader, walk) = {
                let state = self.state.borrow();
                let segment = state.segments_from(from).next();
                let Some(segment) = segment.filter(|segment| segment.written > 0) else { return };
                let path = |kind| self.folder.file(segment.summary.base_offset, kind);
                (SegmentReader::new(self, segment), Walk::new(self, segment, path))
            };
            let segment = walk.offsets.clone();
            let result = walk.run(&reader, from..offsets.end, &mut pace).await;
            if reader.await_successor().await {
                // What takes a segment's place has just been checked by whoever wrote it.
                from = segment.end;
                continue;
            }
            if self.judge(&reader, result).is_err() {
                return;
            }
            from = segment.end;
        }
    }

    fn mark_path(&self, base_offset: Offset) -> PathBuf {
        self.folder.file(base_offset, FileKind::Log).with_added_extension(MARK_EXTENSION)
    }

    /// In a task of its own, since whoever found the damage may hold the files.
    pub(super) fn mark_as_damaged(&self, base_offset: Offset) {
        let Some(log) = self.store.logs.borrow().get(&self.id).cloned() else { return };
        let (history, path) = (self.folder.history(), self.mark_path(base_offset));
        runtime::spawn(async move {
            let _files = log.files.lock().await;
            let marking = async {
                File::open(&path, Mode::Write).await?;
                fs::sync_dir(&log.folder.path).await
            };
            if log.condition.get() == Condition::Damaged
                && log.folder.history() == history
                && let Err(error) = marking.await
            {
                tracing::warn!(
                    "cannot make {path:?}, so a restart will forget the damage: {error}"
                );
            }
        });
    }

    /// Takes the log offline again, unless the segments that were damaged have been restored.
    pub(super) async fn recheck_marked_segments(
        &self,
        files: &[DirEntry],
    ) -> Result<(), StorageError> {
        let marked = files.iter().filter_map(|file| {
            FileKind::parse(file.name.strip_suffix(MARK_EXTENSION)?.strip_suffix('.')?)
        });
        for (base_offset, _) in marked {
            let end = self.state.borrow().segment_at(base_offset).1;
            self.scrub(base_offset..end, async |_, _| ()).await;
            if self.check_readable().is_ok() {
                let path = self.mark_path(base_offset);
                fs::remove_file(&path).await.at(&path)?;
            }
        }
        Ok(())
    }
}

/// One segment, as it was when its check began.
pub(super) struct Walk<'a> {
    log: &'a Log,
    offsets: Range<Offset>,
    has_gaps: bool,
    batches: Scan,
    positions: Scan,
    times: Scan,
    aborts: Scan,
    aborts_checksum: u32,
}

impl<'a> Walk<'a> {
    pub fn new(log: &'a Log, segment: &Segment, path: impl Fn(FileKind) -> PathBuf) -> Self {
        let unwritten = segment.tail.copy(segment.written..segment.summary.size);
        let open = |kind, contents| Scan::new(path(kind), contents);
        Self {
            log,
            offsets: segment.summary.base_offset..segment.end_offset(),
            has_gaps: segment.summary.has_gaps,
            batches: open(FileKind::Log, Index { written: segment.written, unwritten }),
            positions: open(FileKind::OffsetIndex, segment.offsets.clone()),
            times: open(FileKind::TimeIndex, segment.times.clone()),
            aborts: open(FileKind::TransactionIndex, segment.aborted.entries.clone()),
            aborts_checksum: segment.aborted.checksum,
        }
    }

    pub async fn run(
        mut self,
        reader: &SegmentReader<'_>,
        wanted: Range<Offset>,
        pace: &mut impl AsyncFnMut(u64, Offset),
    ) -> Result<(), StorageError> {
        let mut next = self.skip_to(wanted.start).await?;
        while !self.batches.is_at_end() {
            let position = self.batches.position;
            let header = self.read_batch().await?;
            let end = header.last_offset() + 1;
            let follows_on = next.is_none_or(|next| {
                header.base_offset == next || (self.has_gaps && header.base_offset > next)
            });
            if !follows_on || (end == self.offsets.end) != self.batches.is_at_end() {
                return Err(self.batches.damage(position, "a batch has the wrong offset"));
            }
            self.check_indexes(&header, position).await?;
            if end > self.log.start_offset()
                && self.log.epoch_at(header.last_offset()) != Some(header.leader_epoch)
            {
                return Err(self.batches.damage(position, "a batch has the wrong leader epoch"));
            }
            next = Some(end);
            let scans = [&mut self.batches, &mut self.positions, &mut self.times];
            let cost_bytes = scans.map(|scan| std::mem::take(&mut scan.cost_bytes)).iter().sum();
            if cost_bytes > 0 {
                pace(cost_bytes, end).await;
            }
            if (wanted.end..self.offsets.end).contains(&end)
                || self.log.check_readable().is_err()
                || reader.is_outdated()
            {
                return Ok(());
            }
        }
        if let Some(index) = [&self.positions, &self.times].iter().find(|index| !index.is_at_end())
        {
            return Err(index.damage(index.position, "an entry points past the last batch"));
        }
        self.check_aborts(pace).await
    }

    async fn check_aborts(
        &mut self,
        pace: &mut impl AsyncFnMut(u64, Offset),
    ) -> Result<(), StorageError> {
        let (scan, mut checksum) = (&mut self.aborts, 0);
        while !scan.is_at_end() {
            let entry = &scan.peek(ABORT_BYTES).await?[..ABORT_BYTES];
            checksum = AbortedTransaction::get(entry).add_to(checksum);
            scan.advance(ABORT_BYTES);
            if scan.cost_bytes > 0 {
                pace(std::mem::take(&mut scan.cost_bytes), self.offsets.end + -1).await;
            }
        }
        check_sum(&scan.path, checksum, self.aborts_checksum)
    }

    /// Goes to a batch shortly before `offset`. Returns the earliest that it may begin, unless the
    /// offset index has an entry to check it by.
    async fn skip_to(&mut self, offset: Offset) -> Result<Option<Offset>, StorageError> {
        let base_offset = self.offsets.start;
        if offset <= base_offset {
            return Ok(Some(base_offset));
        }
        let is_before = |entry: OffsetEntry| base_offset + entry.last_offset.into() <= offset;
        let split = self.positions.contents.search(&self.positions.path, is_before).await?;
        let Some(start) = split.below else { return Ok(Some(base_offset)) };
        let is_before = |entry: TimeEntry| entry.last_offset < start.last_offset;
        let times = self.times.contents.search(&self.times.path, is_before).await?;
        self.batches.position = start.position.into();
        self.positions.position = (split.count - 1) * OffsetEntry::BYTES;
        self.times.position = times.count * TimeEntry::BYTES;
        Ok(None)
    }

    /// In pieces, since a damaged length can claim the rest of the segment.
    async fn read_batch(&mut self) -> Result<BatchHeader, StorageError> {
        let scan = &mut self.batches;
        let position = scan.position;
        let header = BatchHeader::parse(scan.peek(HEADER_BYTES).await?)
            .filter(|header| position + header.size() as u64 <= scan.contents.size())
            .ok_or_else(|| scan.damage(position, "no batch begins where one should"))?;
        scan.advance(HEADER_BYTES);
        let (mut digest, mut left) = (header.digest_before_body(), header.size() - HEADER_BYTES);
        while left > 0 {
            let bytes = scan.peek(1).await?;
            let taken = left.min(bytes.len());
            digest.update(&bytes[..taken]);
            scan.advance(taken);
            left -= taken;
        }
        if digest.finalize() != u64::from(header.crc) {
            return Err(scan.damage(position, "a batch fails its checksum"));
        }
        // The checksum leaves the offset out, and sums with it must not overflow.
        if !self.offsets.contains(&header.base_offset) {
            return Err(scan.damage(position, "a batch has the wrong offset"));
        }
        Ok(header)
    }

    async fn check_indexes(
        &mut self,
        header: &BatchHeader,
        position: u64,
    ) -> Result<(), StorageError> {
        let last_offset = (header.last_offset() - self.offsets.start) as u32;
        let positions = self.positions.take_entry(|entry: OffsetEntry| {
            let has_position = u64::from(entry.position) == position;
            let is_due = entry.last_offset <= last_offset || u64::from(entry.position) <= position;
            is_due.then_some(entry.last_offset == last_offset && has_position)
        });
        positions.await?;
        let times = self.times.take_entry(|entry: TimeEntry| {
            (entry.last_offset <= last_offset).then_some(
                (entry.last_offset, entry.timestamp) == (last_offset, header.max_timestamp),
            )
        });
        times.await
    }
}

/// Reads a file in order, and then what memory holds beyond its end.
struct Scan {
    path: PathBuf,
    contents: Index,
    position: u64,
    /// The bytes from `position` on that have been read.
    ahead: Bytes,
    cost_bytes: u64,
}

impl Scan {
    fn new(path: PathBuf, contents: Index) -> Self {
        Self { path, contents, position: 0, ahead: Bytes::new(), cost_bytes: 0 }
    }

    fn is_at_end(&self) -> bool {
        self.position == self.contents.size()
    }

    /// At least `wanted` bytes, unless fewer are left.
    async fn peek(&mut self, wanted: usize) -> Result<&[u8], StorageError> {
        if self.ahead.len() < wanted {
            let Self { path, position, contents: Index { written, unwritten }, cost_bytes, .. } =
                self;
            let length = written.saturating_sub(*position).min(READ_BYTES);
            let mut ahead = Bytes::new();
            if length > 0 {
                // No descriptor is held during a pause, in which the folder may be deleted.
                let file = File::open(path, Mode::DirectRead).await.at(path)?;
                ahead = file.read_direct(*position, length as usize).await.at(path)?;
                *cost_bytes += length.max(LEAST_COST_BYTES);
            }
            if let Some(in_memory) = (*position + length).checked_sub(*written) {
                let rest = unwritten.get(in_memory as usize..).unwrap_or_default();
                ahead = [&ahead, rest].concat().into();
            }
            self.ahead = ahead;
        }
        Ok(&self.ahead)
    }

    fn advance(&mut self, bytes: usize) {
        self.ahead.advance(bytes);
        self.position += bytes as u64;
    }

    /// `fits` says whether an index's next entry fits a batch, or `None` if it is for a later one.
    async fn take_entry<E: Entry>(
        &mut self,
        fits: impl Fn(E) -> Option<bool>,
    ) -> Result<(), StorageError> {
        if self.is_at_end() {
            return Ok(());
        }
        match fits(E::get(self.peek(E::BYTES as usize).await?)) {
            Some(true) => self.advance(E::BYTES as usize),
            Some(false) => return Err(self.damage(self.position, "an entry fits no batch")),
            None => {}
        }
        Ok(())
    }

    fn damage(&self, position: u64, reason: &str) -> StorageError {
        StorageError::damaged(&self.path, position, reason)
    }
}

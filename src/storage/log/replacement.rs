//! Writing the segment that is to take the place of a run of closed ones.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::closed::IO_BYTES;
use super::reader::SegmentReader;
use super::segment::Segment;
use super::swap::Swap;
use super::write_out::{Extension, extend};
use super::{Cleaning, ClosedSegment, Log};
use crate::record::{BatchHeader, Marker};
use crate::runtime::Chunk;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::storage::Room;
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::{FileKind, Stage};
use crate::types::Offset;

/// Dropping it deletes what it has written. After an error nothing else may be done with it.
pub struct Replacement {
    draft: Draft,
    replaced: Vec<ClosedSegment>,
    segment: Segment,
    index_interval_bytes: u64,
    /// Kept open, since the folder's name may pass to a new topic.
    file: File,
    unwritten: Chunk,
    /// The offsets of the abort markers that it holds.
    aborts: Vec<Offset>,
}

/// The files of a replacement that has not been committed.
struct Draft {
    log: Rc<Log>,
    base_offset: Offset,
    number: u64,
    is_committed: bool,
}

impl Draft {
    fn path(&self, kind: FileKind) -> PathBuf {
        self.log.folder.staged_file(self.base_offset, kind, self.number, Stage::Cleaned)
    }

    /// It frees room in the end, so it may use half of the headroom, and a small one always goes on.
    /// The other half is kept for the internal topics.
    fn check_headroom(&self, more_bytes: usize) -> Result<(), StorageError> {
        let headroom = &self.log.store.headroom;
        headroom.note_append(more_bytes);
        match headroom.room.get() {
            Room::HalfOfHeadroom if !self.log.is_internal => {
                Err(ErrorKind::StorageFull.into()).at(&self.path(FileKind::Log))
            }
            _ => Ok(()),
        }
    }

    /// A lack of room ends the replacement, and leaves producers to find out for themselves.
    fn judge<T>(&self, result: Result<T, StorageError>) -> Result<T, ResponseError> {
        self.log.check_readable()?;
        result.map_err(|error| {
            match error.is_shortage() {
                true => tracing::warn!("cannot compact: {error}"),
                false => self.log.store.fail(&error),
            }
            ResponseError::KafkaStorageError
        })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_committed {
            let Self { log, base_offset, number, .. } = &*self;
            let swap =
                log.folder.staged_file(*base_offset, FileKind::Log, *number, Stage::Prepared);
            let paths = FileKind::ALL.map(|kind| self.path(kind)).into_iter().chain([swap]);
            log.delete_later(paths.collect(), None);
        }
    }
}

impl Log {
    /// `replaced` are neighbours below the high watermark, whose offsets span at most `i32::MAX`
    /// unless the later ones are empty. A log has one replacement under way at a time.
    pub async fn begin_replacement(
        self: &Rc<Self>,
        replaced: &[ClosedSegment],
        index_interval_bytes: u64,
    ) -> Result<Replacement, ResponseError> {
        assert!(replaced.is_sorted_by(|first, second| first.offsets.end == second.offsets.start));
        let _layout = self.layout.lock().await;
        self.check_replaceable(replaced)?;
        let base_offset = replaced[0].offsets.start;
        let (number, last_append_ms) = {
            let state = self.state.borrow();
            let last = state.segment_at(replaced[replaced.len() - 1].offsets.start).0;
            (self.last_draft.get().max(state.last_replacement) + 1, last.summary.last_append_ms)
        };
        self.last_draft.set(number);
        let draft = Draft { log: self.clone(), base_offset, number, is_committed: false };
        let path = draft.path(FileKind::Log);
        let file = draft.judge(File::open(&path, Mode::DirectWrite).await.at(&path))?;
        let mut segment = Segment::new(base_offset, last_append_ms);
        segment.summary.replacement = number;
        segment.aborted.oldest_open_offset =
            self.state.borrow().segment_at(base_offset).0.aborted.oldest_open_offset;
        let (replaced, unwritten) = (replaced.to_vec(), self.store.cache.frames.take());
        Ok(Replacement {
            draft,
            replaced,
            segment,
            index_interval_bytes,
            file,
            unwritten,
            aborts: Vec::new(),
        })
    }

    fn check_replaceable(&self, replaced: &[ClosedSegment]) -> Result<(), ResponseError> {
        replaced.iter().try_for_each(|segment| self.check_current(segment))?;
        let is_committed = replaced.iter().all(|it| it.offsets.end <= self.high_watermark());
        is_committed.then_some(()).ok_or(ResponseError::NotLeaderOrFollower)
    }
}

impl Replacement {
    pub fn size_bytes(&self) -> u64 {
        self.segment.summary.size
    }

    fn end_offset(&self) -> Offset {
        self.replaced.last().expect("a run is not empty").offsets.end
    }

    /// Adds a sealed batch, which may be empty. Batches keep the offsets and the epoch they had.
    pub async fn append(&mut self, header: &BatchHeader, body: &[u8]) -> Result<(), ResponseError> {
        if header.base_offset < self.segment.end_offset()
            || header.last_offset() >= self.end_offset()
            || !self.segment.can_index(header)
            || self.size_bytes() > i32::MAX as u64
        {
            let (path, offset) = (self.draft.path(FileKind::Log), header.base_offset);
            tracing::error!("cannot compact: the batch at offset {offset} does not fit {path:?}");
            return Err(ResponseError::CorruptMessage);
        }
        self.segment.note(header, self.index_interval_bytes);
        if Marker::parse(header, body).is_some_and(|marker| !marker.commit) {
            self.aborts.push(header.base_offset);
        }
        for mut bytes in [&header.to_bytes()[..], body] {
            while !bytes.is_empty() {
                let (now, later) = bytes.split_at(bytes.len().min(self.unwritten.room()));
                self.unwritten.append(now);
                bytes = later;
                if self.unwritten.room() == 0 {
                    self.draft.judge(self.draft.check_headroom(self.unwritten.len()))?;
                    let written = self.write_chunk().await;
                    self.draft.judge(written)?;
                }
            }
        }
        Ok(())
    }

    async fn write_chunk(&mut self) -> Result<(), StorageError> {
        let fresh = self.draft.log.store.cache.frames.take();
        let mut chunk = std::mem::replace(&mut self.unwritten, fresh);
        let position = self.segment.written;
        self.segment.written += chunk.len() as u64;
        chunk.pad();
        for start in (0..chunk.len()).step_by(IO_BYTES) {
            let piece = chunk.share(start..chunk.len().min(start + IO_BYTES));
            let writing = self.file.write_at(position + start as u64, vec![piece], Flush::No);
            writing.await.at(&self.draft.path(FileKind::Log))?;
        }
        Ok(())
    }

    async fn complete_batches(&mut self) -> Result<(), StorageError> {
        self.write_chunk().await?;
        let path = self.draft.path(FileKind::Log);
        self.file.set_size(self.size_bytes()).await.at(&path)?;
        self.file.flush().await.at(&path)
    }

    /// An aborted transaction stays in the index for as long as its marker stays in the log.
    async fn carry_over_aborts(&mut self) -> Result<(), ResponseError> {
        let log = &self.draft.log;
        for replaced in self.replaced.iter().filter(|_| !self.aborts.is_empty()) {
            let base_offset = replaced.offsets.start;
            let (reader, index) = {
                let state = log.state.borrow();
                let segment = state.segment_at(base_offset).0;
                (SegmentReader::new(log, segment), segment.aborted.clone())
            };
            let path = log.folder.file(base_offset, FileKind::TransactionIndex);
            let reading = index.read_all(&path, |aborted| {
                if self.aborts.binary_search(&aborted.last_offset).is_ok() {
                    self.segment.aborted.push(aborted);
                }
            });
            log.judge(&reader, reading.await)?;
        }
        Ok(())
    }

    /// Also makes the names of all its files durable.
    async fn write_indexes(&self) -> Result<(), StorageError> {
        let Segment { offsets, times, aborted, .. } = &self.segment;
        let indexes = [
            (FileKind::OffsetIndex, offsets),
            (FileKind::TimeIndex, times),
            (FileKind::TransactionIndex, &aborted.entries),
        ];
        for (kind, index) in indexes.into_iter().filter(|(kind, it)| kind.exists_with(it.size())) {
            let pieces = vec![Bytes::copy_from_slice(&index.unwritten)];
            let extension = Extension { kind, from: 0, to: index.size(), pieces };
            extend(&self.draft.path(kind), extension).await?;
        }
        let folder = &self.draft.log.folder.path;
        fs::sync_dir(folder).await.at(folder)
    }

    /// Puts it in the place of the run, durably and together with `cleaning`. The caller lets this
    /// future run to its end.
    pub async fn install(mut self, cleaning: Cleaning) -> Result<(), ResponseError> {
        let log = self.draft.log.clone();
        let completed = self.complete_batches().await;
        self.draft.judge(completed)?;
        // A start must find the log to reach past the run, and an unflushed journal may not.
        if !log.store.journal.is_flushed() && !log.store.checkpoint().await {
            return Err(ResponseError::KafkaStorageError);
        }

        let _layout = log.layout.lock().await;
        log.check_replaceable(&self.replaced)?;
        if self.draft.number != log.last_draft.get() {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        self.segment.index_max_timestamp();
        self.carry_over_aborts().await?;
        self.draft.judge(self.write_indexes().await)?;
        let segment = self.segment.save_complete();
        let (end_offset, high_watermark) = (self.end_offset(), log.high_watermark());
        let swap = Swap { segment, end_offset, high_watermark, cleaning };
        self.draft.judge(swap.prepare(&log.folder).await)?;
        self.draft.is_committed = true;
        log.carry_out(swap).await
    }
}

//! Taking back the end of a log, or all of it.
//!
//! The shorter log is saved in a checkpoint before any file changes, and nothing is appended until
//! then. A crash therefore finds either the old log, whole, or the new one. The caller keeps appends
//! away, and lets these futures run to their end.

use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::index::{OffsetEntry, TimeEntry};
use super::reader::{Goal, SegmentReader};
use super::segment::Segment;
use super::state::State;
use super::{Condition, Log};
use crate::runtime::{self, fs};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::FileKind;
use crate::storage::store::Health;
use crate::storage::{DamagedCopy, whole_blocks};
use crate::types::Offset;

const FAILED: ResponseError = ResponseError::KafkaStorageError;

/// While it lives, the log's segments change by the cut alone.
struct Cut<'a>(&'a Log);

impl Drop for Cut<'_> {
    fn drop(&mut self) {
        self.0.being_cut.set(false);
    }
}

impl Log {
    /// The layout is not held throughout, since a checkpoint may wait for a full disk to be freed.
    async fn begin_cut(&self) -> Cut<'_> {
        let _layout = self.layout.lock().await;
        self.being_cut.set(true);
        Cut(self)
    }

    /// Whether records before `offset` may be missing that a log which ends there would have.
    pub fn was_cleaned_past(&self, offset: Offset) -> bool {
        offset < self.start_offset().max(self.state.borrow().superseding_end)
    }

    /// Removes the batches that reach `offset`. The log then ends with its last batch. If none is
    /// left, it is empty at its start or at `offset`, whichever is earlier.
    pub async fn truncate(self: &Rc<Self>, offset: Offset) -> Result<(), ResponseError> {
        if offset >= self.end_offset() {
            return Ok(());
        }
        let _cut = self.begin_cut().await;
        let start = self.start_offset().max(self.folder.marked_start());
        if offset < start {
            return self.empty(offset).await.map(drop);
        }
        self.flushed(self.end_offset()).await?;
        self.write_out().await.then_some(()).ok_or(FAILED)?;

        let files = self.files.lock().await;
        let segment = self.cut_segment(offset).await?;
        let segment = segment.filter(|kept| kept.end_offset() >= start.max(Offset(1)));
        let Some(segment) = segment else {
            drop(files);
            return self.empty(start).await.map(drop);
        };
        let end = segment.end_offset();
        let open = self.open_transactions_at(end).await?;
        if segment.aborted.entries.size() == 0 {
            let index = self.folder.file(segment.summary.base_offset, FileKind::TransactionIndex);
            self.delete_later(vec![index], None);
        }
        self.rewrite(end, |state| {
            let mut cut = state.closed.split_off(state.place_of(segment.summary.base_offset));
            cut.push(std::mem::replace(&mut state.active, segment));
            cut[1..].iter().for_each(|segment| self.delete_segment_later(segment));
            state.sealed = state.closed.len();
            state.closed.iter_mut().for_each(|closed| closed.evict(closed.summary.size));
            state.cleaning.first_dirty_offset = state.cleaning.first_dirty_offset.min(end);
            state.cleaning.purged_offset = state.cleaning.purged_offset.min(end);
            state.superseding_end = state.superseding_end.min(end);
            state.epochs.truncate(end);
            state.producers.truncate(end);
            state.truncate_transactions(end, open, runtime::wall_clock_ms());
        });
        drop(files);

        self.store.settle().await.then_some(()).ok_or(FAILED)?;
        let _frozen = self.freeze().await;
        self.check_readable()?;
        let deleting = async {
            self.delete_all_obsolete().await?;
            fs::sync_dir(&self.folder.path).await.at(&self.folder.path)
        };
        deleting.await.map_err(|error| self.give_up(&error))
    }

    /// Empties the log, even a damaged one, and deletes its folder. A damaged folder is kept
    /// instead, since it may hold the only good copy of some other batch.
    pub async fn clear(self: &Rc<Self>) -> Result<Option<DamagedCopy>, ResponseError> {
        let _cut = self.begin_cut().await;
        self.empty(Offset(0)).await
    }

    /// Empties a log that is online, and has it go on at `offset`.
    pub async fn restart_at(self: &Rc<Self>, offset: Offset) -> Result<(), ResponseError> {
        let _cut = self.begin_cut().await;
        self.check_readable()?;
        self.empty(offset).await.map(|kept| kept.into_iter().for_each(DamagedCopy::delete))
    }

    async fn empty(self: &Rc<Self>, offset: Offset) -> Result<Option<DamagedCopy>, ResponseError> {
        self.wait_until(|| Ok(!self.has_former_owner())).await?;
        let files = self.files.lock().await;
        let journaled = self.abandon_unjournaled();
        self.wait_until(|| match self.store.health.get() {
            Health::Failed => Err(FAILED),
            _ => Ok(self.durable_offset() >= journaled),
        })
        .await?;
        self.high_watermark.set(offset);
        self.rewrite(offset, |state| {
            let State { generation, last_replacement, .. } = *state;
            let empty = State::new(offset, runtime::wall_clock_ms());
            *state = State { generation, last_replacement, ..empty };
        });
        drop(files);

        self.store.settle().await.then_some(()).ok_or(FAILED)?;
        let _layout = self.layout.lock().await;
        let mut files = self.files.lock().await;
        if self.condition.get() == Condition::Removed {
            return Err(ResponseError::UnknownTopicOrPartition);
        }
        *files = None;
        self.obsolete.take();
        self.folder.note_marked_start(Offset::NONE);
        let kept = match self.condition.get() {
            Condition::Damaged => DamagedCopy::keep(&self.folder.path, self.id).await,
            _ => self.folder.discard().await.map(|()| None),
        };
        let kept = kept.map_err(|error| self.give_up(&error))?;
        self.condition.set(Condition::Online);
        Ok(kept)
    }

    /// Files that the checkpoint no longer describes are left, so appending would mix the two.
    pub(super) fn give_up(&self, error: &StorageError) -> ResponseError {
        self.store.fail(error);
        self.take_offline(error);
        FAILED
    }

    fn rewrite<T>(&self, end: Offset, change: impl FnOnce(&mut State) -> T) -> T {
        self.folder.rewrite_history();
        let result = self.counting_producers(|state| {
            let result = change(state);
            (state.next_offset, state.generation) = (end, state.generation + 1);
            result
        });
        self.dirty.set(false);

        self.durable_offset.set(end);
        self.replicated_offset.update(|offset| offset.min(end));
        self.high_watermark.update(|offset| offset.min(end));
        self.announce_change();
        result
    }

    /// The segment in which the log ends without the batches that reach `offset`, as it then is.
    /// `None` if only a gap is left.
    async fn cut_segment(&self, offset: Offset) -> Result<Option<Segment>, ResponseError> {
        let reaching = self
            .state
            .borrow()
            .segments_from(offset)
            .next()
            .map(|segment| (SegmentReader::new(self, segment), segment.summary.base_offset));
        let (mut reader, mut base_offset) = reaching.expect("a log ends with a batch");
        let sought = reader.seek(Goal::Offset(offset)).await;
        let mut size = self.judge(&reader, sought)?.start;
        if size == 0 && base_offset > self.start_offset() {
            let state = self.state.borrow();
            let earlier = &state.closed[..state.place_of(base_offset)];
            let Some(last) = earlier.iter().rfind(|segment| segment.summary.size > 0) else {
                return Ok(None);
            };
            if last.end_offset() < base_offset {
                reader = SegmentReader::new(self, last);
                (base_offset, size) = (last.summary.base_offset, last.summary.size);
            }
        }
        let cut = self.cut_at(&mut reader, base_offset, size, offset).await;
        self.judge(&reader, cut).map(Some)
    }

    /// The first `size` bytes of a segment, which are its batches before `offset`.
    async fn cut_at(
        &self,
        reader: &mut SegmentReader<'_>,
        base_offset: Offset,
        size: u64,
        offset: Offset,
    ) -> Result<Segment, StorageError> {
        let (offsets, times, aborted) = {
            let state = self.state.borrow();
            let segment = state.segment_at(base_offset).0;
            (segment.offsets.clone(), segment.times.clone(), segment.aborted.clone())
        };
        let path = |kind| self.folder.file(base_offset, kind);
        let is_before_size = |entry: OffsetEntry| u64::from(entry.position) < size;
        let offsets = offsets.cut(&path(FileKind::OffsetIndex), is_before_size).await?;
        let is_before_offset = |entry: TimeEntry| base_offset + entry.last_offset.into() < offset;
        let times = times.cut(&path(FileKind::TimeIndex), is_before_offset).await?;
        let aborted = aborted.cut(&path(FileKind::TransactionIndex), offset).await?;
        let last_block = reader.bytes(whole_blocks(size)..size).await?;
        let mut segment = self.state.borrow().segment_at(base_offset).0.cut(
            size,
            &last_block,
            offsets,
            times,
            aborted,
        );

        let unindexed = reader.scan(segment.summary.last_indexed_position, |header, span| {
            if span.start < size {
                segment.note_bounds(header);
            }
            span.end >= size
        });
        unindexed.await?;
        Ok(segment)
    }
}

//! Rebuilding a log at start-up, from a checkpoint and the journal, and checking its folder.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::tail::Tail;
use super::{Log, SavedLog};
use crate::runtime::fs::DirEntry;
use crate::storage::error::StorageError;
use crate::storage::folder::FileKind;
use crate::storage::journal::{Entry, Kind};
use crate::storage::whole_blocks;
use crate::types::Offset;

impl Log {
    /// Does nothing if the log is of a later generation: it has changed shards since it was saved.
    pub fn restore(&self, saved: SavedLog) {
        if saved.generation < self.state.borrow().generation {
            return;
        }
        self.high_watermark.set(saved.high_watermark);
        self.counting_producers(|state| *state = saved.into());
        self.durable_offset.set(self.end_offset());
    }

    /// Applies a journal entry, unless the log already has it. Only memory changes, so a broker
    /// starts on a full disk, and a crash during replay finds the disk as it was.
    ///
    /// False if the entry is of a later generation, and has to be offered again in that.
    pub fn replay(
        &self,
        entry: &Entry,
        index_interval_bytes: u64,
        now_ms: i64,
    ) -> Result<bool, StorageError> {
        let Entry { head, header, rest, .. } = entry;
        if head.generation > self.state.borrow().generation {
            let next = self.next_generation.get().unwrap_or(u32::MAX).min(head.generation);
            self.next_generation.set(Some(next));
            return Ok(false);
        }
        self.counting_producers(|state| {
            if head.generation < state.generation || header.base_offset < state.next_offset {
                return Ok(true);
            }
            let end = state.next_offset;
            if head.segment > state.active.summary.base_offset {
                state.roll_for(header, now_ms);
            }
            if (header.base_offset > end) != head.follows_gap
                || head.segment != state.active.summary.base_offset
            {
                let folder = &self.folder.path;
                return Err(entry
                    .damage(format!("the entries of {folder:?} from offset {end} are missing")));
            }
            if head.kind == Kind::Whole {
                state.keep(header, &header.to_bytes(), rest, &self.store.cache.chunks);
            }
            state.note(header, rest, index_interval_bytes, now_ms);
            if head.kind == Kind::Stored {
                let size = state.active.summary.size;
                state.active.written = whole_blocks(size);
                state.active.tail = Tail::parked(size, rest);
            }
            self.durable_offset.set(state.next_offset);
            self.dirty.set(true);
            Ok(true)
        })
    }

    /// For when every stream of a run has been offered to [`Self::replay`].
    pub fn enter_next_generation(&self) {
        let generation = &mut self.state.borrow_mut().generation;
        *generation = self.next_generation.take().unwrap_or(0).max(*generation);
    }

    /// Takes the log offline if its files hold less than they should. Otherwise deletes those that
    /// it has no use for, which a crash left behind.
    pub(in crate::storage) async fn check_files(
        self: &Rc<Self>,
        files: &[DirEntry],
    ) -> Result<(), StorageError> {
        let checking = async {
            let mut listing = self.catch_up_with_folder(files).await?;
            self.compare_sizes(&mut listing.sizes).map(|()| listing)
        };
        let listing = match checking.await {
            Err(damage @ StorageError::Damaged { .. }) => {
                self.take_offline(&damage);
                return Ok(());
            }
            result => result?,
        };
        self.recheck_marked_segments(files).await?;
        if self.check_readable().is_err() {
            return Ok(());
        }
        self.delete_leftovers(listing).await?;
        let state_has_files = self.state.borrow().segments().any(|segment| segment.written > 0);
        if state_has_files || self.folder.marked_start() > Offset(0) {
            // The file may lack an epoch, or have one that was never acknowledged.
            *self.files.lock().await = Some(Default::default());
        }
        if !state_has_files && self.size_bytes() > 0 {
            self.dirty.set(true);
        }
        Ok(())
    }

    /// Takes the files of the log's segments out of `sizes`.
    pub(super) fn compare_sizes(
        &self,
        sizes: &mut BTreeMap<(Offset, FileKind), u64>,
    ) -> Result<(), StorageError> {
        let state = self.state.borrow();
        for (place, segment) in state.segments().enumerate() {
            let on_disk = segment.on_disk();
            for (kind, needed) in [
                (FileKind::Log, on_disk.log),
                (FileKind::OffsetIndex, on_disk.offsets),
                (FileKind::TimeIndex, on_disk.times),
                (FileKind::TransactionIndex, on_disk.aborted),
            ] {
                if kind == FileKind::TransactionIndex && segment.aborted.entries.size() == 0 {
                    continue;
                }
                let base_offset = segment.summary.base_offset;
                let size = sizes.remove(&(base_offset, kind)).unwrap_or(0);
                if size < needed {
                    let reason = format!("the file ends or is missing, but held {needed} bytes");
                    return Err(StorageError::damaged(
                        &self.folder.file(base_offset, kind),
                        size,
                        reason,
                    ));
                }
            }
            if (state.sealed..state.closed.len()).contains(&place)
                || segment.due(false).log > on_disk.log
            {
                self.dirty.set(true);
            }
        }
        Ok(())
    }
}

//! Moving a log's bytes from memory to its files.

use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;

use super::epochs::Epochs;
use super::segment::Extent;
use super::{Condition, Log, SavedLog};
use crate::runtime;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::FileKind;
use crate::storage::whole_blocks;
use crate::types::Offset;

/// What one of a segment's files is to gain.
pub(super) struct Extension {
    pub kind: FileKind,
    pub from: u64,
    pub to: u64,
    pub pieces: Vec<Bytes>,
}

impl Log {
    /// Writes in the background for as long as there is reason to.
    pub(super) fn start_writer(self: &Rc<Self>) {
        if self.writer_running.replace(true) {
            return;
        }
        let log = self.clone();
        runtime::spawn(async move {
            while log.write_out().await && log.has_urgent_writes() {
                // The locks are not fair: a checkpoint that waits for them gets its turn here.
                runtime::yield_now().await;
            }
            log.writer_running.set(false);
        });
    }

    fn has_urgent_writes(&self) -> bool {
        let state = self.state.borrow();
        state.sealed < state.closed.len()
            || state.active.summary.size - state.active.written >= self.store.cache.tuning.run_bytes
    }

    pub(in crate::storage) fn is_dirty(&self) -> bool {
        self.dirty.get()
    }

    /// What a checkpoint is to hold of this log, once that is true of its files. `None` if they
    /// could not be written.
    pub(in crate::storage) async fn checkpoint(self: &Rc<Self>) -> Option<SavedLog> {
        // Nothing else need ask a follower for it, and asking forgets what has been decided.
        self.last_stable_offset();

        let save =
            |written_out| self.state.borrow().save(self.id, self.high_watermark(), written_out);
        if self.condition.get() == Condition::Online && self.dirty.replace(false) {
            let (saved, history) = (save(true), self.folder.history());
            if self.write_out().await {
                // After a shortage, this is the write that they have been waiting for.
                self.journal_written_batches();
                // A cut that came first has dropped bytes which were never written.
                return Some(if history == self.folder.history() { saved } else { save(false) });
            }
            self.dirty.set(true);
            if self.condition.get() == Condition::Online {
                return None;
            }
        }
        Some(save(false))
    }

    /// Adds the last partial blocks, so that the folder is whole while the broker is stopped. The
    /// checkpoint holds them too, and the next write starts by cutting them off. Files that look
    /// whole are written too, since a crash may have left the right size and the wrong bytes.
    pub(in crate::storage) async fn complete_files(self: &Rc<Self>) -> Result<(), StorageError> {
        self.delete_obsolete_files(std::time::Duration::ZERO).await;
        let mut epochs_on_disk = self.files.lock().await;
        if self.condition.get() == Condition::Online && self.size_bytes() > 0 {
            let base_offset = self.state.borrow().active.summary.base_offset;
            self.write_epochs(&mut epochs_on_disk).await?;
            self.write_segment(base_offset, true).await?;
        }
        Ok(())
    }

    /// Makes durable all that is due now. False if that failed, which has then been dealt with.
    pub(in crate::storage) async fn write_out(self: &Rc<Self>) -> bool {
        match self.try_write_out().await {
            Ok(written) => return written,
            Err(damage @ StorageError::Damaged { .. }) => self.take_offline(&damage),
            Err(error) => self.store.fail(&error),
        }
        false
    }

    async fn try_write_out(self: &Rc<Self>) -> Result<bool, StorageError> {
        let mut epochs_on_disk = self.files.lock().await;
        let _turn = self.store.writers.acquire().await;
        if self.check_readable().is_err() {
            return Ok(false);
        }
        if epochs_on_disk.is_none() {
            let first_segment = self.state.borrow().first_base_offset();
            self.folder.create(first_segment).await?;
            *epochs_on_disk = Some(Epochs::default());
        }
        loop {
            let (base_offset, size, closed) = {
                let state = self.state.borrow();
                let unsealed = state.closed.get(state.sealed);
                let summary = &unsealed.unwrap_or(&state.active).summary;
                (summary.base_offset, summary.size, unsealed.is_some())
            };
            if closed {
                self.write_epochs(&mut epochs_on_disk).await?;
            }
            let extent = self.write_segment(base_offset, closed).await?;
            let mut state = self.state.borrow_mut();
            state.segment_at_mut(base_offset).note_on_disk(extent);
            state.sealed += usize::from(closed);
            drop(state);
            self.store.cache.note_written(
                Rc::downgrade(self),
                self.folder.history(),
                base_offset,
                size,
            );
            if !closed {
                return Ok(true);
            }
        }
    }

    async fn write_epochs(&self, on_disk: &mut Option<Epochs>) -> Result<(), StorageError> {
        let epochs = self.state.borrow().epochs.clone();
        if on_disk.as_ref().is_some_and(|on_disk| *on_disk != epochs) {
            self.folder.write_epochs(epochs.to_text()).await?;
            *on_disk = Some(epochs);
        }
        Ok(())
    }

    /// Writes what is due at the moment of the call, and returns how far that reaches.
    async fn write_segment(
        &self,
        base_offset: Offset,
        complete: bool,
    ) -> Result<Extent, StorageError> {
        let (extent, mut extensions) = self.plan(base_offset, complete);
        extensions.retain(|&Extension { kind, from, to, .. }| {
            to > from || (complete && kind.exists_with(to))
        });
        let adds_names = extensions.iter().any(|extension| extension.from == 0);
        for extension in extensions {
            extend(&self.folder.file(base_offset, extension.kind), extension).await?;
        }
        if adds_names {
            fs::sync_dir(&self.folder.path).await.at(&self.folder.path)?;
        }
        Ok(extent)
    }

    fn plan(&self, base_offset: Offset, complete: bool) -> (Extent, Vec<Extension>) {
        let pool = &self.store.cache.chunks;
        let mut state = self.state.borrow_mut();
        let segment = state.segment_at_mut(base_offset);
        let (from, to) = (segment.on_disk(), segment.due(complete));

        let mut pieces = Vec::new();
        let blocks_end = whole_blocks(to.log);
        if blocks_end > from.log {
            segment.tail.unpark(pool);
            pieces.extend(segment.tail.share(from.log..blocks_end));
        }
        if to.log > blocks_end.max(from.log) {
            let mut last_block = pool.take();
            last_block.append(&segment.tail.copy(blocks_end..to.log));
            last_block.pad();
            pieces.push(last_block.share(0..last_block.len()));
        }
        let mut extensions =
            vec![Extension { kind: FileKind::Log, from: from.log, to: to.log, pieces }];
        for (kind, index, to) in [
            (FileKind::OffsetIndex, &segment.offsets, to.offsets),
            (FileKind::TimeIndex, &segment.times, to.times),
            (FileKind::TransactionIndex, &segment.aborted.entries, to.aborted),
        ] {
            let bytes = Bytes::copy_from_slice(&index.unwritten[..(to - index.written) as usize]);
            extensions.push(Extension { kind, from: index.written, to, pieces: vec![bytes] });
        }
        (to, extensions)
    }
}

pub(super) async fn extend(
    path: &Path,
    Extension { kind, from, to, pieces }: Extension,
) -> Result<(), StorageError> {
    let mode = if kind == FileKind::Log { Mode::DirectWrite } else { Mode::Write };
    let file = File::open(path, mode).await.at(path)?;
    let size = file.size().at(path)?;
    if size < from {
        return Err(StorageError::damaged(
            path,
            size,
            format!("the file ends, but held {from} bytes"),
        ));
    }
    // Cutting off what a crash or a stop left behind also drops it from the page cache.
    if size > from {
        match mode {
            Mode::DirectWrite => file.cut_sparing_sockets(from).await.at(path)?,
            _ => file.set_size(from).await.at(path)?,
        }
    }
    let padded_end = from + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
    if size == from && padded_end == to && to > from {
        return file.write_at(from, pieces, Flush::Yes).await.at(path);
    }
    file.write_at(from, pieces, Flush::No).await.at(path)?;
    if padded_end > to {
        file.set_size(to).await.at(path)?;
    }
    file.flush().await.at(path)
}

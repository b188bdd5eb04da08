//! Copying a log's files to another log directory, and making a log of the copy.
//!
//! The copy grows in a folder that a start deletes. Nothing here decides which of the two logs
//! counts: the [`Placements`](crate::storage::Placements) do.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::lock::MutexGuard;

use super::epochs::Epochs;
use super::reader::SegmentReader;
use super::write_out::{Extension, extend};
use super::{Condition, Log};
use crate::runtime::fs::{self, File, Mode};
use crate::storage::Store;
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::{self, FileKind, Folder};
use crate::storage::store::Shared;
use crate::types::Offset;

pub struct Transfer {
    pub source: Rc<Log>,
    destination: Rc<Shared>,
    folder: Folder,
    has_folder: Cell<bool>,
    history: u32,
    /// By base offset.
    copies: RefCell<BTreeMap<Offset, SegmentCopy>>,
    /// The place of the segment that is being copied.
    place: Cell<usize>,
    /// The first base offset and the last replacement of the source when `place` was counted.
    layout: Cell<(Offset, u64)>,
    copied_bytes: Cell<u64>,
}

#[derive(Clone, Copy, Default)]
struct SegmentCopy {
    replacement: u64,
    /// How much of each of its files has been copied.
    reached: [u64; FileKind::ALL.len()],
    is_complete: bool,
}

/// Why a transfer cannot go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setback {
    /// The source has been cut or is offline. Another transfer may succeed later.
    Source,
    /// The destination is full or has failed.
    Destination,
}

pub struct Step {
    pub bytes: usize,
    /// Whether the copy has all that the source's files held when the step began.
    pub caught_up: bool,
}

/// While it lives, the log's folder does not change, and the deletion of its topic waits.
pub struct Frozen<'a> {
    pub(super) log: &'a Log,
    _layout: MutexGuard<'a, ()>,
    pub(super) epochs_on_disk: MutexGuard<'a, Option<Epochs>>,
}

impl Transfer {
    pub fn new(source: Rc<Log>, destination: &Store) -> Self {
        let (has_folder, copies, place, layout, copied_bytes) = Default::default();
        Self {
            folder: Folder::future(destination.directory(), source.id),
            destination: destination.0.clone(),
            history: source.folder.history(),
            source,
            has_folder,
            copies,
            place,
            layout,
            copied_bytes,
        }
    }

    pub fn leads_to(&self, store: &Store) -> bool {
        Rc::ptr_eq(&self.destination, &store.0)
    }

    pub fn copied_bytes(&self) -> u64 {
        self.copied_bytes.get()
    }

    /// Deletes the copy, unless it has become a log.
    pub fn abandon(&self) {
        if self.has_folder.take() && !self.destination.has_failed() {
            folder::delete_later(self.folder.path.clone());
        }
    }

    fn check(&self) -> Result<(), Setback> {
        if self.source.check_readable().is_err() || self.source.folder.history() != self.history {
            return Err(Setback::Source);
        }
        (self.destination.is_good() && !self.destination.headroom.is_reached())
            .then_some(())
            .ok_or(Setback::Destination)
    }

    fn at_destination<T>(&self, result: Result<T, StorageError>) -> Result<T, Setback> {
        result.map_err(|error| {
            match error.is_shortage() {
                true => tracing::warn!("{error}"),
                false => self.destination.fail(&error),
            }
            Setback::Destination
        })
    }

    async fn ensure_folder(&self) -> Result<(), Setback> {
        if self.has_folder.replace(true) {
            return Ok(());
        }
        let first_segment = self.source.state.borrow().first_base_offset();
        self.copies.borrow_mut().entry(first_segment).or_default();
        self.at_destination(self.folder.create(first_segment).await)
    }

    /// Deletes the copies of segments that have been deleted or replaced since the last step.
    async fn follow_layout(&self) -> Result<(), Setback> {
        loop {
            let state_layout = {
                let state = self.source.state.borrow();
                (state.first_base_offset(), state.last_replacement)
            };
            if self.layout.replace(state_layout) == state_layout {
                return Ok(());
            }
            self.place.set(0);
            let is_outdated = |&base_offset: &Offset, copy: &mut SegmentCopy| {
                !self.source.has_replacement(base_offset, copy.replacement)
            };
            let outdated: Vec<_> = self.copies.borrow_mut().extract_if(.., is_outdated).collect();
            for (base_offset, copy) in outdated {
                self.copied_bytes.update(|bytes| bytes - copy.reached[0]);
                for path in FileKind::ALL.map(|kind| self.folder.file(base_offset, kind)) {
                    self.at_destination(folder::remove_if_present(&path).await)?;
                }
            }
        }
    }

    /// Copies a piece of each of one segment's files, past the page cache and the tail.
    pub async fn step(&self) -> Result<Step, Setback> {
        self.follow_layout().await?;
        self.check()?;
        let (reader, base_offset, mut copy, on_disk, is_sealed) = {
            let (state, mut copies) = (self.source.state.borrow(), self.copies.borrow_mut());
            loop {
                let segment = state.closed.get(self.place.get()).unwrap_or(&state.active);
                let base_offset = segment.summary.base_offset;
                let copy = copies.entry(base_offset).or_default();
                copy.replacement = segment.summary.replacement;
                if !copy.is_complete {
                    let reader = SegmentReader::new(&self.source, segment);
                    let is_sealed = self.place.get() < state.sealed;
                    break (reader, base_offset, *copy, segment.on_disk(), is_sealed);
                }
                self.place.update(|place| place + 1);
            }
        };
        let copied_before = copy.reached[0];
        let (sizes, mut bytes) =
            ([on_disk.log, on_disk.offsets, on_disk.times, on_disk.aborted], 0);
        for ((kind, size), reached) in FileKind::ALL.into_iter().zip(sizes).zip(&mut copy.reached) {
            // A sealed segment has its index files even if they are empty.
            if *reached == size && !(is_sealed && size == 0 && kind.exists_with(0)) {
                continue;
            }
            let mut piece = self.source.store.cache.frames.take();
            let (from, length) = (*reached, piece.room().min((size - *reached) as usize));
            if length > 0 {
                let path = self.source.folder.file(base_offset, kind);
                let reading = async {
                    File::open(&path, Mode::DirectRead).await?.read_direct(from, length).await
                };
                let read = reading.await.at(&path);
                if reader.await_successor().await {
                    return Ok(Step { bytes, caught_up: false });
                }
                piece.append(&self.source.judge(&reader, read).map_err(|_| Setback::Source)?);
            }
            if kind == FileKind::Log {
                piece.pad();
            }
            self.ensure_folder().await?;
            *reached += length as u64;
            let pieces = vec![piece.share(0..piece.len())];
            let extension = Extension { kind, from, to: *reached, pieces };
            self.at_destination(extend(&self.folder.file(base_offset, kind), extension).await)?;
            bytes += length;
        }
        self.copied_bytes.update(|bytes| bytes + copy.reached[0] - copied_before);
        let is_whole = copy.reached == sizes;
        copy.is_complete = is_whole && is_sealed;
        self.copies.borrow_mut().insert(base_offset, copy);
        Ok(Step { bytes, caught_up: is_whole && !is_sealed })
    }

    /// Returns how many bytes were left to copy.
    pub async fn catch_up(&self) -> Result<usize, Setback> {
        let mut bytes = 0;
        loop {
            let step = self.step().await?;
            bytes += step.bytes;
            if step.caught_up {
                return Ok(bytes);
            }
        }
    }

    /// Adds a log that equals the source to the destination. Nothing may be appended any more.
    ///
    /// What the source has not written out goes over in memory, and the destination's next
    /// checkpoint writes it. So this waits for no write to the source, whose disk may be full.
    pub async fn finish(&self, topic_name: &str) -> Result<(Rc<Log>, Frozen<'_>), Setback> {
        let source = &self.source;
        let frozen = source.freeze().await;
        self.catch_up().await?;
        self.check()?;
        let log = Rc::new(Log::new(self.destination.clone(), source.id, topic_name));
        let saved = source.state.borrow().save(source.id, source.high_watermark(), false);
        if source.size_bytes() > 0 {
            self.ensure_folder().await?;
            let epochs = source.state.borrow().epochs.clone();
            let renaming = async {
                // This also makes the names of the segments durable.
                self.folder.write_epochs(epochs.to_text()).await?;
                fs::rename(&self.folder.path, &log.folder.path).await.at(&self.folder.path)?;
                self.has_folder.set(false);
                fs::sync_dir(&self.destination.directory).await.at(&self.destination.directory)
            };
            if let Err(setback) = self.at_destination(renaming.await) {
                log.remove().await;
                return Err(setback);
            }
            *log.files.lock().await = Some(epochs);
            log.folder.note_marked_start(self.folder.marked_start());
            log.dirty.set(true);
        }
        log.restore(saved);
        self.destination.logs.borrow_mut().insert(log.id, log.clone());
        Ok((log, frozen))
    }
}

impl Log {
    pub async fn freeze(&self) -> Frozen<'_> {
        Frozen {
            log: self,
            _layout: self.layout.lock().await,
            epochs_on_disk: self.files.lock().await,
        }
    }

    pub fn is_removed(&self) -> bool {
        matches!(self.condition.get(), Condition::Removed | Condition::Departed)
    }

    pub fn is_in(&self, store: &Store) -> bool {
        Rc::ptr_eq(&self.store, &store.0)
    }
}

impl Frozen<'_> {
    /// Like [`Log::remove`], for a log that has been detached.
    pub async fn discard_folder(self) {
        self.log.discard_folder().await;
    }
}

//! Copying a log's files to another log directory, and making a log of the copy.
//!
//! The copy grows in a folder that a start deletes. Nothing here decides which of the two logs
//! counts: the [`Placements`](crate::storage::Placements) do.

use std::cell::Cell;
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

pub struct Transfer {
    pub source: Rc<Log>,
    destination: Rc<Shared>,
    folder: Folder,
    has_folder: Cell<bool>,
    history: u32,
    /// The place of the segment that is being copied, and how much of each of its files has been.
    reached: Cell<(usize, [u64; 3])>,
    copied_bytes: Cell<u64>,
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
    log: &'a Log,
    _files: MutexGuard<'a, Option<Epochs>>,
}

impl Transfer {
    pub fn new(source: Rc<Log>, destination: &Store) -> Self {
        let (has_folder, reached, copied_bytes) = Default::default();
        Self {
            folder: Folder::future(destination.directory(), source.id),
            destination: destination.0.clone(),
            history: source.folder.history(),
            source,
            has_folder,
            reached,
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
        self.destination.is_good().then_some(()).ok_or(Setback::Destination)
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
        self.at_destination(self.folder.create(self.source.start_offset()).await)
    }

    /// Copies a piece of each of one segment's files, past the page cache and the tail.
    pub async fn step(&self) -> Result<Step, Setback> {
        self.check()?;
        let (place, mut reached) = self.reached.get();
        let (reader, base_offset, on_disk, is_sealed) = {
            let state = self.source.state.borrow();
            let segment = state.closed.get(place).unwrap_or(&state.active);
            let reader = SegmentReader::new(&self.source, segment);
            (reader, segment.summary.base_offset, segment.on_disk(), place < state.sealed)
        };
        let (sizes, mut bytes) = ([on_disk.log, on_disk.offsets, on_disk.times], 0);
        for ((kind, size), reached) in FileKind::ALL.into_iter().zip(sizes).zip(&mut reached) {
            // A sealed segment has its index files even if they are empty.
            if *reached == size && !(is_sealed && size == 0) {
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
        self.copied_bytes.set(self.copied_bytes() + reached[0] - self.reached.get().1[0]);
        let is_whole = reached == sizes;
        self.reached.set(if is_whole && is_sealed {
            (place + 1, [0; 3])
        } else {
            (place, reached)
        });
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
            log.dirty.set(true);
        }
        log.restore(saved);
        self.destination.logs.borrow_mut().insert(log.id, log.clone());
        Ok((log, frozen))
    }
}

impl Log {
    pub async fn freeze(&self) -> Frozen<'_> {
        Frozen { log: self, _files: self.files.lock().await }
    }

    pub fn is_removed(&self) -> bool {
        self.condition.get() == Condition::Removed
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

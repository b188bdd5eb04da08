//! Deleting the files that a log no longer has a use for.
//!
//! Freeing a large file takes long, and falls to whoever lets go of it last. So a file is unlinked
//! only when its readers have finished, and off the shard. A crash may bring it back,
//! and the next start deletes it again.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::Log;
use super::kept_open::KeptOpen;
use super::segment::Segment;
use crate::runtime::{self, fs};
use crate::storage::error::StorageError;
use crate::storage::folder::{FileKind, remove_if_present};

/// What has become of a segment's files. Each of their readers, on any shard, holds a reference.
#[derive(Default)]
pub struct SegmentFiles {
    retired: AtomicBool,
    /// The number of the replacement that takes their names.
    displaced_by: AtomicU64,
    deleted: AtomicBool,
    pub kept_open: KeptOpen,
}

/// Each step is noted before the files change.
impl SegmentFiles {
    pub fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    /// Whether the segment has left its log, or is about to.
    pub fn is_retired(&self) -> bool {
        self.retired.load(SeqCst)
    }

    pub fn displace(&self, replacement: u64) {
        self.displaced_by.store(replacement, SeqCst);
    }

    pub fn displaced_by(&self) -> Option<u64> {
        Some(self.displaced_by.load(SeqCst)).filter(|&replacement| replacement > 0)
    }

    pub fn note_deleted(&self) {
        self.deleted.store(true, SeqCst);
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted.load(SeqCst)
    }
}

pub struct Obsolete {
    paths: Vec<PathBuf>,
    readers: Option<Arc<SegmentFiles>>,
    first_seen: Option<Instant>,
}

impl Log {
    pub(super) fn delete_segment_later(&self, segment: &Segment) {
        segment.files.retire();
        let paths = FileKind::ALL.map(|kind| self.folder.file(segment.summary.base_offset, kind));
        let paths = paths.into_iter().chain(self.swap_file_of(segment));
        self.delete_later(paths.collect(), Some(segment.files.clone()));
    }

    pub(super) fn delete_later(&self, paths: Vec<PathBuf>, readers: Option<Arc<SegmentFiles>>) {
        self.obsolete.borrow_mut().push_back(Obsolete { paths, readers, first_seen: None });
    }

    pub fn has_obsolete_files(&self) -> bool {
        !self.obsolete.borrow().is_empty()
    }

    /// Leaves those that are still being read to a later call, for at most `patience`.
    pub async fn delete_obsolete_files(&self, patience: Duration) {
        let now = runtime::now();
        for obsolete in self.obsolete.borrow_mut().iter_mut() {
            obsolete.first_seen.get_or_insert(now);
        }
        let is_due = |Obsolete { readers, first_seen, .. }: &Obsolete| {
            readers.as_ref().is_none_or(|readers| Arc::strong_count(readers) == 1)
                || first_seen.is_some_and(|seen| now - seen >= patience)
                || !self.store.is_good()
        };
        // A log that is being cut deletes them itself, once the cut is durable.
        while let Some(layout) = self.layout.try_lock()
            && self.check_readable().is_ok()
            && !self.being_cut.get()
            && self.obsolete.borrow().front().is_some_and(is_due)
        {
            if let Err(error) = self.delete_oldest_obsolete().await {
                tracing::warn!("cannot delete {error}");
            }
            // The lock is not fair.
            drop(layout);
            runtime::yield_now().await;
        }
    }

    /// The caller holds the layout.
    pub(super) async fn delete_all_obsolete(&self) -> Result<(), StorageError> {
        while self.has_obsolete_files() {
            self.delete_oldest_obsolete().await?;
        }
        Ok(())
    }

    async fn delete_oldest_obsolete(&self) -> Result<(), StorageError> {
        let oldest = self.obsolete.borrow_mut().pop_front();
        let Some(Obsolete { paths, readers, .. }) = oldest else { return Ok(()) };
        readers.iter().for_each(|readers| readers.note_deleted());
        let is_unread = readers.is_some_and(|readers| Arc::strong_count(&readers) == 1);
        for path in paths {
            // Whatever stands in the way of the first, such as a lack of descriptors, the second may pass.
            if !(is_unread && self.store.is_good() && fs::remove_file_gently(&path).await.is_ok()) {
                remove_if_present(&path).await?;
            }
        }
        Ok(())
    }
}

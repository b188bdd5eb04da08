//! At a start: what a folder knows that the checkpoint may not, and what a crash has left in it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Log;
use super::swap::Swap;
use crate::runtime;
use crate::runtime::fs::{self, DirEntry};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::{FileKind, Stage, parse_start_mark};
use crate::types::Offset;

/// The files of a folder that are the log's own.
#[derive(Default)]
pub struct Listing {
    /// Of the segment files. Those that are left in it at the end belong to no segment.
    pub sizes: BTreeMap<(Offset, FileKind), u64>,
    /// The base offset of each committed replacement, by its number.
    swaps: BTreeMap<u64, Offset>,
    pub cleaned: Vec<(Offset, FileKind, u64, u64)>,
    start_marks: Vec<Offset>,
    useless: Vec<PathBuf>,
}

impl Log {
    fn list(&self, files: &[DirEntry]) -> Listing {
        let mut listing = Listing::default();
        for DirEntry { name, size, .. } in files {
            listing.sizes.extend(FileKind::parse(name).map(|file| (file, *size)));
            listing.start_marks.extend(parse_start_mark(name));
            match Stage::parse(name) {
                Some((base, _, number, Stage::Swap)) => listing.swaps.extend([(number, base)]),
                Some((base, kind, number, Stage::Cleaned)) => {
                    listing.cleaned.push((base, kind, number, *size));
                }
                Some(_) => listing.useless.push(self.folder.path.join(name)),
                None => {}
            }
        }
        listing.start_marks.sort_unstable();
        listing
    }

    /// Applies the swaps and the start offset that came after the checkpoint.
    pub(super) async fn catch_up_with_folder(
        &self,
        files: &[DirEntry],
    ) -> Result<Listing, StorageError> {
        let mut listing = self.apply_folder(files).await?;
        // Without flushes, a power cut can take the end back to before the mark.
        if self.end_offset() < self.folder.marked_start() {
            self.folder.mark_start(self.end_offset()).await?;
        }
        self.finish_renaming(&mut listing).await?;
        Ok(listing)
    }

    /// The part of that which changes only memory.
    pub(super) async fn apply_folder(&self, files: &[DirEntry]) -> Result<Listing, StorageError> {
        let (mut listing, folder) = (self.list(files), &self.folder);
        let marked_start = listing.start_marks.pop().unwrap_or(Offset::NONE);
        folder.note_marked_start(marked_start);
        let known = self.state.borrow().last_replacement;
        let new_swaps = listing.swaps.range(known + 1..);
        // After a kill, a name may be visible and yet not durable.
        if marked_start > self.start_offset() || new_swaps.clone().next().is_some() {
            fs::sync_dir(&folder.path).await.at(&folder.path)?;
        }

        let now_ms = runtime::wall_clock_ms();
        for (&number, &base) in new_swaps {
            let path = folder.staged_file(base, FileKind::Log, number, Stage::Swap);
            let swap = Swap::read(&path).await?;
            self.high_watermark
                .update(|offset| offset.max(swap.high_watermark).min(self.end_offset()));
            let is_deleted = swap.end_offset <= marked_start.max(self.start_offset());
            if !is_deleted && self.state.borrow_mut().swap(swap, now_ms).is_none() {
                return Err(StorageError::damaged(&path, 0, "the log has no such segments"));
            }
        }
        let start = marked_start.min(self.end_offset());
        if start > self.start_offset() {
            self.state.borrow_mut().drop_before(start, now_ms);
        }
        self.high_watermark.update(|offset| offset.max(self.start_offset()));
        Ok(listing)
    }

    /// Whether the log has this very segment.
    pub(super) fn has_replacement(&self, base_offset: Offset, number: u64) -> bool {
        let state = self.state.borrow();
        let summary = &state.segment_at(base_offset).0.summary;
        (summary.base_offset, summary.replacement) == (base_offset, number)
    }

    async fn finish_renaming(&self, listing: &mut Listing) -> Result<(), StorageError> {
        let folder = &self.folder;
        for &(base, kind, number, size) in &listing.cleaned {
            let path = folder.staged_file(base, kind, number, Stage::Cleaned);
            if self.has_replacement(base, number) {
                fs::rename(&path, &folder.file(base, kind)).await.at(&path)?;
                listing.sizes.insert((base, kind), size);
            } else {
                listing.useless.push(path);
            }
        }
        Ok(())
    }

    pub(super) async fn delete_leftovers(&self, listing: Listing) -> Result<(), StorageError> {
        let Listing { sizes, mut swaps, start_marks, mut useless, .. } = listing;
        let folder = &self.folder;
        swaps.retain(|&number, &mut base| !self.has_replacement(base, number));
        let swap_file =
            |(number, base)| folder.staged_file(base, FileKind::Log, number, Stage::Swap);
        useless.extend(swaps.into_iter().map(swap_file));
        useless.extend(start_marks.into_iter().map(|offset| folder.start_mark(offset)));
        useless.extend(sizes.into_keys().map(|(base, kind)| folder.file(base, kind)));
        for path in &useless {
            fs::remove_file(path).await.at(path)?;
        }
        if !useless.is_empty() {
            fs::sync_dir(&folder.path).await.at(&folder.path)?;
        }
        Ok(())
    }
}

//! Putting a replacement in the place of a run of closed segments.
//!
//! A file `BASE.log.NUMBER.swap` commits it, once the `.cleaned` files are durable. It holds
//! a magic, a version, the [`Swap`] and a CRC, and stays for as long as the segment does. A start
//! applies those that are newer than its checkpoint, and finishes the renaming. So no checkpoint is
//! needed, and none can come at a wrong time.

use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use kafka_protocol::ResponseError;

use super::segment::{SavedSegment, Segment};
use super::state::State;
use super::{Cleaning, Log};
use crate::runtime;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::storage::envelope::Envelope;
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::{FileKind, Folder, Stage, remove_if_present};
use crate::types::Offset;

const ENVELOPE: Envelope = Envelope { magic: b"hotspool swap", version: 1 };

/// The order of the fields is the format.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Swap {
    pub segment: SavedSegment,
    /// Where the run ends.
    pub end_offset: Offset,
    pub high_watermark: Offset,
    pub cleaning: Cleaning,
}

impl Swap {
    fn path(&self, folder: &Folder, stage: Stage) -> PathBuf {
        let summary = &self.segment.summary;
        folder.staged_file(summary.base_offset, FileKind::Log, summary.replacement, stage)
    }

    /// Writes the file under a name that commits nothing. This is the last step that needs room.
    pub async fn prepare(&self, folder: &Folder) -> Result<(), StorageError> {
        let mut bytes = ENVELOPE.begin();
        self.serialize(&mut bytes).expect("a vector takes any bytes");
        let path = self.path(folder, Stage::Prepared);
        let writing = async {
            let file = File::open(&path, Mode::Write).await?;
            file.write_at(0, vec![Envelope::seal(bytes)], Flush::Yes).await?;
            fs::rename(&path, &self.path(folder, Stage::Swap)).await
        };
        writing.await.at(&path)
    }

    pub async fn read(path: &Path) -> Result<Self, StorageError> {
        let bytes = fs::read_file(path).await.at(path)?;
        let parsed = ENVELOPE.open(&bytes).and_then(Self::try_from_slice);
        parsed.map_err(|error| StorageError::damaged(path, 0, error.to_string()))
    }
}

impl State {
    /// Returns the segments that have been replaced, or `None` if the log has no such run.
    pub fn swap(&mut self, swap: Swap, now_ms: i64) -> Option<Vec<Segment>> {
        let Swap { segment, end_offset, high_watermark, cleaning } = swap;
        // The journal learns of a roll only with the next batch.
        if end_offset == self.next_offset && end_offset > self.active.summary.base_offset {
            self.roll(now_ms);
        }
        let boundary = |offset| {
            let is_boundary = self.segment_at(offset).0.summary.base_offset == offset;
            is_boundary.then(|| self.place_of(offset))
        };
        let run = boundary(segment.summary.base_offset)?..boundary(end_offset)?;
        (self.last_replacement, self.may_have_gaps) = (segment.summary.replacement, true);
        self.superseding_end = self.superseding_end.max(high_watermark).min(self.next_offset);
        self.remember_cleaning(cleaning);
        // At a start, some may be complete on disk without the checkpoint knowing it.
        if self.sealed >= run.start {
            self.sealed = self.sealed.max(run.end) + 1 - run.len();
        }
        Some(self.closed.splice(run, [segment.into()]).collect())
    }

    pub fn remember_cleaning(&mut self, cleaning: Cleaning) {
        self.cleaning = Cleaning {
            first_dirty_offset: cleaning.first_dirty_offset.min(self.next_offset),
            purged_offset: cleaning.purged_offset.max(self.cleaning.purged_offset),
        };
    }
}

impl Log {
    /// The caller holds the layout, and has committed the swap. Reads of the run wait meanwhile.
    pub(super) async fn carry_out(&self, swap: Swap) -> Result<(), ResponseError> {
        let folder = &self.folder;
        fs::sync_dir(&folder.path).await.at(&folder.path).map_err(|error| self.give_up(&error))?;
        let (base_offset, number) =
            (swap.segment.summary.base_offset, swap.segment.summary.replacement);
        let displaced = {
            let state = self.state.borrow();
            let run = &state.closed[state.place_of(base_offset)..state.place_of(swap.end_offset)];
            run.iter().for_each(|segment| segment.files.retire());
            run[0].files.clone()
        };

        // Fetches that are being sent go on from the old file, under this name.
        let aside = folder.staged_file(base_offset, FileKind::Log, number, Stage::Deleted);
        displaced.displace(number);
        if fs::rename(&folder.file(base_offset, FileKind::Log), &aside).await.is_err() {
            displaced.note_deleted();
        }
        for kind in FileKind::ALL {
            if !kind.exists_with(swap.segment.aborted.entries.size()) {
                let removed = remove_if_present(&folder.file(base_offset, kind)).await;
                removed.map_err(|error| self.give_up(&error))?;
                continue;
            }
            let cleaned = folder.staged_file(base_offset, kind, number, Stage::Cleaned);
            let renamed = fs::rename(&cleaned, &folder.file(base_offset, kind)).await;
            renamed.at(&cleaned).map_err(|error| self.give_up(&error))?;
        }

        let replaced = self.state.borrow_mut().swap(swap, runtime::wall_clock_ms());
        let replaced = replaced.expect("the layout is held");
        let old_files = [aside].into_iter().chain(self.swap_file_of(&replaced[0]));
        self.delete_later(old_files.collect(), Some(displaced));
        replaced[1..].iter().for_each(|segment| self.delete_segment_later(segment));
        self.announce_change();
        Ok(())
    }

    pub(super) fn swap_file_of(&self, Segment { summary, .. }: &Segment) -> Option<PathBuf> {
        let (base_offset, number) = (summary.base_offset, summary.replacement);
        (number > 0)
            .then(|| self.folder.staged_file(base_offset, FileKind::Log, number, Stage::Swap))
    }
}

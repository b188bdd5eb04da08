//! What a read returns: pieces of memory and of files, none of them copied.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::deletion::SegmentFiles;
use crate::runtime::fs::{File, Mode};
use crate::storage::folder::{FileKind, Folder, Stage};
use crate::types::Offset;

pub enum Piece {
    Memory(Bytes),
    File(FileRange),
}

impl Piece {
    #[inline]
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(FileRange { range, .. }) => (range.end - range.start) as usize,
        }
    }
}

/// Part of a segment. It holds no descriptor, so that replies which wait take none.
pub struct FileRange {
    pub(super) folder: Arc<Folder>,
    pub(super) history: u32,
    pub(super) segment: Offset,
    pub(super) files: Arc<SegmentFiles>,
    pub range: Range<u64>,
}

impl FileRange {
    pub async fn open(&self) -> io::Result<File> {
        let file = match self.files.kept_open.get(self.history) {
            Some(file) => Ok(file),
            None => self.open_by_name().await,
        };
        if self.files.is_deleted() {
            return Err(io::Error::other("a segment was deleted before it could be sent"));
        }
        self.check_unchanged().and(file)
    }

    async fn open_by_name(&self) -> io::Result<File> {
        let mut file = File::open(&self.folder.file(self.segment, FileKind::Log), Mode::Read).await;
        if let Some(number) = self.files.displaced_by() {
            // If the old file has not been moved aside yet, it is the one that has just been opened.
            let aside =
                self.folder.staged_file(self.segment, FileKind::Log, number, Stage::Deleted);
            match File::open(&aside, Mode::Read).await {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => file = result,
            }
        }
        file
    }

    /// After an error, the file may hold other bytes than those that were asked for.
    pub fn check_unchanged(&self) -> io::Result<()> {
        match self.folder.history() == self.history {
            true => Ok(()),
            false => Err(io::Error::other("the partition was cut or deleted during a read")),
        }
    }
}

/// Consecutive batches of one segment.
#[derive(Default)]
pub struct Records {
    pub pieces: SmallVec<[Piece; 1]>,
    pub bytes: usize,
    pub first_batch_bytes: usize,
    pub ended_by: EndedBy,
}

/// Why a read returned no more.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EndedBy {
    #[default]
    Log,
    Segment,
    Limit,
}

impl Records {
    /// A copy, for the broker's own reading.
    pub async fn into_bytes(self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.bytes);
        for piece in self.pieces {
            let size_bytes = piece.size_bytes();
            match piece {
                Piece::Memory(memory) => bytes.extend_from_slice(&memory),
                Piece::File(part) => {
                    let file = part.open().await?;
                    bytes.extend_from_slice(&file.read_at(part.range.start, size_bytes).await?);
                    part.check_unchanged()?;
                }
            }
        }
        Ok(bytes)
    }

    /// May cut a batch, whose remains clients ignore.
    pub fn truncate(&mut self, bytes: usize) {
        if bytes >= self.bytes {
            return;
        }
        (self.bytes, self.ended_by) = (bytes, EndedBy::Limit);
        let mut left = bytes;
        self.pieces.retain(|piece| {
            let kept = match piece {
                Piece::Memory(memory) => {
                    memory.truncate(left);
                    memory.len()
                }
                Piece::File(FileRange { range, .. }) => {
                    range.end = range.end.min(range.start + left as u64);
                    (range.end - range.start) as usize
                }
            };
            left -= kept;
            kept > 0
        });
    }
}

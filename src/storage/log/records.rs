//! What a read returns: pieces of memory and of files, none of them copied.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::runtime::fs::{File, Mode};
use crate::storage::folder::{FileKind, Folder};
use crate::types::Offset;

pub enum Piece {
    Memory(Bytes),
    File(FileRange),
}

/// Part of a segment. The file is opened only to be sent, so that replies hold no descriptors.
pub struct FileRange {
    pub(super) folder: Arc<Folder>,
    pub(super) history: u32,
    pub(super) segment: Offset,
    pub range: Range<u64>,
}

impl FileRange {
    pub async fn open(&self) -> io::Result<File> {
        let file = File::open(&self.folder.file(self.segment, FileKind::Log), Mode::Read).await;
        self.check_unchanged().and(file)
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

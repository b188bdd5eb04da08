//! Keeping a file ready for the journal.
//!
//! A file is filled with zeros once and then reused, so that writing a frame changes no metadata of
//! the file system and cannot run out of room.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::format::file_header;
use super::{JOURNAL_FOLDER, Name, Stream};
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::runtime::{self, BLOCK_BYTES, ChunkPool, Signal};
use crate::storage::Tuning;
use crate::storage::error::{AtPath, StorageError};

/// Zeros are written in pieces, so that no frame waits long behind them in the device's queue.
const ZEROS_PER_WRITE: usize = 256 << 10;

pub struct JournalFile {
    pub file: File,
    pub path: PathBuf,
    pub sequence: u64,
    pub salt: u64,
}

pub struct Files {
    directory: PathBuf,
    stream: Stream,
    pub file_bytes: u64,
    most_files: u64,
    /// The files on disk have the sequence numbers from `oldest` up to `next`.
    oldest: Cell<u64>,
    next: Cell<u64>,
    /// No file before this one is needed for replay.
    first_needed: Cell<u64>,
    spare: RefCell<Option<JournalFile>>,
    spare_wanted: Cell<bool>,
    spare_ready: Signal,
    /// Raised when [`Self::prepare_spare`] may have work.
    pub changed: Signal,
}

impl Files {
    pub fn new(log_directory: &Path, stream: Stream, tuning: &Tuning) -> Self {
        Self {
            directory: log_directory.to_owned(),
            stream,
            file_bytes: tuning.journal_file_bytes,
            most_files: tuning.journal_files as u64,
            oldest: Cell::new(0),
            next: Cell::new(0),
            first_needed: Cell::new(0),
            spare: RefCell::new(None),
            spare_wanted: Cell::new(false),
            spare_ready: Signal::default(),
            changed: Signal::default(),
        }
    }

    pub fn want_spare(&self) {
        if !self.spare_wanted.replace(true) {
            self.changed.raise();
        }
    }

    pub async fn next(&self) -> JournalFile {
        self.want_spare();
        loop {
            if let Some(file) = self.spare.take() {
                self.spare_wanted.set(false);
                return file;
            }
            self.spare_ready.wait().await;
        }
    }

    /// Whether so many files are in use that a checkpoint should free some.
    pub fn are_mostly_used(&self, current: u64) -> bool {
        current - self.first_needed.get() >= (self.most_files - 1) * 3 / 4
    }

    pub fn release_before(&self, sequence: u64) {
        self.first_needed.set(sequence);
        self.changed.raise();
    }

    /// Does nothing if no spare is wanted, or if every file is in use.
    pub async fn prepare_spare(&self, pool: &ChunkPool) -> Result<(), StorageError> {
        let (oldest, sequence) = (self.oldest.get(), self.next.get());
        let reusable = oldest < self.first_needed.get();
        let wanted = self.spare_wanted.get() && self.spare.borrow().is_none();
        if !wanted || (!reusable && sequence - oldest >= self.most_files) {
            return Ok(());
        }
        let path = Name::Journal(self.stream, sequence).path(&self.directory);
        let source = match reusable {
            true => Name::Journal(self.stream, oldest).path(&self.directory),
            false => path.with_added_extension("tmp"),
        };
        let folder = self.directory.join(JOURNAL_FOLDER);
        let names = File::open(&folder, Mode::Read).await.at(&folder)?;
        let file = File::open(&source, Mode::DirectWrite).await.at(&source)?;
        if !reusable {
            self.fill_with_zeros(&file, pool).await.at(&source)?;
        }
        // The header is durable before the name, so a needed file with a bad header is damaged.
        let salt = runtime::random_u64();
        let header = block_of(&file_header(salt, self.file_bytes), pool);
        file.write_at(0, vec![header], Flush::Yes).await.at(&source)?;
        fs::rename(&source, &path).await.at(&source)?;
        self.oldest.set(oldest + u64::from(reusable));
        names.flush().await.at(&folder)?;

        self.next.set(sequence + 1);
        self.spare.replace(Some(JournalFile { file, path, sequence, salt }));
        self.spare_ready.raise();
        Ok(())
    }

    async fn fill_with_zeros(&self, file: &File, pool: &ChunkPool) -> std::io::Result<()> {
        file.allocate(self.file_bytes).await?;
        let mut zeros = pool.take();
        while zeros.room() > 0 && zeros.len() < ZEROS_PER_WRITE {
            zeros.append(&[0; BLOCK_BYTES]);
        }
        for position in (0..self.file_bytes).step_by(zeros.len()) {
            let length = zeros.len().min((self.file_bytes - position) as usize);
            file.write_at(position, vec![zeros.share(0..length)], Flush::Yes).await?;
        }
        Ok(())
    }
}

fn block_of(bytes: &[u8], pool: &ChunkPool) -> Bytes {
    let mut block = pool.take();
    block.append(bytes);
    block.pad();
    block.share(0..BLOCK_BYTES)
}

//! The checkpoint file: the state of a store's logs, and where in the journal replay begins.
//!
//! It holds a magic, a version, the [`Mark`], each [`SavedLog`] and a CRC, encoded with Borsh. A log
//! may be saved later than the mark was taken, since replay skips the batches that a log has.

use std::io;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::envelope::{Envelope, Seal};
use super::error::{AtPath, StorageError};
use super::journal::Mark;
use super::log::SavedLog;
use crate::runtime::fs::{self, Draft, Flush, Mode};
use crate::runtime::{BLOCK_BYTES, Chunk, ChunkPool};

const ENVELOPE: Envelope = Envelope { magic: b"hotspool checkpoint", version: 2 };

/// Writes a chunk at a time and past the page cache, since a checkpoint may hold hundreds of MB.
pub struct CheckpointWriter<'a> {
    draft: Draft<'a>,
    pool: &'a ChunkPool,
    encoded: Vec<u8>,
    filling: Chunk,
    written_bytes: u64,
    seal: Seal,
}

impl<'a> CheckpointWriter<'a> {
    pub async fn begin(path: &'a Path, mark: Mark, pool: &'a ChunkPool) -> io::Result<Self> {
        let draft = Draft::begin(path, Mode::DirectWrite).await?;
        let (encoded, filling, seal) = (ENVELOPE.begin(), pool.take(), Seal::default());
        let mut writer = Self { draft, pool, encoded, filling, written_bytes: 0, seal };
        writer.add(&mark).await?;
        Ok(writer)
    }

    pub async fn add(&mut self, value: &impl BorshSerialize) -> io::Result<()> {
        value.serialize(&mut self.encoded)?;
        self.seal.add(&self.encoded);
        self.pass_on().await
    }

    async fn pass_on(&mut self) -> io::Result<()> {
        let mut rest = &self.encoded[..];
        while rest.len() > self.filling.room() {
            let fitting;
            (fitting, rest) = rest.split_at(self.filling.room());
            self.filling.append(fitting);
            let full = self.filling.share(0..self.filling.len());
            self.draft.file.write_at(self.written_bytes, vec![full], Flush::No).await?;
            self.written_bytes += self.filling.len() as u64;
            self.filling = self.pool.take();
        }
        self.filling.append(rest);
        self.encoded.clear();
        Ok(())
    }

    pub async fn finish(mut self) -> io::Result<()> {
        self.encoded.extend(self.seal.to_bytes());
        self.pass_on().await?;
        let size = self.written_bytes + self.filling.len() as u64;
        self.filling.pad();
        let last = self.filling.share(0..self.filling.len());
        self.draft.file.write_at(self.written_bytes, vec![last], Flush::No).await?;
        self.draft.file.set_size(size).await?;
        self.draft.publish().await
    }
}

/// One without logs.
pub async fn write_first(path: &Path) -> io::Result<()> {
    let pool = ChunkPool::new(BLOCK_BYTES, 1)?;
    CheckpointWriter::begin(path, Mark::START, &pool).await?.finish().await
}

pub async fn read(path: &Path) -> Result<(Mark, Vec<SavedLog>), StorageError> {
    let bytes = fs::read_file(path).await.at(path)?;
    parse(&bytes).map_err(|error| StorageError::damaged(path, 0, error.to_string()))
}

fn parse(bytes: &[u8]) -> io::Result<(Mark, Vec<SavedLog>)> {
    let mut body = ENVELOPE.open(bytes)?;
    let (mark, mut logs) = (Mark::deserialize(&mut body)?, Vec::new());
    while !body.is_empty() {
        logs.push(SavedLog::deserialize(&mut body)?);
    }
    Ok((mark, logs))
}

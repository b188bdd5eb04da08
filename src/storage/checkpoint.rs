//! The checkpoint file: the state of a store's logs, and where in the journal replay begins.
//!
//! It holds a magic, a version, the [`Mark`], each [`SavedLog`] and a CRC, encoded with Borsh. A log
//! may be saved later than the mark was taken, since replay skips the batches that a log has.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::envelope::Envelope;
use super::error::{AtPath, StorageError};
use super::journal::Mark;
use super::log::SavedLog;
use crate::runtime::fs;

const ENVELOPE: Envelope = Envelope { magic: b"hotspool checkpoint", version: 2 };

pub struct CheckpointWriter(Vec<u8>);

impl CheckpointWriter {
    pub fn new(mark: Mark) -> Self {
        let mut writer = Self(ENVELOPE.begin());
        writer.put(&mark);
        writer
    }

    pub fn add(&mut self, log: &SavedLog) {
        self.put(log);
    }

    fn put(&mut self, value: &impl BorshSerialize) {
        value.serialize(&mut self.0).expect("a vector takes any bytes");
    }

    pub async fn write(self, path: &Path) -> Result<(), StorageError> {
        fs::replace_file(path, Envelope::seal(self.0)).await.at(path)
    }
}

pub async fn read(path: &Path) -> Result<(Mark, Vec<SavedLog>), StorageError> {
    let bytes = fs::read_file(path).await.at(path)?;
    parse(&bytes).map_err(|error| StorageError::damaged(path, 0, error.to_string()))
}

fn parse(bytes: &[u8]) -> std::io::Result<(Mark, Vec<SavedLog>)> {
    let mut body = ENVELOPE.open(bytes)?;
    let (mark, mut logs) = (Mark::deserialize(&mut body)?, Vec::new());
    while !body.is_empty() {
        logs.push(SavedLog::deserialize(&mut body)?);
    }
    Ok((mark, logs))
}

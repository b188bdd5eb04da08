//! The checkpoint file: the state of a store's logs, and where in the journal replay begins.
//!
//! It holds a magic, a version, the [`Mark`], each [`SavedLog`] and a CRC, encoded with Borsh. A log
//! may be saved later than the mark was taken, since replay skips the batches that a log has.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::error::{AtPath, StorageError};
use super::journal::Mark;
use super::log::SavedLog;
use crate::runtime::fs;

const MAGIC: &[u8] = b"hotspool checkpoint";
const VERSION: u32 = 1;

pub struct CheckpointWriter(Vec<u8>);

impl CheckpointWriter {
    pub fn new(mark: Mark) -> Self {
        let mut writer = Self(MAGIC.to_vec());
        writer.put(&(VERSION, mark));
        writer
    }

    pub fn add(&mut self, log: &SavedLog) {
        self.put(log);
    }

    fn put(&mut self, value: &impl BorshSerialize) {
        value.serialize(&mut self.0).expect("a vector takes any bytes");
    }

    pub async fn write(mut self, path: &Path) -> Result<(), StorageError> {
        self.put(&crc_fast::crc32_iscsi(&self.0));
        fs::replace_file(path, self.0.into()).await.at(path)
    }
}

pub async fn read(path: &Path) -> Result<(Mark, Vec<SavedLog>), StorageError> {
    let bytes = fs::read_file(path).await.at(path)?;
    parse(&bytes).map_err(|error| StorageError::damaged(path, 0, error.to_string()))
}

fn parse(bytes: &[u8]) -> std::io::Result<(Mark, Vec<SavedLog>)> {
    let checked = bytes
        .split_last_chunk()
        .filter(|(body, crc)| crc_fast::crc32_iscsi(body).to_le_bytes() == **crc);
    let body = checked.and_then(|(body, _)| body.strip_prefix(MAGIC));
    let mut body = body.ok_or_else(|| std::io::Error::other("the file fails its checksum"))?;
    let version = u32::deserialize(&mut body)?;
    if version != VERSION {
        return Err(std::io::Error::other(format!(
            "format version {version} needs a newer Hotspool"
        )));
    }
    let (mark, mut logs) = (Mark::deserialize(&mut body)?, Vec::new());
    while !body.is_empty() {
        logs.push(SavedLog::deserialize(&mut body)?);
    }
    Ok((mark, logs))
}

//! Frames for a journal file, some of them damaged: the reader returns the entries before the first
//! damage, and fails if a later frame shows that the damaged one was acknowledged.
//!
//! An input is a run of frames, each a byte of flags, a length and that many bytes of entries.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use harness::{Batch, ScratchDirectory};
use hotspool::config::BrokerConfig;
use hotspool::record::HEADER_BYTES;
use hotspool::storage::StorageError;
use hotspool::storage::directory::Directories;
use hotspool::storage::recovery::Survey;

use super::shard::Shard;

const BLOCK_BYTES: usize = 4096;
const ENTRY_HEAD_BYTES: usize = 36;
const SALT: [u8; 8] = *b"seasalt!";

const FLUSHED: u8 = 1;
const TORN: u8 = 2;
/// The bytes are a block as it stands, with no header made for them.
const RAW: u8 = 4;

pub fn samples() -> Vec<Vec<u8>> {
    let batch = Batch::of(["value"]).encode();
    let rest_bytes = (batch.len() - HEADER_BYTES) as u32;
    let entry = [&[0; ENTRY_HEAD_BYTES - 4][..], &rest_bytes.to_be_bytes(), &batch].concat();
    let frame = |flags| [&[flags, 2 * entry.len() as u8][..], &entry, &entry].concat();
    let flags = [[FLUSHED; 3], [0, TORN, 0], [FLUSHED, TORN, FLUSHED], [RAW, 0, 0]];
    flags.map(|flags| flags.map(frame).concat()).to_vec()
}

pub fn check(input: &[u8]) {
    static SHARD: LazyLock<Shard> = LazyLock::new(|| Shard::start(format, check_file));
    SHARD.check(input);
}

/// An empty log directory.
pub async fn format() -> Result<(ScratchDirectory, PathBuf)> {
    let scratch = ScratchDirectory::new()?;
    let path = scratch.path().join("data");
    let settings = [("log.dirs".to_owned(), path.display().to_string())];
    Directories::claim(&BrokerConfig::from_settings(settings)?.0).await?;
    Ok((scratch, path))
}

fn sealed(fields: &[&[u8]]) -> Vec<u8> {
    let bytes = fields.concat();
    [&bytes[..], &crc32c::crc32c(&bytes).to_be_bytes()].concat()
}

fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(BLOCK_BYTES, 0);
    bytes
}

/// Goes by the entries' lengths alone.
fn count_entries(mut entries: &[u8]) -> usize {
    let mut count = 0;
    while let Some(&[high, middle, low]) = entries.get(ENTRY_HEAD_BYTES - 3..ENTRY_HEAD_BYTES) {
        let rest_bytes = u32::from_be_bytes([0, high, middle, low]) as usize;
        entries = entries.get(ENTRY_HEAD_BYTES + HEADER_BYTES + rest_bytes..).unwrap_or_default();
        count += 1;
    }
    count
}

async fn check_file((_, directory): &(ScratchDirectory, PathBuf), mut input: &[u8]) -> Result<()> {
    let mut blocks = Vec::new();
    let (mut whole_entries, mut is_damaged, mut must_fail) = (0, false, false);
    for number in 0..16u64 {
        let Some((&[flags, length], rest)) = input.split_first_chunk() else { break };
        let entries;
        (entries, input) = rest.split_at(rest.len().min(length.into()));
        let crc = crc32c::crc32c(entries) ^ u32::from(flags & TORN);
        let numbers = [entries.len() as u32, (flags & FLUSHED).into(), crc].map(u32::to_be_bytes);
        let header = sealed(&[&SALT, &number.to_be_bytes(), numbers.as_flattened()]);
        blocks.extend(padded([if flags & RAW == 0 { &header[..] } else { &[] }, entries].concat()));
        must_fail |= is_damaged && flags & (FLUSHED | RAW) == FLUSHED;
        is_damaged |= flags & (TORN | RAW) != 0;
        whole_entries += if is_damaged { 0 } else { count_entries(entries) };
    }
    let size = ((BLOCK_BYTES + blocks.len()) as u64).to_be_bytes();
    let first_block = padded(sealed(&[b"hotspool journal", &1u32.to_be_bytes(), &SALT, &size]));
    let path = directory.join("journal/run-1-shard-0-of-1.0.journal");
    std::fs::write(path, [first_block, blocks].concat())?;

    let stream = Survey::take(directory, 1).await?.runs.concat().remove(1);
    match stream.open().await?.1.read_file().await {
        Ok(entries) => assert_eq!((entries.unwrap().len(), must_fail), (whole_entries, false)),
        Err(error @ StorageError::Damaged { .. }) => {
            assert!(must_fail || error.to_string().contains("an entry is malformed"), "{error}")
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

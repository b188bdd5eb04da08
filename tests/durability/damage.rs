//! Damage to acknowledged data is reported with its file and position, and is never cut off.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use harness::{Batch, Hotspool, ScratchDirectory};

use crate::broker_in;

const BATCHES: usize = 100;

fn value(number: usize, size: usize) -> String {
    format!("<record {number}>{}", " ".repeat(size))
}

/// A broker that has acknowledged the batches one by one, so that each was a write of its own.
fn filled(data: &Path, value_bytes: usize) -> Result<Hotspool> {
    let broker = broker_in(data).set("hotspool.shards", 1).start()?;
    let mut client = broker.client()?;
    client.create_topic("payments", 1, &[("segment.bytes", "1048576")])?;
    for number in 0..BATCHES {
        client.produce("payments", 0, &Batch::of([value(number, value_bytes)]))?;
    }
    Ok(broker)
}

/// The file in `directory` that holds a record, and the record's position in it.
fn locate(directory: &Path, number: usize) -> Result<(PathBuf, usize)> {
    let marker = value(number, 0).into_bytes();
    for entry in directory.read_dir()? {
        let path = entry?.path();
        let bytes = std::fs::read(&path)?;
        if let Some(position) = bytes.windows(marker.len()).position(|found| found == marker) {
            return Ok((path, position));
        }
    }
    anyhow::bail!("record {number} is not in {directory:?}")
}

/// The broker may refuse to start or refuse the partition, but not serve a part as the whole.
fn complaint(broker: &mut Hotspool) -> Result<String> {
    if let Err(refusal) = broker.restart() {
        return Ok(refusal.to_string());
    }
    let served = broker.client()?.consume("payments", 0, 0).map(|batches| batches.len());
    assert!(served.is_err(), "{served:?} batches were served\n{}", broker.stderr());
    broker.kill()?;
    Ok(broker.stderr())
}

/// Damages a file at `position`, and expects the broker to say so at each start, and to serve
/// everything again once the file is put back.
fn assert_reported(
    broker: &mut Hotspool,
    (file, position): (PathBuf, usize),
    damage: fn(&mut Vec<u8>, usize),
) -> Result<()> {
    let intact = std::fs::read(&file)?;
    let mut damaged = intact.clone();
    damage(&mut damaged, position);
    std::fs::write(&file, &damaged)?;

    for _start in 0..2 {
        let complaint = complaint(broker)?;
        let line = complaint.lines().find(|line| line.contains(file.to_str().unwrap()));
        let numbers = line.context(complaint.clone())?.split([' ', ',', ':', ';']);
        // The position of the write or the batch in which the damage lies.
        let near = position.saturating_sub(4096)..=position;
        assert!(
            numbers.flat_map(str::parse).any(|named| near.contains(&named)),
            "{position}: {complaint}"
        );
        assert!(std::fs::read(&file)? == damaged, "the evidence was changed");
    }

    std::fs::write(&file, intact)?;
    broker.restart()?;
    assert_eq!(broker.client()?.consume("payments", 0, 0)?.len(), BATCHES);
    Ok(())
}

#[test]
fn a_flipped_byte_in_the_middle_of_the_journal() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = filled(data.path(), 100)?;
    broker.kill()?;
    let place = locate(&data.path().join("journal"), BATCHES / 2)?;
    assert_reported(&mut broker, place, |bytes, position| bytes[position] ^= 1)
}

#[test]
fn a_cut_journal_file() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = filled(data.path(), 100)?;
    broker.kill()?;
    let place = locate(&data.path().join("journal"), BATCHES / 2)?;
    assert_reported(&mut broker, place, Vec::truncate)
}

#[test]
fn a_cut_active_segment() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = filled(data.path(), 1000)?;
    broker.stop()?;
    let place = locate(&data.path().join("payments-0"), BATCHES / 2)?;
    assert_reported(&mut broker, place, Vec::truncate)
}

#[test]
fn a_cut_closed_segment() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = filled(data.path(), 30_000)?;
    broker.stop()?;
    let place = locate(&data.path().join("payments-0"), BATCHES / 2)?;
    assert_reported(&mut broker, place, Vec::truncate)
}

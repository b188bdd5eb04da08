//! A disk's bandwidth and flush latency, through the calls that the broker makes.
//!
//! The file has no name, so a broker in the same directory never sees it, and it is gone however
//! this process ends. It takes a small part of the free room, and each step a second at most.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use serde::Serialize;

use super::disks::nearest_existing;
use crate::runtime::fs::Flush;
use crate::runtime::linux::fs::{File, space};
use crate::runtime::linux::task;
use crate::runtime::{BLOCK_BYTES, ChunkPool};

const RUN_BYTES: u64 = 1 << 20;
const RUNS_IN_FLIGHT: u64 = 8;
const MOST_RUNS: u64 = 512;
const FREE_BYTES_PER_BYTE_USED: u64 = 20;
const MOST_FLUSHES: u64 = 1000;
const STEP_TIME: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Speed {
    pub written_bytes: u64,
    pub write_bytes_per_second: u64,
    pub read_bytes_per_second: u64,
    pub flushes: usize,
    pub flush_median_us: u64,
    pub flush_99th_percentile_us: u64,
}

pub fn measure(directory: &Path) -> Result<Speed> {
    let directory = nearest_existing(directory).context("no part of its path exists")?;
    task::run_beside_shards(async move || {
        let free_bytes = space(&directory).await?.available_bytes;
        let room = (free_bytes / FREE_BYTES_PER_BYTE_USED / RUN_BYTES).min(MOST_RUNS);
        ensure!(
            room >= RUNS_IN_FLIGHT,
            "only {} MiB are free, which a broker may need",
            free_bytes >> 20
        );
        let file = File::unnamed(&directory)
            .await
            .with_context(|| format!("cannot make a file for direct I/O in {directory:?}"))?;
        Ok(measure_file(&file, room).await?)
    })
}

async fn measure_file(file: &File, room: u64) -> io::Result<Speed> {
    let noise = noise()?;
    // Writes that lengthen a file would go one at a time.
    file.allocate(room * RUN_BYTES).await?;
    let start = Instant::now();
    let write = async |position| file.write_at(position, vec![noise.clone()], Flush::No).await;
    let written_bytes = sweep(room, write).await?;
    file.flush().await?;
    let write_bytes_per_second = rate(written_bytes, start);

    let start = Instant::now();
    let read = async |position| file.read_direct(position, RUN_BYTES as usize).await.map(drop);
    let read_bytes_per_second = rate(sweep(written_bytes / RUN_BYTES, read).await?, start);

    // As the journal does: one block, over bytes that were written before.
    let (start, mut latencies_us) = (Instant::now(), Vec::new());
    for position in (0..written_bytes).step_by(BLOCK_BYTES).take(MOST_FLUSHES as usize) {
        let began = Instant::now();
        file.write_at(position, vec![noise.slice(..BLOCK_BYTES)], Flush::Yes).await?;
        latencies_us.push(began.elapsed().as_micros() as u64);
        if start.elapsed() > STEP_TIME {
            break;
        }
    }
    latencies_us.sort_unstable();
    let flushes = latencies_us.len();
    Ok(Speed {
        written_bytes,
        write_bytes_per_second,
        read_bytes_per_second,
        flushes,
        flush_median_us: latencies_us[flushes / 2],
        flush_99th_percentile_us: latencies_us[flushes * 99 / 100],
    })
}

/// Some disks do not store zeros.
fn noise() -> io::Result<Bytes> {
    let mut bytes = vec![0; RUN_BYTES as usize];
    fastrand::fill(&mut bytes);
    let mut chunk = ChunkPool::new(bytes.len(), 1)?.take();
    chunk.append(&bytes);
    Ok(chunk.share(0..bytes.len()))
}

/// Moves runs from the start of the file, at least one, and returns how many bytes that was.
async fn sweep(runs: u64, transfer: impl AsyncFn(u64) -> io::Result<()>) -> io::Result<u64> {
    let (start, begun) = (Instant::now(), Cell::new(0));
    try_join_all((0..RUNS_IN_FLIGHT).map(async |_| {
        while begun.get() == 0 || (begun.get() < runs && start.elapsed() < STEP_TIME) {
            transfer(begun.replace(begun.get() + 1) * RUN_BYTES).await?;
        }
        io::Result::Ok(())
    }))
    .await?;
    Ok(begun.get() * RUN_BYTES)
}

fn rate(bytes: u64, start: Instant) -> u64 {
    (bytes as f64 / start.elapsed().as_secs_f64()) as u64
}

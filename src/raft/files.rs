//! The two files of the log.
//!
//! They have consecutive numbers and the same size, reserved in advance. The higher holds the log:
//! a snapshot, then updates. To cut the log, the lower is overwritten and then renamed to be the
//! higher. So neither starting nor cutting needs room that is not already ours, and no block that
//! the log relies on is ever written twice.
//!
//! After any error here the files must be dropped: what a failed write left behind is unknown.

use std::io;
use std::mem;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::format::encode;
use super::frame::{self, frame_bytes};
use super::store::Store;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::runtime::random_u64;

const INITIAL_FILE_BYTES: u64 = 1 << 20;
const EXTENSION: &str = ".raft";

/// The first file that holds a log. Those below it are the empty ones of a new directory.
const FIRST_WRITTEN: u64 = 2;

pub struct Files {
    directory: PathBuf,
    /// The directory, kept open so that cutting the log needs no new descriptor.
    names: File,
    number: u64,
    current: File,
    spare: File,
    salt: u64,
    used_bytes: u64,
    capacity_bytes: u64,
}

/// The room that [`Files::append`] takes.
pub fn append_bytes(payload_bytes: usize) -> u64 {
    frame_bytes(payload_bytes) + frame_bytes(0)
}

pub fn path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("{number:020}{EXTENSION}"))
}

impl Files {
    /// Reads the log, if [`Self::replace`] has ever written one.
    pub async fn open(directory: PathBuf) -> Result<(Self, Option<Store>)> {
        let number = find_or_create(&directory)
            .await
            .with_context(|| format!("cannot open the metadata log in {directory:?}"))?;
        let [spare, current] = [number - 1, number].map(|number| path(&directory, number));
        let store = if number < FIRST_WRITTEN {
            None
        } else {
            Some(read(&current).await.with_context(|| format!("cannot read {current:?}"))?)
        };
        let (spare, spare_bytes) = open(&spare).await?;
        let (current, current_bytes) = open(&current).await?;
        let capacity_bytes = spare_bytes.min(current_bytes);
        let names = File::open(&directory, Mode::Read)
            .await
            .with_context(|| format!("cannot open {directory:?}"))?;
        let mut files = Self {
            directory,
            names,
            number,
            current,
            spare,
            salt: 0,
            used_bytes: 0,
            capacity_bytes,
        };
        // A flush of what was read would not do: after a failed write, the page cache may hold
        // bytes that the disk lacks and that no flush writes again.
        if let Some(store) = &store {
            files.replace(&encode(&store.whole())).await?;
        }
        Ok((files, store))
    }

    pub fn used_bytes(&self) -> u64 {
        self.used_bytes
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.capacity_bytes
    }

    /// Adds an update, durably. An empty frame follows it, so that no frame that anyone relies on
    /// is the last, where damage would look like a torn write.
    pub async fn append(&mut self, update: &[u8]) -> Result<()> {
        for payload in [update, &[]] {
            self.used_bytes =
                write(&self.current, self.salt, self.used_bytes, payload).await.with_context(
                    || format!("cannot write {:?}", path(&self.directory, self.number)),
                )?;
        }
        Ok(())
    }

    /// Makes `whole_log` all that the log holds, durably.
    pub async fn replace(&mut self, whole_log: &[u8]) -> Result<()> {
        let [from, to] = [self.number - 1, self.number + 1].map(|n| path(&self.directory, n));
        self.salt = random_u64();
        let replacing = async {
            self.used_bytes = write(&self.spare, self.salt, 0, whole_log).await?;
            fs::rename(&from, &to).await?;
            self.names.flush().await
        };
        replacing.await.with_context(|| format!("cannot write {from:?}"))?;
        mem::swap(&mut self.current, &mut self.spare);
        self.number += 1;
        Ok(())
    }

    /// Raises the capacity, unless the disk is full.
    pub async fn try_grow(&mut self, capacity_bytes: u64) -> Result<()> {
        let context = || format!("cannot enlarge the metadata log in {:?}", self.directory);
        for file in [&self.spare, &self.current] {
            if !reserve(file, capacity_bytes).await.with_context(context)? {
                return Ok(());
            }
        }
        self.capacity_bytes = capacity_bytes;
        Ok(())
    }
}

/// The number of the current file, once both files have durable names.
async fn find_or_create(directory: &Path) -> Result<u64> {
    fs::ensure_path(directory).await?;
    match find(directory).await? {
        None => {
            for number in 0..FIRST_WRITTEN {
                let file = File::open(&path(directory, number), Mode::Write).await?;
                file.allocate(INITIAL_FILE_BYTES).await?;
                fs::sync_dir(directory).await?;
            }
            Ok(FIRST_WRITTEN - 1)
        }
        Some(current) => {
            fs::sync_dir(directory).await?;
            Ok(current)
        }
    }
}

/// The number of the current file, or `None` if no log has been written.
pub async fn find(directory: &Path) -> Result<Option<u64>> {
    let entries = fs::list_dir(directory).await?;
    let numbers =
        entries.iter().filter_map(|entry| entry.name.strip_suffix(EXTENSION)?.parse().ok());
    match numbers.collect::<Vec<u64>>()[..] {
        [] | [0] | [0, 1] => Ok(None),
        [spare, current] if spare + 1 == current => Ok(Some(current)),
        ref found => bail!("it must have two files with consecutive numbers, and has {found:?}"),
    }
}

async fn open(path: &Path) -> Result<(File, u64)> {
    let opening = async {
        let file = File::open(path, Mode::Write).await?;
        let size = file.size()?.max(INITIAL_FILE_BYTES);
        // A copy of the directory may have holes where the original had reserved room.
        reserve(&file, size).await?;
        io::Result::Ok((file, size))
    };
    opening.await.with_context(|| format!("cannot open {path:?}"))
}

pub async fn read(path: &Path) -> Result<Store> {
    let file = fs::read_file(path).await?;
    let mut store = Store::default();
    for (position, payload) in frame::decode_file(&file)? {
        if !payload.is_empty() {
            let replayed = borsh::from_slice(payload).and_then(|update| store.replay(update));
            replayed.with_context(|| format!("at position {position}"))?;
        }
    }
    Ok(store)
}

/// Returns where the next frame goes.
async fn write(file: &File, salt: u64, position: u64, payload: &[u8]) -> io::Result<u64> {
    file.write_at(position, vec![frame::encode(salt, position, payload).into()], Flush::No).await?;
    file.flush().await?;
    Ok(position + frame_bytes(payload.len()))
}

/// Whether the disk had the room.
async fn reserve(file: &File, size: u64) -> io::Result<bool> {
    let reserved = match file.allocate(size).await {
        Err(error) if fs::is_out_of_space(&error) => false,
        result => result.map(|()| true)?,
    };
    file.flush().await?;
    Ok(reserved)
}

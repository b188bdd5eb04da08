//! Reading the input on a thread of its own, in chunks of whole lines.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_lock::{Semaphore, SemaphoreGuardArc};
use futures::channel::mpsc;

use crate::types::limits::MAX_INPUT_RECORD_BYTES;

const READ_BYTES: usize = 256 << 10;
/// A pipe gives 64 KiB at a time, and this many of those fill a few batches.
const CHUNKS_AHEAD: usize = 64;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Input {
    file: File,
    is_one_record: bool,
    /// Unless it is a pipe or the like.
    pub size_bytes: Option<u64>,
}

pub struct Chunk {
    pub bytes: Vec<u8>,
    _turn: SemaphoreGuardArc,
}

impl Input {
    pub fn open(path: Option<PathBuf>, is_one_record: bool) -> Result<Self> {
        let file = match path.filter(|path| path.as_os_str() != "-") {
            Some(path) => File::open(&path).with_context(|| format!("cannot read {path:?}"))?,
            None => std::io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        let size_bytes = Some(file.metadata()?).filter(|it| it.is_file()).map(|it| it.len());
        Ok(Self { file, is_one_record, size_bytes })
    }

    /// An error is the last item.
    pub fn read(self) -> mpsc::UnboundedReceiver<Result<Chunk>> {
        let (chunks, receiver) = mpsc::unbounded();
        let turns = Arc::new(Semaphore::new(CHUNKS_AHEAD));
        std::thread::spawn(move || {
            let outcome = self.cut(|bytes| {
                chunks
                    .unbounded_send(Ok(Chunk { bytes, _turn: turns.acquire_arc_blocking() }))
                    .is_ok()
            });
            if let Err(error) = outcome {
                // It fails only if the command has failed first.
                let _ = chunks.unbounded_send(Err(error));
            }
        });
        receiver
    }

    /// Goes on for as long as `deliver` asks for more.
    fn cut(mut self, deliver: impl Fn(Vec<u8>) -> bool) -> Result<()> {
        let (mut buffer, mut unfinished) = (vec![0; READ_BYTES], Vec::new());
        loop {
            let fresh = match self.file.read(&mut buffer) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => &buffer[..read.context("cannot read the input")?],
            };
            match memchr::memrchr(b'\n', fresh).filter(|_| !self.is_one_record) {
                None => unfinished.extend_from_slice(fresh),
                Some(last) => {
                    let (finished, rest) = fresh.split_at(last + 1);
                    unfinished.extend_from_slice(finished);
                    if !deliver(std::mem::replace(&mut unfinished, rest.into())) {
                        return Ok(());
                    }
                }
            }
            ensure!(
                unfinished.len() <= MAX_INPUT_RECORD_BYTES,
                "the input has a record of more than {} MiB",
                MAX_INPUT_RECORD_BYTES >> 20
            );
        }
        if self.is_one_record || !unfinished.is_empty() {
            deliver(unfinished);
        }
        Ok(())
    }
}

/// Without their LF or CRLF. The last need have neither.
pub fn lines(chunk: &[u8], is_first: bool) -> impl Iterator<Item = &[u8]> {
    let mut rest = chunk.strip_prefix(BYTE_ORDER_MARK).filter(|_| is_first).unwrap_or(chunk);
    std::iter::from_fn(move || match memchr::memchr(b'\n', rest) {
        Some(end) => {
            let line = &rest[..end];
            rest = &rest[end + 1..];
            Some(line.strip_suffix(b"\r").unwrap_or(line))
        }
        None => Some(std::mem::take(&mut rest)).filter(|last| !last.is_empty()),
    })
}

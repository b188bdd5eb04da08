//! The journal: whatever was appended while the last write was in flight goes out as one frame.
//!
//! One write is in flight at a time. So only the last frame can be torn, and a bad frame that has
//! a good one behind it is damage.

mod files;
mod format;
mod names;
mod reader;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use borsh::{BorshDeserialize, BorshSerialize};

pub use self::files::Files;
pub use self::format::{EntryHead, Kind};
pub use self::names::{JOURNAL_FOLDER, Name, Stream};
pub use self::reader::{Entry, JournalReader};

use self::format::{ENTRY_HEAD_BYTES, FRAME_HEADER_BYTES, FrameHeader};
use super::Log;
use super::error::{AtPath, StorageError};
use crate::metrics::Histogram;
use crate::record::HEADER_BYTES;
use crate::runtime::fs::Flush;
use crate::runtime::{self, BLOCK_BYTES, Changes, Chunk, ChunkPool, Signal};
use crate::types::Offset;

/// A few small entries ahead, so that their memory has arrived when they do.
const PREFETCH_DISTANCE_BYTES: usize = 4096;

const LONGEST_GATHERING: Duration = Duration::from_millis(1);

/// A place in a journal. Part of the checkpoint's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Mark {
    /// The file's sequence number.
    pub file: u64,
    position: u64,
    /// The number of the next frame.
    frame: u64,
}

impl Mark {
    pub const START: Self = Self { file: 0, position: BLOCK_BYTES as u64, frame: 0 };
}

pub struct Journal {
    pub files: Files,
    pool: ChunkPool,
    flush: Flush,
    waiting: RefCell<VecDeque<Frame>>,
    appended: Signal,
    /// Where the frames that have been written end.
    end: Cell<Mark>,
    pub write_durations: RefCell<Histogram>,
    pub writing_since: Cell<Option<Instant>>,
    frames_begun: Cell<u64>,
    written: Changes,
}

struct Frame {
    bytes: Chunk,
    /// How far each log is durable once the frame is.
    commits: Vec<(Rc<Log>, Offset)>,
}

impl Journal {
    pub fn new(files: Files, pool: ChunkPool, flush: Flush) -> Self {
        Self {
            files,
            pool,
            flush,
            waiting: RefCell::default(),
            appended: Signal::default(),
            end: Cell::new(Mark::START),
            write_durations: RefCell::default(),
            writing_since: Cell::new(None),
            frames_begun: Cell::new(0),
            written: Changes::default(),
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.flush == Flush::Yes
    }

    pub fn end(&self) -> Mark {
        self.end.get()
    }

    /// Passed in memory, `head` could not be read until the copies before it had landed.
    #[inline(always)]
    pub fn append(
        &self,
        head: &EntryHead,
        header: &[u8; HEADER_BYTES],
        rest: &[u8],
        log: &Rc<Log>,
        end_offset: Offset,
    ) {
        let mut waiting = self.waiting.borrow_mut();
        let entry_bytes = ENTRY_HEAD_BYTES + HEADER_BYTES + rest.len();
        if waiting.back().is_none_or(|frame| frame.bytes.room() < entry_bytes) {
            let mut bytes = self.pool.take();
            bytes.append(&[0; FRAME_HEADER_BYTES]);
            waiting.push_back(Frame { bytes, commits: Vec::with_capacity(64) });
            self.frames_begun.update(|count| count + 1);
            self.appended.raise();
        }
        let frame = waiting.back_mut().expect("there is a frame with room");
        frame.bytes.prefetch_room(PREFETCH_DISTANCE_BYTES, entry_bytes);
        frame.bytes.append(&head.to_bytes(rest.len()));
        frame.bytes.append(header);
        frame.bytes.append(rest);
        frame.commits.push((log.clone(), end_offset));
    }

    /// Resolves when the write that is in flight has ended, if there is one, and its replies have
    /// been sent.
    pub async fn write_ended(&self) {
        if self.writing_since.get().is_some() {
            self.frames_written(self.end().frame + 1).await;
            runtime::yield_now().await;
        }
    }

    /// Resolves when all that has been appended so far is written.
    pub async fn caught_up(&self) {
        self.frames_written(self.frames_begun.get()).await;
    }

    async fn frames_written(&self, count: u64) {
        self.written.until(|| (self.end().frame >= count).then_some(())).await;
    }

    pub fn abandon_waiting_frames(&self) {
        self.waiting.take();
    }

    /// Lets the next frame grow for as long as the shard finds more requests to add, since a write
    /// costs as much as a dozen of them. It never lets the shard go idle.
    async fn gather(&self) {
        let growing = || {
            let waiting = self.waiting.borrow();
            waiting.front().filter(|_| waiting.len() == 1).map(|frame| frame.commits.len())
        };
        let end = runtime::round_start() + LONGEST_GATHERING;
        let mut entries = 0;
        while let Some(more) = growing().filter(|&more| more > entries)
            && runtime::round_start() < end
        {
            entries = more;
            // The first lets the shard look for requests, and the second lets them run.
            runtime::yield_now().await;
            runtime::yield_now().await;
        }
    }

    /// Writes frames until a write fails. It is never tried again: the kernel may have marked the
    /// lost data as clean.
    pub async fn write(&self) -> Result<std::convert::Infallible, StorageError> {
        let mut file = self.files.next().await;
        loop {
            if self.waiting.borrow().is_empty() {
                self.appended.wait().await;
            }
            self.gather().await;
            let next = self.waiting.borrow_mut().pop_front();
            let Some(Frame { mut bytes, commits }) = next else { continue };

            let entries = &bytes[FRAME_HEADER_BYTES..];
            let mut end = self.end();
            let header = FrameHeader {
                number: end.frame,
                entries_bytes: entries.len() as u32,
                flushed: self.flush == Flush::Yes,
                entries_crc: crc_fast::crc32_iscsi(entries),
            };
            bytes.pad();
            if end.position + bytes.len() as u64 > self.files.file_bytes {
                file = self.files.next().await;
                end = Mark { file: file.sequence, frame: end.frame, ..Mark::START };
                self.end.set(end);
            }
            self.files.want_spare();
            bytes.overwrite(0, &header.to_bytes(file.salt));
            let pieces = vec![bytes.share(0..bytes.len())];
            let began = runtime::round_start();
            self.writing_since.set(Some(began));
            let written = file.file.write_at(end.position, pieces, self.flush).await;
            self.writing_since.set(None);
            self.write_durations.borrow_mut().record(runtime::round_start() - began);
            written.at(&file.path)?;

            self.end.set(Mark {
                position: end.position + bytes.len() as u64,
                frame: end.frame + 1,
                ..end
            });
            for (log, end_offset) in commits {
                log.note_durable(end_offset);
            }
            self.written.announce();
        }
    }
}

/// For a write to a journal file: the shard that makes it, and the partitions of its entries.
#[cfg(test)]
pub fn inspect_frame(
    path: &std::path::Path,
    frame: &[u8],
) -> Option<(usize, Vec<crate::types::PartitionId>)> {
    let Name::Journal(stream, _) = Name::parse(path.file_name()?.to_str()?)? else { return None };
    let salt = u64::from_be_bytes(*frame.first_chunk()?);
    let length = FrameHeader::parse(frame, salt)?.entries_bytes as usize;
    let mut entries = frame.get(FRAME_HEADER_BYTES..)?.get(..length)?;
    let next_partition = || {
        let (head, size) = EntryHead::parse(entries)?;
        entries = &entries[size..];
        Some(head.partition)
    };
    Some((stream.shard, std::iter::from_fn(next_partition).collect()))
}

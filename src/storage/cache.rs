//! A shard's memory for the tails of its logs, and the order in which it is taken back.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Weak;
use std::time::Instant;

use super::{Log, Tuning};
use crate::runtime::{self, ChunkPool};
use crate::types::Offset;

/// More frames than this wait only while the disk is behind.
const POOLED_FRAMES: usize = 16;

/// Room is made a good part at a time, so that the free chunks are neighbours.
const EVICTIONS_PER_CACHE: usize = 32;
const MOST_EVICTED_BYTES: usize = 32 << 20;

pub struct Cache {
    pub(super) tuning: Tuning,
    pub(super) chunks: ChunkPool,
    pub(super) frames: ChunkPool,
    /// How many pairs of producer and partition the shard's logs remember.
    pub(super) producers: Cell<usize>,
    /// How many segments are kept open for fetches.
    pub(super) open_segments: Cell<usize>,
    oldest_first: RefCell<VecDeque<Written>>,
}

/// The start of a segment, whose whole blocks are on disk and can be forgotten.
struct Written {
    log: Weak<Log>,
    history: u32,
    segment: Offset,
    size: u64,
    at: Instant,
}

impl Cache {
    pub fn new(tuning: Tuning) -> std::io::Result<Self> {
        Ok(Self {
            tuning,
            chunks: ChunkPool::new(tuning.chunk_bytes, tuning.cache_bytes / tuning.chunk_bytes)?,
            frames: ChunkPool::new(tuning.frame_bytes, POOLED_FRAMES)?,
            producers: Cell::new(0),
            open_segments: Cell::new(0),
            oldest_first: RefCell::default(),
        })
    }

    pub(super) fn note_written(&self, log: Weak<Log>, history: u32, segment: Offset, size: u64) {
        let written = Written { log, history, segment, size, at: runtime::now() };
        self.oldest_first.borrow_mut().push_back(written);
    }

    /// False if the room cannot be had until more has been written out.
    #[inline]
    pub(super) fn make_room(&self, bytes: usize) -> bool {
        self.has_room_for(bytes) || self.evict_for(bytes)
    }

    #[inline]
    fn has_room_for(&self, bytes: usize) -> bool {
        self.chunks.used_bytes() + bytes + self.tuning.chunk_bytes <= self.tuning.cache_bytes
    }

    fn evict_for(&self, bytes: usize) -> bool {
        let ample = bytes + (self.tuning.cache_bytes / EVICTIONS_PER_CACHE).min(MOST_EVICTED_BYTES);
        while !self.has_room_for(ample) && self.evict_oldest_if(|_| true) {}
        self.has_room_for(bytes)
    }

    pub(super) fn evict_expired(&self) {
        let now = runtime::now();
        while self.evict_oldest_if(|written| written.at + self.tuning.cache_lifetime <= now) {}
    }

    fn evict_oldest_if(&self, due: impl FnOnce(&mut Written) -> bool) -> bool {
        let Some(written) = self.oldest_first.borrow_mut().pop_front_if(due) else { return false };
        if let Some(log) = written.log.upgrade() {
            log.evict(written.history, written.segment, written.size);
        }
        true
    }
}

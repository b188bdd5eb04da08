//! The end of a segment, held in memory.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use crate::runtime::{Chunk, ChunkPool, prefetch};
use crate::storage::whole_blocks;

/// Holds the segment's bytes from `start` on: in chunks while it is in use, and otherwise just its
/// last partial block, in an allocation of that size.
#[derive(Default)]
pub struct Tail {
    /// On a block boundary, unless the tail is empty and its segment closed.
    start: u64,
    full: VecDeque<Chunk>,
    filling: Option<Chunk>,
    /// Taken together with `filling`, so that they follow it in memory.
    spare: VecDeque<Chunk>,
    parked: Bytes,
    /// The batches that lie wholly in the chunks.
    batches: VecDeque<CachedBatch>,
    /// Where the first of them begins, counted like their offsets.
    first_offset: u32,
}

#[derive(Clone, Copy)]
pub struct CachedBatch {
    /// Counted from the segment's base offset.
    pub last_offset: u32,
    pub position: u32,
}

/// Only a long tail takes chunks ahead, so they are never much of the cache.
fn most_spare(full_chunks: usize) -> usize {
    (full_chunks / 8).min(7)
}

impl Tail {
    /// The tail of a segment of `size` bytes that ends in `last_bytes`.
    pub fn parked(size: u64, last_bytes: &[u8]) -> Self {
        let start = size - last_bytes.len() as u64;
        Self { start, parked: Bytes::copy_from_slice(last_bytes), ..Self::default() }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn batches(&self) -> &VecDeque<CachedBatch> {
        &self.batches
    }

    pub fn first_offset(&self) -> u32 {
        self.first_offset
    }

    #[inline]
    pub fn append(
        &mut self,
        base_offset: u32,
        batch: CachedBatch,
        header: &[u8],
        body: &[u8],
        pool: &ChunkPool,
    ) {
        self.unpark(pool);
        if self.batches.is_empty() {
            self.first_offset = base_offset;
        }
        self.batches.push_back(batch);
        self.extend(header, pool);
        self.extend(body, pool);
    }

    #[inline]
    pub fn warm(&self, batch_bytes: usize) {
        self.filling.iter().for_each(|chunk| chunk.prefetch_room(0, batch_bytes));
        self.batches.back().into_iter().for_each(prefetch);
    }

    /// Moves the bytes into chunks, from where they can be written directly.
    #[inline]
    pub fn unpark(&mut self, pool: &ChunkPool) {
        if !self.parked.is_empty() {
            let parked = std::mem::take(&mut self.parked);
            self.extend(&parked, pool);
        }
    }

    #[inline]
    fn extend(&mut self, mut bytes: &[u8], pool: &ChunkPool) {
        while !bytes.is_empty() {
            let chunk = self.filling.get_or_insert_with(|| {
                self.spare.pop_front().unwrap_or_else(|| {
                    let take = || pool.take_in_turn();
                    let first = take();
                    self.spare.resize_with(most_spare(self.full.len()), take);
                    first
                })
            });
            let (now, later) = bytes.split_at(bytes.len().min(chunk.room()));
            chunk.append(now);
            if chunk.room() == 0 {
                self.full.extend(self.filling.take());
            }
            bytes = later;
        }
    }

    /// The bytes of a range of the segment, uncopied.
    pub fn share(&self, range: Range<u64>) -> impl Iterator<Item = Bytes> {
        let (mut from, to) =
            ((range.start - self.start) as usize, (range.end - self.start) as usize);
        let chunk_bytes = self.full.front().map_or(usize::MAX, |chunk| chunk.len());
        std::iter::from_fn(move || {
            if from == to {
                return None;
            }
            let piece = if self.parked.is_empty() {
                let chunk = self.full.get(from / chunk_bytes).or(self.filling.as_ref());
                let within = from % chunk_bytes;
                let wanted = within..(within + to - from).min(chunk_bytes);
                chunk.expect("the range lies in the tail").share(wanted)
            } else {
                self.parked.slice(from..to)
            };
            from += piece.len();
            Some(piece)
        })
    }

    pub fn copy(&self, range: Range<u64>) -> Vec<u8> {
        self.share(range).collect::<Vec<_>>().concat()
    }

    /// Gives back the chunks that end at or before `position`.
    pub fn forget_before(&mut self, position: u64) {
        while let Some(chunk) =
            self.full.pop_front_if(|chunk| self.start + chunk.len() as u64 <= position)
        {
            self.start += chunk.len() as u64;
        }
        self.spare.truncate(most_spare(self.full.len()));
        let gone = self.batches.partition_point(|batch| u64::from(batch.position) < self.start);
        if let Some(last_gone) = self.batches.drain(..gone).next_back() {
            self.first_offset = last_gone.last_offset + 1;
        }
    }

    /// Gives back every chunk of a segment of `size` bytes whose whole blocks are on disk.
    pub fn park(&mut self, size: u64) {
        *self = Self::parked(size, &self.copy(whole_blocks(size)..size));
    }
}

#[test]
fn chunks_are_taken_ahead_only_while_the_tail_is_long() {
    use crate::runtime::BLOCK_BYTES;
    let pool = ChunkPool::new(BLOCK_BYTES, 256).unwrap();
    let (mut tail, mut other) = (Tail::default(), Tail::default());
    for _ in 0..100 {
        tail.extend(&[1; BLOCK_BYTES], &pool);
        other.extend(&[2; BLOCK_BYTES], &pool);
        assert!(tail.spare.len() <= tail.full.len() / 8);
    }
    drop(other);
    let last = Vec::from_iter(tail.full.iter().skip(68).map(|chunk| chunk.as_ptr_range()));
    assert_eq!(last.chunk_by(|one, next| one.end == next.start).count(), 5);

    tail.forget_before(99 * BLOCK_BYTES as u64);
    assert_eq!(pool.used_bytes(), BLOCK_BYTES);
}

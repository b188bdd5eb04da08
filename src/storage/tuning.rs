//! The sizes by which a shard's storage runs.

use std::time::Duration;

use crate::types::ShardMemory;
use crate::types::limits::MAX_OPEN_SEGMENTS;

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The tail cache's budget.
    pub cache_bytes: usize,
    pub chunk_bytes: usize,
    /// How long written chunks stay cached when nothing needs their room.
    pub cache_lifetime: Duration,
    /// From this size on a batch skips the journal. At least a block, and under half a frame.
    pub direct_batch_bytes: usize,
    /// How much a partition gathers before it writes to its segment without being asked.
    pub run_bytes: u64,
    /// The most that one write to the journal holds.
    pub frame_bytes: usize,
    pub journal_file_bytes: u64,
    /// The most files in a journal; at least three. A checkpoint starts when three quarters are full.
    pub journal_files: usize,
    /// The longest that appended data waits for a checkpoint.
    pub checkpoint_interval: Duration,
    /// The room on a disk that each shard keeps from producers.
    pub headroom_bytes: u64,
    /// The most pairs of producer and partition that are remembered.
    pub producers: usize,
    /// For the keys of the log that is being compacted.
    pub key_map_bytes: usize,
    /// The most segments that are kept open for fetches.
    pub open_segments: usize,
}

impl Tuning {
    /// `memory_bytes` is one shard's budget, which has a journal in each log directory.
    pub fn for_shard(memory_bytes: usize, directories: usize) -> Self {
        let memory = ShardMemory(memory_bytes);
        let cache_bytes = memory.cache_bytes();
        // Replay loads a journal into the cache, so it has to fit; and to be quick to read.
        let journal_bytes = (cache_bytes / 4 * 3).min(768 << 20) as u64 / directories as u64;
        let journal_file_bytes = (journal_bytes / 16).next_power_of_two().clamp(4 << 20, 32 << 20);
        Self {
            cache_bytes,
            // Each partition in use has one that is partly empty.
            chunk_bytes: if cache_bytes < 512 << 20 { 16 << 10 } else { 32 << 10 },
            cache_lifetime: Duration::from_secs(60),
            direct_batch_bytes: 128 << 10,
            run_bytes: 1 << 20,
            frame_bytes: (journal_file_bytes as usize / 8).min(2 << 20),
            journal_file_bytes,
            journal_files: (journal_bytes / journal_file_bytes).max(4) as usize,
            checkpoint_interval: Duration::from_secs(30),
            // Followers may use half, and a start needs two journal files beside the last run's.
            headroom_bytes: 6 * journal_file_bytes,
            producers: memory.producers(),
            key_map_bytes: memory.key_map_bytes(),
            open_segments: MAX_OPEN_SEGMENTS,
        }
    }
}

//! Partitions on disk.
//!
//! A [`Store`] holds one shard's partitions in one log directory. Their bytes take two paths:
//!
//! - A small batch goes into the store's journal, with whatever else arrived during the last write,
//!   and is written to its segment later, as part of a long run.
//! - A large batch goes straight to its segment. Once that is flushed, the journal gets its header.
//!
//! So the journal and the last checkpoint alone say where a log ends. Whatever a segment holds past
//! that end was never acknowledged, and whatever it lacks before it is damage.
//!
//! Files that still grow hold whole blocks only. The last partial block stays in memory, and in the
//! journal or the checkpoint, until it is full or its segment is closed. No block that holds
//! acknowledged bytes is therefore rewritten in place, and the kernel's read-ahead, which stops at
//! the end of a file, never caches a block that will change.

pub mod audit;
mod cache;
mod checkpoint;
mod checkpointing;
pub mod compaction;
mod damaged_copy;
mod direct;
pub mod directory;
mod envelope;
mod error;
mod folder;
mod headroom;
mod identity;
mod journal;
mod log;
mod placements;
pub mod recovery;
mod scrub_progress;
mod store;
mod tuning;

pub use self::cache::Cache;
pub use self::damaged_copy::DamagedCopy;
pub use self::error::StorageError;
pub use self::headroom::Room;
#[cfg(test)]
pub use self::journal::inspect_frame;
#[cfg(test)]
pub use self::log::open_test_log;
pub use self::log::{AbortedTransaction, Verdict};
pub use self::log::{Appended, EndedBy, FileRange, Log, Piece, ProducerSummary, Records, Watcher};
pub use self::log::{Cleaning, ClosedSegment, LogInTransit, Replacement, Setback, Transfer};
pub use self::log::{StretchBounds, StretchRequest};
pub use self::placements::{Home, Placements};
pub use self::scrub_progress::ScrubProgress;
pub use self::store::{Store, WRITERS};
pub use self::tuning::Tuning;

use crate::runtime::BLOCK_BYTES;

/// The part of a file of this size that fills its blocks.
fn whole_blocks(size: u64) -> u64 {
    size - size % BLOCK_BYTES as u64
}

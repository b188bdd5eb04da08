//! The records that clients and followers move.

use borsh::{BorshDeserialize, BorshSerialize};

/// Bytes are those of whole batches, as they are stored.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Traffic {
    pub produced_bytes: u64,
    pub produced_records: u64,
    pub consumed_bytes: u64,
    /// Sent to followers.
    pub replicated_bytes: u64,
    /// The part of the last two that was no longer in the tail cache.
    pub uncached_bytes: u64,
}

impl Traffic {
    pub fn add(&mut self, other: &Self) {
        self.produced_bytes += other.produced_bytes;
        self.produced_records += other.produced_records;
        self.consumed_bytes += other.consumed_bytes;
        self.replicated_bytes += other.replicated_bytes;
        self.uncached_bytes += other.uncached_bytes;
    }
}

//! How a shard divides its part of `hotspool.memory.bytes`. The shares add up to 32.

use super::limits::{FULL_SHARD_MEMORY_BYTES, MAX_EXPANDED_BATCH_BYTES};

/// A connection's buffer, its task, and a small request or parked fetch.
const CONNECTION_BYTES: usize = 10 << 10;
/// With its keys, and a record or a handshake that is unfinished.
const TLS_CONNECTION_BYTES: usize = 40 << 10;
/// A replica's state and metadata, and the partial blocks of its files on average.
const REPLICA_BYTES: usize = 8 << 10;
/// What a partition remembers of one producer.
const PRODUCER_BYTES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct ShardMemory(pub usize);

impl ShardMemory {
    fn shares(self, count: usize) -> usize {
        self.0 / 32 * count
    }

    /// For what refuses clients when it is full, and so must not shrink with a tiny budget.
    fn full_shares(self, count: usize) -> usize {
        Self(self.0.max(FULL_SHARD_MEMORY_BYTES)).shares(count)
    }

    pub fn cache_bytes(self) -> usize {
        self.shares(12)
    }

    /// One more share holds their copies in the journal's frames.
    pub fn request_bytes(self) -> usize {
        self.full_shares(2)
    }

    pub fn largest_request_bytes(self) -> usize {
        self.request_bytes()
    }

    /// For the one job that a shard has in hand: a batch that is expanded, or a reply that is built.
    pub fn working_bytes(self) -> usize {
        self.full_shares(3)
    }

    pub fn largest_expansion_bytes(self) -> usize {
        self.working_bytes().min(MAX_EXPANDED_BATCH_BYTES)
    }

    pub fn key_map_bytes(self) -> usize {
        self.shares(2)
    }

    pub fn connections(self, use_tls: bool) -> usize {
        self.full_shares(5) / if use_tls { TLS_CONNECTION_BYTES } else { CONNECTION_BYTES }
    }

    /// The records in replies that have yet to be read. They are chunks of the cache.
    pub fn unread_record_bytes(self) -> usize {
        self.full_shares(12)
    }

    /// Other than records.
    pub fn reply_bytes(self) -> usize {
        self.full_shares(1)
    }

    pub fn session_bytes(self) -> usize {
        self.full_shares(1)
    }

    /// The part of those that fetches leave to share sessions.
    pub fn share_session_bytes(self) -> usize {
        self.session_bytes() / 4
    }

    /// Pairs of producer and partition.
    pub fn producers(self) -> usize {
        self.full_shares(1) / PRODUCER_BYTES
    }

    pub fn coordinator_bytes(self) -> usize {
        self.full_shares(2)
    }

    pub fn replicas(self) -> usize {
        self.full_shares(2) / REPLICA_BYTES
    }
}

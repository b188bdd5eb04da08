//! How many shards there are, and how each divides its memory.

use anyhow::{Result, ensure};

use crate::config::BrokerConfig;
use crate::runtime;
use crate::storage::WRITERS;
use crate::types::ShardMemory;
use crate::types::limits::{FULL_SHARD_MEMORY_BYTES, MAX_OPEN_SEGMENTS, MIN_SHARD_MEMORY_BYTES};

#[derive(Clone, Copy)]
pub struct Budget {
    pub shards: usize,
    pub shard: ShardMemory,
}

impl Budget {
    pub fn of(config: &BrokerConfig) -> Result<Self> {
        if !config.quorum.is_broker {
            return Ok(Self { shards: 1, shard: ShardMemory(MIN_SHARD_MEMORY_BYTES) });
        }
        // The rest is left to sockets and to the page cache, through which older data is sent.
        let total_bytes =
            config.memory_bytes.unwrap_or_else(|| runtime::memory_limit_bytes() / 3 * 2) as usize;
        let by_default = || runtime::core_count().min(total_bytes / FULL_SHARD_MEMORY_BYTES).max(1);
        let shards = config.shards.unwrap_or_else(by_default);
        ensure!(
            shards <= total_bytes / MIN_SHARD_MEMORY_BYTES,
            "{shards} shards need {} MiB of memory, and the budget is {} MiB. Raise \
             hotspool.memory.bytes or lower hotspool.shards",
            (shards * MIN_SHARD_MEMORY_BYTES) >> 20,
            total_bytes >> 20
        );
        let budget = Self { shards, shard: ShardMemory(total_bytes / shards) };
        tracing::info!(
            "starting with hotspool.shards={shards} and hotspool.memory.bytes={total_bytes}, which is \
             room for {} connections, {} replicas and requests of {} bytes",
            budget.connections(config),
            budget.replicas(),
            budget.max_request_bytes(config),
        );
        Ok(budget)
    }

    /// Descriptors are kept for files, without which nothing can be stored.
    pub fn connections(self, config: &BrokerConfig) -> usize {
        let use_tls = config.listeners.iter().any(|listener| listener.protocol.uses_tls());
        let limit = runtime::open_file_limit();
        let files_of_shard = config.log_dirs.len() * WRITERS + self.open_segments();
        let for_files = (self.shards * files_of_shard).clamp(limit / 4, limit / 2);
        (self.shards * self.shard.connections(use_tls)).min(limit - for_files)
    }

    /// How many segments each shard may keep open for fetches.
    pub fn open_segments(self) -> usize {
        MAX_OPEN_SEGMENTS.min(runtime::open_file_limit() / 16 / self.shards)
    }

    pub fn replicas(self) -> usize {
        self.shards * self.shard.replicas()
    }

    pub fn max_request_bytes(self, config: &BrokerConfig) -> usize {
        config.socket_request_max_bytes.min(self.shard.largest_request_bytes())
    }
}

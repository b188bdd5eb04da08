//! How many shards there are, and how each divides its memory.

use anyhow::{Result, ensure};

use crate::config::BrokerConfig;
use crate::runtime;
use crate::storage::Tuning;
use crate::types::limits::MIN_SHARD_MEMORY_BYTES;

#[derive(Clone, Copy)]
pub struct Budget {
    pub shards: usize,
    shard_bytes: usize,
}

impl Budget {
    pub fn of(config: &BrokerConfig) -> Result<Self> {
        if !config.quorum.is_broker {
            return Ok(Self { shards: 1, shard_bytes: MIN_SHARD_MEMORY_BYTES as usize });
        }
        // The other half is left to the page cache, through which older data is sent.
        let total_bytes = config.memory_bytes.unwrap_or_else(|| runtime::memory_limit_bytes() / 2);
        let affordable = (total_bytes / MIN_SHARD_MEMORY_BYTES) as usize;
        let shards = config.shards.unwrap_or_else(|| runtime::core_count().min(affordable).max(1));
        ensure!(
            shards <= affordable,
            "{shards} shards need {} MiB of memory, and the budget is {} MiB. Raise \
             hotspool.memory.bytes or lower hotspool.shards",
            (shards as u64 * MIN_SHARD_MEMORY_BYTES) >> 20,
            total_bytes >> 20
        );
        tracing::info!(
            "starting with hotspool.shards={shards} and hotspool.memory.bytes={total_bytes}"
        );
        Ok(Self { shards, shard_bytes: total_bytes as usize / shards })
    }

    /// Storage takes half for its cache, an eighth for compaction and a sixteenth for producers.
    pub fn storage(self, directories: usize) -> Tuning {
        Tuning::for_shard(self.shard_bytes, directories)
    }

    /// A request's bytes are held twice while they wait for the journal.
    pub fn request_bytes(self) -> usize {
        self.shard_bytes / 8
    }

    /// Mostly chunks of the cache, which count there too.
    pub fn reply_bytes(self) -> usize {
        self.shard_bytes / 4
    }

    pub fn session_bytes(self) -> usize {
        self.shard_bytes / 16
    }
}

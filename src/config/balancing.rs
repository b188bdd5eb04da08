//! How replicas are spread over brokers, and over a broker's shards.

use std::time::Duration;

use super::layers::Layers;

/// These three are set only while the cluster runs, so the metadata alone says what they are.
pub const DRAINED_BROKERS: &str = "hotspool.drained.brokers";
pub const DECOMMISSIONED_BROKERS: &str = "hotspool.decommissioned.brokers";
pub const UNPINNED_TOPICS: &str = "hotspool.balancing.unpinned.topics";

#[derive(Clone, Debug)]
pub struct BalancingConfig {
    pub enabled: bool,
    /// What one broker copies for the balancer's moves.
    pub bytes_per_second: u64,
    /// To one broker, and from one leader.
    pub max_moves: usize,
    /// How long no broker must have come or gone.
    pub delay: Duration,
    /// `None` if partitions stay on their shards.
    pub shard_interval: Option<Duration>,
    pub busy_shard_bytes_per_second: u64,
}

impl BalancingConfig {
    pub(super) fn read(layers: &Layers) -> Self {
        let enabled = layers.get("hotspool.balancing.enable");
        let milliseconds = |name| Duration::from_millis(layers.get(name));
        Self {
            enabled,
            bytes_per_second: layers.get("hotspool.balancing.bytes.per.second"),
            max_moves: layers.get("hotspool.balancing.max.moves"),
            delay: milliseconds("hotspool.balancing.delay.ms"),
            shard_interval: Some(milliseconds("hotspool.balancing.shard.interval.ms"))
                .filter(|interval| enabled && !interval.is_zero()),
            busy_shard_bytes_per_second: layers
                .get("hotspool.balancing.shard.busy.bytes.per.second"),
        }
    }
}

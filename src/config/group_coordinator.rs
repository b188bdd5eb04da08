//! The settings of classic groups and of committed offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::layers::Layers;

#[derive(Clone, Debug)]
pub struct GroupsConfig {
    pub initial_rebalance_delay: Duration,
    pub session_timeouts_ms: RangeInclusive<i32>,
    pub max_size: usize,
    /// In UTF-16 units, as Kafka counts despite the setting's name.
    pub offset_metadata_max_length: i64,
    pub retention_ms: i64,
    pub retention_check_interval: Duration,
}

impl GroupsConfig {
    pub(super) fn new(layers: &Layers) -> Self {
        // A longer wait would overflow a clock, and 49 days mean "hardly ever" as well.
        let duration =
            |name| Duration::from_millis(layers.get::<i64>(name).clamp(0, u32::MAX.into()) as u64);
        Self {
            initial_rebalance_delay: duration("group.initial.rebalance.delay.ms"),
            session_timeouts_ms: layers.get("group.min.session.timeout.ms")
                ..=layers.get("group.max.session.timeout.ms"),
            max_size: layers.get("group.max.size"),
            offset_metadata_max_length: layers.get("offset.metadata.max.bytes"),
            retention_ms: layers.get::<i64>("offsets.retention.minutes") * 60_000,
            retention_check_interval: duration("offsets.retention.check.interval.ms"),
        }
    }
}

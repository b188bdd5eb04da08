//! How the coordinators' topics are created.

use super::layers::Layers;

#[derive(Clone, Debug)]
pub struct InternalTopicConfig {
    pub partitions: i32,
    /// -1 leaves it to the controller.
    pub replication_factor: i16,
    pub segment_bytes: i32,
    /// `None` unless it was set.
    pub min_in_sync: Option<i32>,
}

impl InternalTopicConfig {
    /// `prefix` is what the names of the topic's settings begin with.
    pub(super) fn read(layers: &Layers, prefix: &str) -> Self {
        let name = |suffix| format!("{prefix}.{suffix}");
        let if_set = |suffix| Some(name(suffix)).filter(|name| layers.file.contains_key(name));
        Self {
            partitions: layers.get(&name("num.partitions")),
            replication_factor: if_set("replication.factor").map_or(-1, |name| layers.get(&name)),
            segment_bytes: layers.get(&name("segment.bytes")),
            min_in_sync: if_set("min.isr").and_then(|name| layers.optional(&name)),
        }
    }
}

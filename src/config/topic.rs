//! The settings in force for one topic.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use super::layers::typed;
use super::table::TABLE;
use super::value::items;
use super::{BrokerConfig, Settings, Source};
use crate::types::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompressionType {
    /// Whatever the producer used.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// Partitions and their brokers.
    Listed(BTreeSet<(i32, NodeId)>),
}

impl ThrottledReplicas {
    fn parse(text: &str) -> Self {
        let pair = |item: &str| {
            let (partition, broker) = item.split_once(':')?;
            Some((partition.parse().ok()?, NodeId(broker.parse().ok()?)))
        };
        if text == "*" { Self::All } else { Self::Listed(items(text).filter_map(pair).collect()) }
    }

    pub fn contains(&self, partition: i32, broker: NodeId) -> bool {
        match self {
            Self::All => true,
            Self::Listed(replicas) => replicas.contains(&(partition, broker)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub segment_bytes: u64,
    /// On a compacted topic, at most `max.compaction.lag.ms`.
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u64,
    /// Whether `cleanup.policy` has `delete`, without which the next two do not apply.
    pub deletes: bool,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub file_delete_delay: Duration,
    pub index_interval_bytes: u64,
    pub max_message_bytes: usize,
    pub max_decompressed_message_bytes: usize,
    pub min_insync_replicas: i32,
    min_insync_replicas_is_set: bool,
    pub unclean_leader_election: bool,
    pub leader_throttled_replicas: ThrottledReplicas,
    pub follower_throttled_replicas: ThrottledReplicas,
    pub compacted: bool,
    pub delete_retention_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub compression: CompressionType,
    pub gzip_level: i32,
    pub zstd_level: i32,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub takes_dead_letters: bool,
}

struct Values<'a> {
    broker: &'a BrokerConfig,
    overrides: &'a Settings,
}

impl Values<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.broker.layers.topic_value(&TABLE.topic[name], self.overrides)
    }

    fn get<T: FromStr>(&self, name: &str) -> T {
        typed(name, self.text(name))
    }

    /// For a setting that has the same name on topics and on brokers.
    fn is_set(&self, name: &str) -> bool {
        let sets = |source| {
            source != Source::Default && self.broker.layers.written(source, name).is_some()
        };
        self.overrides.contains_key(name) || Source::OF_BROKER.into_iter().any(sets)
    }
}

/// What `min.insync.replicas`, set or not, asks of a partition with this many replicas.
pub fn min_in_sync(setting: Option<i32>, replicas: usize) -> usize {
    let by_default = if replicas >= 3 { 2 } else { 1 };
    setting.map_or(by_default, |minimum| (minimum as usize).min(replicas))
}

impl TopicConfig {
    /// The fewest in-sync replicas with which a partition of this many takes `acks=all`.
    pub fn min_in_sync(&self, replicas: usize) -> usize {
        min_in_sync(self.min_insync_replicas_is_set.then_some(self.min_insync_replicas), replicas)
    }

    /// The topic's own settings, over the broker's defaults.
    pub fn resolve(broker: &BrokerConfig, overrides: &Settings) -> Self {
        let values = Values { broker, overrides };
        let segment_bytes =
            values.text("internal.segment.bytes").or_else(|| values.text("segment.bytes"));
        let compacted =
            items(&values.get::<String>("cleanup.policy")).any(|item| item == "compact");
        let max_compaction_lag_ms = values.get("max.compaction.lag.ms");
        let longest_segment_ms = if compacted { max_compaction_lag_ms } else { i64::MAX };
        Self {
            segment_bytes: typed("segment.bytes", segment_bytes),
            segment_ms: longest_segment_ms.min(values.get("segment.ms")),
            segment_jitter_ms: values.get("segment.jitter.ms"),
            segment_index_bytes: values.get("segment.index.bytes"),
            deletes: items(&values.get::<String>("cleanup.policy")).any(|item| item == "delete"),
            retention_ms: Some(values.get("retention.ms")).filter(|&limit| limit >= 0),
            retention_bytes: values.get::<i64>("retention.bytes").try_into().ok(),
            file_delete_delay: Duration::from_millis(values.get("file.delete.delay.ms")),
            index_interval_bytes: values.get("index.interval.bytes"),
            max_message_bytes: values.get("max.message.bytes"),
            max_decompressed_message_bytes: values.get("max.decompressed.message.bytes"),
            min_insync_replicas: values.get("min.insync.replicas"),
            min_insync_replicas_is_set: values.is_set("min.insync.replicas"),
            unclean_leader_election: values.get("unclean.leader.election.enable"),
            leader_throttled_replicas: ThrottledReplicas::parse(
                &values.get::<String>("leader.replication.throttled.replicas"),
            ),
            follower_throttled_replicas: ThrottledReplicas::parse(
                &values.get::<String>("follower.replication.throttled.replicas"),
            ),
            compacted,
            delete_retention_ms: values.get("delete.retention.ms"),
            min_cleanable_dirty_ratio: values.get("min.cleanable.dirty.ratio"),
            min_compaction_lag_ms: values.get("min.compaction.lag.ms"),
            max_compaction_lag_ms,
            compression: match values.text("compression.type").as_deref() {
                Some("uncompressed") => CompressionType::Uncompressed,
                Some("gzip") => CompressionType::Gzip,
                Some("snappy") => CompressionType::Snappy,
                Some("lz4") => CompressionType::Lz4,
                Some("zstd") => CompressionType::Zstd,
                _ => CompressionType::Producer,
            },
            gzip_level: values.get("compression.gzip.level"),
            zstd_level: values.get("compression.zstd.level"),
            timestamp_type: match values.text("message.timestamp.type").as_deref() {
                Some("LogAppendTime") => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: values.get("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: values.get("message.timestamp.after.max.ms"),
            takes_dead_letters: values.get("errors.deadletterqueue.group.enable"),
        }
    }
}

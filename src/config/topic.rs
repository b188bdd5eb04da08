//! The settings in force for one topic.

use std::str::FromStr;

use super::layers::typed;
use super::table::TABLE;
use super::value::items;
use super::{BrokerConfig, Settings};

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
pub struct TopicConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u64,
    pub index_interval_bytes: u64,
    pub max_message_bytes: usize,
    pub max_decompressed_message_bytes: usize,
    pub compacted: bool,
    pub compression: CompressionType,
    pub gzip_level: i32,
    pub zstd_level: i32,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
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
}

impl TopicConfig {
    /// The topic's own settings, over the broker's defaults.
    pub fn resolve(broker: &BrokerConfig, overrides: &Settings) -> Self {
        let values = Values { broker, overrides };
        let segment_bytes =
            values.text("internal.segment.bytes").or_else(|| values.text("segment.bytes"));
        Self {
            segment_bytes: typed("segment.bytes", segment_bytes),
            segment_ms: values.get("segment.ms"),
            segment_jitter_ms: values.get("segment.jitter.ms"),
            segment_index_bytes: values.get("segment.index.bytes"),
            index_interval_bytes: values.get("index.interval.bytes"),
            max_message_bytes: values.get("max.message.bytes"),
            max_decompressed_message_bytes: values.get("max.decompressed.message.bytes"),
            compacted: items(&values.get::<String>("cleanup.policy")).any(|item| item == "compact"),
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
        }
    }
}

//! What a seed decides before its run begins, and the dice for all that comes later.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::cluster::Shape;
use crate::config::BrokerConfig;
use crate::runtime::{BLOCK_BYTES, random_u64};
use crate::storage::Tuning;

pub const PORT: u16 = 9092;

pub fn between(range: RangeInclusive<usize>) -> usize {
    range.start() + random_u64() as usize % (range.end() - range.start() + 1)
}

pub fn one_in(count: usize) -> bool {
    between(1..=count) == 1
}

pub fn pick<T: Clone>(choices: &[T]) -> T {
    choices[between(0..=choices.len() - 1)].clone()
}

pub fn up_to_ms(most: usize) -> Duration {
    Duration::from_micros(between(0..=most * 1000) as u64)
}

/// What the test decides.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub fsync: bool,
    pub power_cuts: bool,
}

#[derive(Debug)]
pub struct Plan {
    pub rules: Rules,
    pub rounds: usize,
    pub log_dirs: &'static [&'static str],
    /// So small that a few dozen batches recycle the journal and overflow the cache.
    pub tuning: Tuning,
    /// Many tiny batches into one long segment, so that its indexes outgrow a block.
    pub chatty: bool,
    pub large_batch_one_in: usize,
    /// So short that the shards' loads differ by chance, and partitions keep changing shards.
    pub shard_interval_ms: usize,
    pub cluster: Option<Shape>,
}

impl Plan {
    pub fn draw(rules: Rules) -> Self {
        let blocks = |range| between(range) * BLOCK_BYTES;
        let frame_bytes = blocks(5..=8);
        let chatty = one_in(16);
        Self {
            rules,
            rounds: between(2..=8),
            log_dirs: pick(&[&["/data/a"][..], &["/data/a", "/data/b"]]),
            tuning: Tuning {
                cache_bytes: blocks(12..=64),
                chunk_bytes: blocks(1..=4),
                cache_lifetime: pick(&[Duration::from_millis(500), Duration::from_secs(60)]),
                direct_batch_bytes: between(BLOCK_BYTES..=2 * BLOCK_BYTES),
                run_bytes: blocks(1..=16) as u64,
                frame_bytes,
                journal_file_bytes: (frame_bytes + blocks(1..=16)) as u64,
                journal_files: between(3..=6),
                checkpoint_interval: pick(&[Duration::from_secs(1), Duration::from_secs(30)]),
                headroom_bytes: pick(&[0, 0, 64 << 10]),
                open_segments: pick(&[0, 1, 1024]),
                ..Tuning::for_shard(64 << 20, 1)
            },
            chatty,
            large_batch_one_in: if chatty { 200 } else { pick(&[2, 8, 30]) },
            shard_interval_ms: pick(&[0, 0, 8, 15]),
            cluster: None,
        }
    }

    pub fn shape(&self) -> &Shape {
        self.cluster.as_ref().expect("it is a cluster")
    }

    pub fn config(&self, shards: usize, more: Vec<(&str, String)>) -> BrokerConfig {
        let settings = [
            ("node.id", 0.to_string()),
            ("listeners", format!("PLAINTEXT://:{PORT}")),
            ("log.dirs", self.log_dirs.join(",")),
            ("hotspool.http.listener", "off".into()),
            ("hotspool.shards", shards.to_string()),
            ("hotspool.fsync", self.rules.fsync.to_string()),
            ("hotspool.balancing.shard.interval.ms", self.shard_interval_ms.to_string()),
            ("hotspool.balancing.shard.busy.bytes.per.second", 0.to_string()),
        ];
        let settings: BTreeMap<_, _> = settings
            .into_iter()
            .chain(more)
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        BrokerConfig::from_settings(settings).expect("the settings are valid").0
    }

    pub fn topic_settings(&self) -> Vec<(&'static str, &'static str)> {
        if self.chatty {
            return vec![("index.interval.bytes", "0")];
        }
        vec![
            ("internal.segment.bytes", pick(&["50000", "65536", "200000"])),
            ("segment.ms", pick(&["40", "1000", "604800000"])),
            ("segment.index.bytes", pick(&["96", "10485760", "10485760"])),
            ("index.interval.bytes", pick(&["0", "500", "4096"])),
        ]
    }
}

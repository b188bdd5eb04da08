//! What a shard says of itself when it is asked. Brokers send each other these, so a change here
//! needs new tags in `survey::inquiry`.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Histogram, Requests, Traffic};
use crate::types::limits::MAX_SHOWN_NAME_BYTES;
use crate::types::{Offset, PartitionId, TopicId};

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct ShardReading {
    /// By the wall clock, when the counters were read.
    pub taken_ms: i64,
    pub load: Load,
    pub requests: Requests,
    /// Of all topics, deleted ones too.
    pub traffic: Traffic,
    pub topics: Vec<(TopicId, Traffic)>,
    pub cache_used_bytes: u64,
    pub cache_capacity_bytes: u64,
    /// In the order of `log.dirs`.
    pub disks: Vec<DiskReading>,
    pub replicas: Vec<ReplicaReading>,
    pub groups: Vec<GroupReading>,
    /// Whether there were too many groups and offsets to read them all.
    pub lacks_groups: bool,
    pub transactions: TransactionsReading,
}

#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Load {
    pub cpu_micros: u64,
    pub stalls: u64,
    pub stalled_micros: u64,
}

/// One shard's part of a log directory.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct DiskReading {
    pub path: String,
    pub has_failed: bool,
    pub is_full: bool,
    /// The total and the available bytes of its file system. Only the first shard looks.
    pub space: Option<(u64, u64)>,
    pub log_bytes: u64,
    pub journal_writes: Histogram,
    /// For how long the journal's write in flight has been so.
    pub pending_write_micros: u64,
}

impl DiskReading {
    /// Each directory as a whole.
    pub fn of_broker<'a>(shards: impl IntoIterator<Item = &'a ShardReading>) -> Vec<Self> {
        let mut disks = Vec::<Self>::new();
        for (place, part) in shards.into_iter().flat_map(|shard| shard.disks.iter().enumerate()) {
            let Some(disk) = disks.get_mut(place) else {
                disks.push(part.clone());
                continue;
            };
            disk.has_failed |= part.has_failed;
            disk.is_full |= part.is_full;
            disk.log_bytes += part.log_bytes;
            disk.journal_writes.add(&part.journal_writes);
            disk.pending_write_micros = disk.pending_write_micros.max(part.pending_write_micros);
        }
        disks
    }
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct ReplicaReading {
    pub id: PartitionId,
    pub leads: bool,
    pub is_offline: bool,
    /// These two are false on a follower, so that each partition counts once.
    pub is_under_replicated: bool,
    pub is_under_minimum: bool,
    pub start_offset: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
    pub size_bytes: u64,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct GroupReading {
    pub id: String,
    pub kind: String,
    pub state: String,
    pub member_count: u64,
    /// Some of them, if they were asked for.
    pub members: Vec<MemberReading>,
    /// Those of one topic are neighbours.
    pub offsets: Vec<OffsetReading>,
    /// A share group's whole id, by which its offsets are looked up.
    #[borsh(skip)]
    pub share_id: Option<Arc<str>>,
}

impl GroupReading {
    /// No part is empty.
    pub fn offsets_by_topic(&self) -> impl Iterator<Item = &[OffsetReading]> {
        self.offsets.chunk_by(|one, other| one.partition.topic == other.partition.topic)
    }
}

#[derive(Clone, BorshSerialize, BorshDeserialize, serde::Serialize)]
pub struct MemberReading {
    pub id: String,
    pub client: String,
    pub host: String,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct OffsetReading {
    pub partition: PartitionId,
    /// A share group's start offset, which is `NONE` if its coordinator did not say.
    pub committed: Offset,
    /// The records after it that a share group is done with.
    #[borsh(skip)]
    pub done_records: u64,
    /// `None` if the partition's leader did not say.
    pub standing: Option<Standing>,
}

/// How far an offset is behind in its partition.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Standing {
    /// Up to the high watermark.
    pub records: u64,
    /// Those of them that have been deleted.
    pub lost_records: u64,
    /// Of the first batch that is still to be read.
    pub age_ms: u64,
    /// The share of `retention.ms` or `retention.bytes` that this batch has used up, in thousandths.
    pub retention_permille: u64,
}

impl Standing {
    /// Becomes the standing of both partitions together.
    fn add(&mut self, other: &Self) {
        self.records = self.records.saturating_add(other.records);
        self.lost_records = self.lost_records.saturating_add(other.lost_records);
        self.age_ms = self.age_ms.max(other.age_ms);
        self.retention_permille = self.retention_permille.max(other.retention_permille);
    }

    /// Of all that are known, together. `None` if there are none.
    pub fn of<'a>(offsets: impl IntoIterator<Item = &'a OffsetReading>) -> Option<Self> {
        offsets.into_iter().filter_map(|offset| offset.standing).reduce(|mut sum, standing| {
            sum.add(&standing);
            sum
        })
    }

    pub fn age_seconds(&self) -> f64 {
        self.age_ms as f64 / 1e3
    }

    pub fn retention_ratio(&self) -> f64 {
        self.retention_permille as f64 / 1e3
    }
}

/// Those that have begun and are not complete.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct TransactionsReading {
    pub open: u64,
    pub oldest_age_ms: u64,
}

/// A name that a client chose, of bounded length. A hash keeps long ones apart.
pub fn shortened(name: &str) -> String {
    if name.len() <= MAX_SHOWN_NAME_BYTES {
        return name.to_owned();
    }
    let ending = format!("...{:08x}", twox_hash::XxHash32::oneshot(0, name.as_bytes()));
    format!("{}{ending}", &name[..name.floor_char_boundary(MAX_SHOWN_NAME_BYTES - ending.len())])
}

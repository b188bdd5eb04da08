//! Which of a group's partitions have a state at the share coordinator.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::Id;
use crate::coordinator::share::Origin;
use crate::metadata::Topic;
use crate::types::{PartitionId, TopicId};

/// About what a topic's entry takes with its two sets, and what a partition adds to that.
const TOPIC_BYTES: usize = 384;
pub const PARTITION_BYTES: usize = 16;

/// Kafka's ShareGroupStatePartitionMetadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub topics: BTreeMap<TopicId, Entry>,
    /// How many there have been. With the group's epoch it makes the least epoch of new states.
    pub resets: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub name: Id,
    /// No partition is in both sets.
    pub initialized: BTreeSet<i32>,
    pub initializing: BTreeSet<i32>,
    /// All of the topic's states are to go, before any is made anew.
    pub is_deleting: bool,
    /// How many partitions the topic had when the group began on it.
    pub original_count: i32,
}

impl Entry {
    pub fn knows(&self, index: i32) -> bool {
        self.initialized.contains(&index) || self.initializing.contains(&index)
    }

    pub fn known_count(&self) -> i32 {
        (self.initialized.len() + self.initializing.len()) as i32
    }

    pub fn begin_deletion(&mut self) {
        *self = Self { name: self.name.clone(), is_deleting: true, ..Self::default() };
    }

    pub fn is_blank(&self) -> bool {
        !self.is_deleting && self.known_count() == 0
    }
}

impl Ledger {
    pub fn is_initialized(&self, PartitionId { topic, index }: PartitionId) -> bool {
        self.topics.get(&topic).is_some_and(|entry| entry.initialized.contains(&index))
    }

    /// All that an added partition holds was written after the group began.
    pub fn origin(&self, PartitionId { topic, index }: PartitionId) -> Origin {
        let is_added = self.topics.get(&topic).is_some_and(|entry| index >= entry.original_count);
        if is_added { Origin::FirstRecord } else { Origin::Unchosen }
    }

    pub fn has_chores(&self) -> bool {
        self.topics.values().any(|entry| entry.is_deleting || !entry.initializing.is_empty())
    }

    pub fn partitions(
        &self,
        set: fn(&Entry) -> &BTreeSet<i32>,
    ) -> impl Iterator<Item = PartitionId> {
        self.topics.iter().flat_map(move |(&topic, entry)| {
            set(entry).iter().map(move |&index| PartitionId { topic, index })
        })
    }

    pub fn begin_initialization(&mut self, topic: &Topic, index: i32) {
        let blank = || Entry { name: topic.name.clone(), ..Entry::default() };
        let entry = self.topics.entry(topic.id).or_insert_with(blank);
        if entry.known_count() == 0 {
            entry.original_count = topic.partitions.len() as i32;
        }
        entry.initialized.remove(&index);
        entry.initializing.insert(index);
    }

    /// A state that was made before its topic's deletion is about to go.
    pub fn end_initialization(&mut self, PartitionId { topic, index }: PartitionId) {
        if let Some(entry) = self.topics.get_mut(&topic).filter(|entry| !entry.is_deleting)
            && entry.initializing.remove(&index)
        {
            entry.initialized.insert(index);
        }
    }

    pub fn weight_bytes(&self) -> usize {
        let bytes = |it: &Entry| it.name.len() + it.known_count() as usize * PARTITION_BYTES;
        self.topics.values().map(|entry| TOPIC_BYTES + bytes(entry)).sum()
    }
}

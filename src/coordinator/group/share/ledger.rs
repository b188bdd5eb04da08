//! Which of a group's partitions have a state at the share coordinator.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::Id;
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
}

impl Entry {
    pub fn knows(&self, index: i32) -> bool {
        self.initialized.contains(&index) || self.initializing.contains(&index)
    }

    pub fn begin_deletion(&mut self) {
        *self = Self { name: self.name.clone(), is_deleting: true, ..Self::default() };
    }

    pub fn is_blank(&self) -> bool {
        !self.is_deleting && self.initialized.is_empty() && self.initializing.is_empty()
    }
}

impl Ledger {
    pub fn is_initialized(&self, PartitionId { topic, index }: PartitionId) -> bool {
        self.topics.get(&topic).is_some_and(|entry| entry.initialized.contains(&index))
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
        let partitions = |entry: &Entry| entry.initialized.len() + entry.initializing.len();
        let entries = self.topics.values();
        entries.map(|it| TOPIC_BYTES + it.name.len() + partitions(it) * PARTITION_BYTES).sum()
    }
}

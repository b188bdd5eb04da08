//! Committed offsets, and those that wait for their transaction's marker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Id;
use crate::coordinator::Origin;
use crate::types::{Offset, ProducerId, TopicId};

/// About what an offset takes in memory, and what a group's or a topic's table takes when empty.
const OFFSET_BYTES: usize = 200;
const TABLE_BYTES: usize = 1200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OffsetKey {
    pub group: Id,
    pub topic: Arc<str>,
    pub partition: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    /// An offset says nothing about a later topic of the same name.
    pub topic_id: TopicId,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Box<str>,
    pub commit_ms: i64,
    /// Old clients may choose it.
    pub expiry_ms: Option<i64>,
}

/// What one group has for one partition. Each entry comes with the offset of its record.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Slot {
    committed: Option<(CommittedOffset, Offset)>,
    pending: BTreeMap<ProducerId, (CommittedOffset, Offset)>,
}

pub type TopicSlots = BTreeMap<Arc<str>, BTreeMap<i32, Slot>>;

/// No table in it is ever empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    groups: BTreeMap<Id, TopicSlots>,
    transactions: BTreeMap<ProducerId, BTreeSet<OffsetKey>>,
    bytes: usize,
}

impl CommittedOffset {
    /// The group's id counts because each tombstone repeats it, and one turn may write them all.
    fn bytes(&self, group_id: &str) -> usize {
        OFFSET_BYTES + group_id.len() + self.metadata.len()
    }
}

impl Slot {
    pub fn committed(&self) -> Option<&CommittedOffset> {
        self.committed.as_ref().map(|(committed, _)| committed)
    }

    pub fn pending(&self) -> impl Iterator<Item = &CommittedOffset> {
        self.pending.values().map(|(pending, _)| pending)
    }
}

impl Offsets {
    pub fn group_ids(&self) -> impl Iterator<Item = &Id> {
        self.groups.keys()
    }

    pub fn of_group(&self, id: &str) -> Option<(&Id, &TopicSlots)> {
        self.groups.get_key_value(id)
    }

    /// With its topic and partition, each slot of the group.
    pub fn slots(&self, id: &str) -> impl Iterator<Item = (&Arc<str>, i32, &Slot)> {
        let topics = self.groups.get(id).into_iter().flatten();
        topics.flat_map(|(topic, slots)| slots.iter().map(move |(&at, slot)| (topic, at, slot)))
    }

    pub fn slot(&self, id: &str, topic: &str, partition: i32) -> Option<&Slot> {
        self.groups.get(id)?.get(topic)?.get(&partition)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn put(&mut self, key: OffsetKey, offset: CommittedOffset, origin: Origin) {
        if let Some(producer) = origin.transaction {
            self.transactions.entry(producer).or_default().insert(key.clone());
        }
        let bytes = &mut self.bytes;
        *bytes += offset.bytes(&key.group);
        let slots = table(table(&mut self.groups, key.group.clone(), bytes), key.topic, bytes);
        let slot = slots.entry(key.partition).or_default();
        let replaced = match origin.transaction {
            Some(producer) => slot.pending.insert(producer, (offset, origin.offset)),
            None => slot.committed.replace((offset, origin.offset)),
        };
        *bytes -= replaced.map_or(0, |(replaced, _)| replaced.bytes(&key.group));
    }

    /// Pending offsets go too, as their records will when the log is compacted.
    pub fn remove(&mut self, key: &OffsetKey) {
        let Some(slot) = self.take(key) else { return };
        self.bytes -=
            slot.pending().chain(slot.committed()).map(|it| it.bytes(&key.group)).sum::<usize>();
        for producer in slot.pending.keys() {
            let keys = self.transactions.get_mut(producer).expect("a pending offset is listed");
            keys.remove(key);
            if keys.is_empty() {
                self.transactions.remove(producer);
            }
        }
    }

    /// Of two offsets, that of the later record wins, however late the other's marker comes:
    /// compaction keeps only that record.
    pub fn end_transaction(&mut self, producer: ProducerId, commit: bool) {
        for key in self.transactions.remove(&producer).unwrap_or_default() {
            let slots = self.groups.get_mut(&key.group).and_then(|it| it.get_mut(&key.topic));
            let slot = slots.and_then(|it| it.get_mut(&key.partition)).expect("it was listed");
            let pending = slot.pending.remove(&producer).expect("it was listed");
            if slot.pending.is_empty() {
                // An emptied map keeps its node.
                slot.pending = BTreeMap::new();
            }
            let wins = commit && slot.committed.as_ref().is_none_or(|(_, at)| *at < pending.1);
            let loser = if wins { slot.committed.replace(pending) } else { Some(pending) };
            self.bytes -= loser.map_or(0, |(loser, _)| loser.bytes(&key.group));
            if slot.committed.is_none() && slot.pending.is_empty() {
                self.take(&key);
            }
        }
    }

    fn take(&mut self, key: &OffsetKey) -> Option<Slot> {
        let topics = self.groups.get_mut(&key.group)?;
        let slots = topics.get_mut(&key.topic)?;
        let slot = slots.remove(&key.partition)?;
        if slots.is_empty() {
            topics.remove(&key.topic);
            self.bytes -= TABLE_BYTES + key.topic.len();
        }
        if topics.is_empty() {
            self.groups.remove(&key.group);
            self.bytes -= TABLE_BYTES + key.group.len();
        }
        Some(slot)
    }
}

fn table<'a, T: Default>(
    tables: &'a mut BTreeMap<Arc<str>, T>,
    name: Arc<str>,
    bytes: &mut usize,
) -> &'a mut T {
    tables.entry(name).or_insert_with_key(|name| {
        *bytes += TABLE_BYTES + name.len();
        T::default()
    })
}

//! The share-partitions of one partition of `__share_group_state`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::batches::combine;
use super::record::{Progress, ShareRecord, Snapshot};
use super::{SharePartitionKey, StateBatch};
use crate::coordinator::{InternalTopic, Machine, Origin};
use crate::metadata::Image;

pub(super) type Turn<'a> = crate::coordinator::Turn<'a, ShareStates>;

/// How many share-partitions one turn of a sweep looks at.
const SWEPT_AT_ONCE: usize = 128;

/// When a sweep's records cannot be written, it goes on after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ShareStates {
    pub(super) entries: BTreeMap<SharePartitionKey, Entry>,
    memory_bytes: usize,
    sweep: Option<Sweep>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub snapshot: Snapshot,
    pub update: Option<Progress>,
}

/// A pass that removes the share-partitions of deleted topics.
struct Sweep {
    due: Duration,
    from: Bound<SharePartitionKey>,
}

impl Entry {
    pub fn latest(&self) -> &Progress {
        self.update.as_ref().unwrap_or(&self.snapshot.progress)
    }

    pub fn updated_batches(&self) -> &[StateBatch] {
        self.update.as_ref().map_or(&[], |update| &update.batches)
    }

    pub fn batches(&self) -> Vec<StateBatch> {
        combine(&self.snapshot.progress.batches, self.updated_batches(), self.latest().start_offset)
    }

    fn memory_bytes(&self, key: &SharePartitionKey) -> usize {
        let batches = self.snapshot.progress.batches.len() + self.updated_batches().len();
        // A map's nodes are half empty at worst.
        2 * size_of::<(SharePartitionKey, Self)>()
            + key.text().len()
            + batches * size_of::<StateBatch>()
    }
}

impl ShareStates {
    /// Has no effect on a share-partition that has no state.
    pub(super) fn remove(
        &mut self,
        key: SharePartitionKey,
        turn: &mut Turn,
    ) -> Result<(), ResponseError> {
        if self.entries.contains_key(&key) {
            turn.write(ShareRecord::Update(key.clone(), None));
            turn.write(ShareRecord::Snapshot(key, None));
        }
        turn.replay(self)
    }

    fn begin_sweep(&mut self) {
        self.sweep = Some(Sweep { due: Duration::ZERO, from: Bound::Unbounded });
    }
}

impl Machine for ShareStates {
    type Record = ShareRecord;

    const TOPIC: InternalTopic = InternalTopic::ShareState;

    fn replay(&mut self, record: ShareRecord, _: Origin) {
        match record {
            ShareRecord::Snapshot(key, snapshot) => {
                let entry = snapshot.map(|snapshot| Entry { snapshot, update: None });
                self.memory_bytes += entry.as_ref().map_or(0, |it| it.memory_bytes(&key));
                let replaced = match entry {
                    Some(entry) => self.entries.insert(key.clone(), entry),
                    None => self.entries.remove(&key),
                };
                self.memory_bytes -= replaced.map_or(0, |it| it.memory_bytes(&key));
            }
            // If compaction has removed an update's snapshot, a later one follows.
            ShareRecord::Update(key, update) => {
                if let Some(entry) = self.entries.get_mut(&key) {
                    self.memory_bytes -= entry.memory_bytes(&key);
                    entry.update = update;
                    self.memory_bytes += entry.memory_bytes(&key);
                }
            }
        }
    }

    /// Topics may have been deleted while the partition had no leader.
    fn resume(&mut self, _: &mut Turn) {
        self.begin_sweep();
    }

    fn follow_metadata(&mut self, older: &Image, turn: &mut Turn) {
        if turn.image.lacks_a_topic_of(older) {
            self.begin_sweep();
        }
    }

    fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.sweep.as_ref().map(|sweep| sweep.due)
    }

    fn meet_deadline(&mut self, turn: &mut Turn) {
        let Some(Sweep { mut from, .. }) = self.sweep.take() else { return };
        for _ in 0..SWEPT_AT_ONCE {
            let next = self.entries.range((from.as_ref(), Bound::Unbounded)).next();
            let Some(key) = next.map(|(key, _)| key.clone()) else { return };
            let is_orphan = turn.image.topic_by_id(key.partition.topic).is_none();
            if is_orphan && self.remove(key.clone(), turn).is_err() {
                self.sweep = Some(Sweep { due: turn.now + RETRY_INTERVAL, from });
                return;
            }
            from = Bound::Excluded(key);
        }
        self.sweep = Some(Sweep { due: Duration::ZERO, from });
    }
}

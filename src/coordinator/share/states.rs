//! The share-partitions of one partition of `__share_group_state`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::batches::combine;
use super::record::{Progress, ShareRecord, Snapshot};
use super::warrant::Grave;
use super::{SharePartitionKey, StateBatch};
use crate::coordinator::{InternalTopic, Machine, Origin, Tenant};
use crate::metadata::Image;
use crate::types::limits::DELETED_SHARE_STATE_MS;

pub(super) type Turn<'a> = crate::coordinator::Turn<'a, ShareStates>;

/// How many share-partitions one turn of a sweep looks at.
const SWEPT_AT_ONCE: usize = 128;

/// When a sweep's records cannot be written, it goes on after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

const GRAVE_CHECK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ShareStates {
    pub(super) entries: BTreeMap<SharePartitionKey, Entry>,
    /// No key has both an entry and a grave.
    pub(super) graves: BTreeMap<SharePartitionKey, Grave>,
    next_grave_check: Duration,
    memory_bytes: usize,
    sweep: Option<Sweep>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub snapshot: Snapshot,
    pub update: Option<Progress>,
}

/// A pass that removes the share-partitions of deleted topics, and of groups whose log was deleted.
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

    /// `progress` has all the batches.
    pub fn next_snapshot(&self, progress: Progress, written_ms: i64) -> Snapshot {
        let snapshot_epoch = self.latest().snapshot_epoch.wrapping_add(1);
        Snapshot { written_ms, progress: Progress { snapshot_epoch, ..progress }, ..self.snapshot }
    }

    fn memory_bytes(&self, key: &SharePartitionKey) -> usize {
        let batches = self.snapshot.progress.batches.len() + self.updated_batches().len();
        bytes_in_map::<Self>(key) + batches * size_of::<StateBatch>()
    }
}

/// A map's nodes are half empty at worst.
fn bytes_in_map<Value>(key: &SharePartitionKey) -> usize {
    2 * size_of::<(SharePartitionKey, Value)>() + key.text().len()
}

impl ShareStates {
    pub(super) fn remove(
        &mut self,
        key: SharePartitionKey,
        grave: Option<Grave>,
        turn: &mut Turn,
    ) -> Result<(), ResponseError> {
        if self.entries.contains_key(&key) {
            turn.write(ShareRecord::Update(key.clone(), None));
        }
        turn.write(ShareRecord::Deletion(key, grave));
        turn.replay(self)
    }

    fn forget(&mut self, key: &SharePartitionKey) {
        self.memory_bytes -= self.entries.remove(key).map_or(0, |it| it.memory_bytes(key));
        self.memory_bytes -= self.graves.remove(key).map_or(0, |_| bytes_in_map::<Grave>(key));
    }

    fn forget_old_graves(&mut self, turn: &Turn) {
        let is_old =
            |grave: &Grave| grave.dug_ms().abs_diff(turn.wall_clock_ms) > DELETED_SHARE_STATE_MS;
        let old = self.graves.extract_if(.., |_, grave| is_old(grave));
        self.memory_bytes -= old.map(|(key, _)| bytes_in_map::<Grave>(&key)).sum::<usize>();
        self.next_grave_check = turn.now + GRAVE_CHECK_INTERVAL;
    }

    fn begin_sweep(&mut self) {
        self.sweep = Some(Sweep { due: Duration::ZERO, from: Bound::Unbounded });
    }
}

impl Machine for ShareStates {
    type Record = ShareRecord;

    const TOPIC: InternalTopic = InternalTopic::ShareState;
    const TENANT: Tenant = Tenant::ShareStates;

    fn replay(&mut self, record: ShareRecord, _: Origin) {
        match record {
            ShareRecord::Snapshot(key, snapshot) => {
                let entry = Entry { snapshot, update: None };
                self.memory_bytes += entry.memory_bytes(&key);
                match self.entries.get_mut(&key) {
                    Some(old) => {
                        self.memory_bytes -= std::mem::replace(old, entry).memory_bytes(&key)
                    }
                    None => {
                        self.forget(&key);
                        self.entries.insert(key, entry);
                    }
                }
            }
            ShareRecord::Deletion(key, grave) => {
                self.forget(&key);
                if let Some(grave) = grave {
                    self.memory_bytes += bytes_in_map::<Grave>(&key);
                    self.graves.insert(key, grave);
                }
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
    fn resume(&mut self, turn: &mut Turn) {
        self.forget_old_graves(turn);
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
        let graves = (!self.graves.is_empty()).then_some(self.next_grave_check);
        self.sweep.as_ref().map(|sweep| sweep.due).into_iter().chain(graves).min()
    }

    fn meet_deadline(&mut self, turn: &mut Turn) {
        if self.next_grave_check <= turn.now {
            self.forget_old_graves(turn);
        }
        let Some(Sweep { mut from, .. }) = self.sweep.take_if(|it| it.due <= turn.now) else {
            return;
        };
        for _ in 0..SWEPT_AT_ONCE {
            let next = self.entries.range((from.as_ref(), Bound::Unbounded)).next();
            let Some((key, entry)) = next.map(|(key, entry)| (key.clone(), entry)) else { return };
            let is_orphan = turn.image.topic_by_id(key.partition.topic).is_none()
                || entry.snapshot.warrant.is_orphaned(turn.image);
            if is_orphan && self.remove(key.clone(), None, turn).is_err() {
                self.sweep = Some(Sweep { due: turn.now + RETRY_INTERVAL, from });
                return;
            }
            from = Bound::Excluded(key);
        }
        self.sweep = Some(Sweep { due: Duration::ZERO, from });
    }
}

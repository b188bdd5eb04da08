//! The partitions of one share session, and which of them are worth a visit.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use slab::Slab;

use super::group_config::GroupConfig;
use super::line::Member;
use super::tour::Fetched;
use crate::runtime;
use crate::shard::Shard;
use crate::types::PartitionId;

/// A token that wakes a session's fetch, and makes nothing due.
pub(super) const NO_SLOT: u32 = u32::MAX;

/// Any connection may use it, though only a client that has lost one has reason to.
pub struct Session {
    pub member: Arc<Member>,
    pub(super) member_id: Arc<str>,
    state: Mutex<State>,
}

pub struct State {
    next_epoch: i32,
    config: GroupConfig,
    /// That of the ACLs under which its partitions were last visited.
    acl_generation: u64,
    slots: Slab<Slot>,
    places: BTreeMap<PartitionId, u32>,
    /// The slots that are in no line, by their turn.
    due: BTreeMap<u64, u32>,
    /// Those that failed, and are left alone until the next request.
    failed: Vec<u32>,
    next_turn: u64,
    /// How many slots count against the broker's limit.
    pub(super) counted: usize,
}

struct Slot {
    partition: PartitionId,
    turn: u64,
    /// Counts the times that it was made due, since that may happen during a visit.
    calls: u32,
    told: Told,
}

/// What the client has last heard of a partition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Success,
    Failure,
}

#[derive(Clone, Copy)]
pub struct Wanted {
    pub partition: PartitionId,
    pub token: u32,
    calls: u32,
}

/// What a visit means for the reply.
pub struct News {
    pub belongs_in_reply: bool,
    pub ends_wait: bool,
}

impl Session {
    pub(super) fn new(shard: &Shard, member: Member, member_id: Arc<str>) -> Self {
        let (slots, places, due, failed) = Default::default();
        let state = State {
            next_epoch: 1,
            config: GroupConfig::new(shard, &member.group, None),
            acl_generation: 0,
            slots,
            places,
            due,
            failed,
            next_turn: 0,
            counted: 0,
        };
        Self { member: Arc::new(member), member_id, state: Mutex::new(state) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    pub fn is_closed(&self) -> bool {
        self.member.is_closed.load(SeqCst)
    }

    /// Begins a request. Returns how long the group's locks last.
    pub fn begin(&self, shard: &Shard, acl_generation: u64) -> Duration {
        let state = &mut *self.state();
        let has_changed = state.config.refresh(shard, &self.member.group)
            | (std::mem::replace(&mut state.acl_generation, acl_generation) != acl_generation);
        let again = std::mem::take(&mut state.failed);
        let again = if has_changed { state.places.values().copied().collect() } else { again };
        again.into_iter().for_each(|place| state.make_due(place));
        state.config.current.lock_duration
    }

    /// Up to `most` of the partitions to visit, in order, and how many there are in all.
    pub fn wanted(&self, most: usize) -> (Vec<Wanted>, usize) {
        let state = &mut *self.state();
        self.member.watcher.take_changes().into_iter().for_each(|place| state.make_due(place));
        let wanted = state.due.values().take(most).map(|&token| {
            let Slot { partition, calls, .. } = state.slots[token as usize];
            Wanted { partition, token, calls }
        });
        (wanted.collect(), state.due.len())
    }

    /// Waits to be woken by a queue. With `takes_at_once`, records are kept for the member then.
    pub async fn wait(
        &self,
        deadline: Instant,
        takes_at_once: bool,
        interruption: impl Future<Output = ()>,
    ) -> bool {
        self.member.is_waiting.store(takes_at_once, SeqCst);
        let woken = runtime::first(self.member.watcher.changed(), interruption);
        let woken = runtime::timeout_at(deadline, woken).await;
        let was_called = takes_at_once && !self.member.is_waiting.swap(false, SeqCst);
        woken.is_some() || was_called
    }
}

impl State {
    pub(super) fn advance(&mut self, epoch: i32) -> Result<(), ResponseError> {
        if epoch != self.next_epoch {
            return Err(ResponseError::InvalidShareSessionEpoch);
        }
        self.next_epoch = epoch % i32::MAX + 1;
        Ok(())
    }

    pub fn partition_count(&self) -> usize {
        self.slots.len()
    }

    pub fn has_only_failures(&self) -> bool {
        self.failed.len() >= self.slots.len()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub(super) fn add(&mut self, partition: PartitionId) {
        if !self.places.contains_key(&partition) {
            self.next_turn += 1;
            let slot = Slot { partition, turn: self.next_turn, calls: 0, told: Told::Nothing };
            let place = self.slots.insert(slot) as u32;
            self.places.insert(partition, place);
            self.make_due(place);
        }
    }

    pub(super) fn forget(&mut self, partition: PartitionId) {
        if let Some(place) = self.places.remove(&partition) {
            self.due.remove(&self.slots.remove(place as usize).turn);
        }
    }

    /// Leaves it empty.
    pub(super) fn take_partitions(&mut self) -> impl Iterator<Item = PartitionId> + use<> {
        (self.slots, self.due, self.failed) = Default::default();
        std::mem::take(&mut self.places).into_keys()
    }

    fn make_due(&mut self, place: u32) {
        if let Some(slot) = self.slots.get_mut(place as usize) {
            slot.calls = slot.calls.wrapping_add(1);
            self.due.insert(slot.turn, place);
        }
    }

    pub fn note(&mut self, wanted: Wanted, fetched: &Fetched) -> News {
        let is_delivery = matches!(fetched, Fetched::Delivery { .. });
        let slot = self.slots.get_mut(wanted.token as usize);
        let Some(slot) = slot.filter(|slot| slot.partition == wanted.partition) else {
            return News { belongs_in_reply: is_delivery, ends_wait: is_delivery };
        };
        // Those that have had their chance go last, so that a full reply starves none.
        self.due.remove(&slot.turn);
        if !matches!(fetched, Fetched::CrowdedOut) {
            self.next_turn += 1;
            slot.turn = self.next_turn;
        }
        if let Fetched::Failed(_) = fetched {
            self.failed.push(wanted.token);
            let is_new = std::mem::replace(&mut slot.told, Told::Failure) != Told::Failure;
            return News { belongs_in_reply: true, ends_wait: is_new };
        }
        if !matches!(fetched, Fetched::InLine) || slot.calls != wanted.calls {
            self.due.insert(slot.turn, wanted.token);
        }
        let is_new = std::mem::replace(&mut slot.told, Told::Success) != Told::Success;
        News { belongs_in_reply: is_new || is_delivery, ends_wait: is_delivery }
    }
}

//! Spreading busy partitions over the shards while the broker runs.
//!
//! Shard 0 compares the loads, and leads one handover at a time:
//!
//! 1. Every shard holds back new batches for the partition, and sees those that it has sent arrive.
//! 2. The replica pauses until all that it has taken is acknowledged, and then goes over in memory.
//! 3. Every shard learns the new owner, and lets its batches go.
//!
//! After a round the new owners take a checkpoint, and then the old ones.
//!
//! Internal topics stay where they are. A coordinator would have to load its partition again, and
//! would forget the members that are waiting for it. Their load counts all the same.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::join_all;
use futures::lock::Mutex;

use super::loads::{self, Handover, Load};
use super::{Planner, Shard};
use crate::replication::{Replica, Role};
use crate::runtime;
use crate::storage::{Log, LogInTransit};
use crate::types::PartitionId;

/// The longest that producers are held back. A handover that takes longer is given up.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const BETWEEN_HANDOVERS: Duration = Duration::from_millis(1);
const INTERVALS_AFTER_STALL: u32 = 6;
/// The batches that were held back get the disk first.
const REST_BEFORE_CHECKPOINTS: Duration = Duration::from_millis(250);
/// How often the settings are looked at, and a failed checkpoint is tried again.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
const LOOK_AT_FETCHERS: Duration = Duration::from_millis(50);

/// The logs of the round under way, each with the place of its directory.
#[derive(Default)]
pub(super) struct Round {
    departed: RefCell<Vec<(usize, Rc<Log>)>>,
    arrived: RefCell<Vec<(usize, Rc<Log>)>>,
}

struct ReplicaInTransit {
    place: usize,
    log: LogInTransit,
    role: Role,
}

impl Shard {
    /// Whoever holds the planner has the metadata to itself: none is published during a handover.
    /// The task is never dropped halfway, since it takes checkpoints and holds producers back.
    pub fn start_spreading(self: &Rc<Self>, planner: Rc<Mutex<Planner>>) {
        if self.count() > 1 {
            runtime::spawn(self.clone().spread(planner));
        }
    }

    async fn spread(self: Rc<Self>, planner: Rc<Mutex<Planner>>) {
        let (mut measured_at, mut last_givers) = (runtime::now(), BTreeSet::new());
        while !self.is_stopping() {
            let interval = self.config().balancing.shard_interval;
            runtime::sleep(interval.map_or(LOOK_AGAIN, |it| it.min(LOOK_AGAIN))).await;
            let elapsed = runtime::now() - measured_at;
            if interval.is_none_or(|interval| elapsed < interval) {
                continue;
            }
            measured_at = runtime::now();
            let loads = self.call_all(|shard: Rc<Shard>| ready(shard.take_load())).await;
            if loads.iter().all(|load| load.total == 0) {
                continue;
            }
            let busy_rate = self.config().balancing.busy_shard_bytes_per_second;
            let mut handovers =
                loads::plan(loads, (busy_rate as f64 * elapsed.as_secs_f64()) as u64);
            // A burst is over before a handover could help, so a shard must be found busy twice.
            let givers = handovers.iter().map(|handover| handover.from).collect();
            let known_givers = std::mem::replace(&mut last_givers, givers);
            handovers.retain(|handover| known_givers.contains(&handover.from));
            let (mut has_moved, mut has_stalled) = (false, false);
            for handover in handovers {
                // The lock is not fair, and the metadata may be waiting for it.
                runtime::sleep(BETWEEN_HANDOVERS).await;
                let mut planner = planner.lock().await;
                let began = runtime::now();
                has_moved |= self.hand_over(handover, &mut planner).await;
                has_stalled = runtime::now() - began >= LONGEST_PAUSE;
                if has_stalled {
                    break;
                }
            }
            if has_moved {
                runtime::sleep(REST_BEFORE_CHECKPOINTS.min(2 * elapsed)).await;
                self.end_round().await;
                last_givers.clear();
            }
            // Whatever held it up, such as a dead follower, would hold up the next one too.
            if has_stalled {
                runtime::sleep(INTERVALS_AFTER_STALL * interval.unwrap_or_default()).await;
            }
        }
    }

    fn take_load(&self) -> Load {
        let (mut load, view) = (Load::default(), self.view.borrow());
        for (id, replicas) in self.owned.borrow().iter() {
            let stays = view.routes.get(id).is_none_or(|route| route.topic.is_internal());
            for log in replicas.iter().flatten().map(|replica| &replica.log) {
                let bytes = log.take_load();
                load.total += bytes;
                load.movable.extend((bytes > 0 && !stays).then_some((log.id(), bytes)));
            }
        }
        load
    }

    /// Returns whether the partition has moved.
    async fn hand_over(self: &Rc<Self>, handover: Handover, planner: &mut Planner) -> bool {
        let Handover { partition, from, to } = handover;
        self.call_all(async move |shard: Rc<Shard>| {
            shard.transit.begin(partition);
            // Jobs begin in order, and one that appends has done so when it has begun.
            shard.call(from, async |_| ()).await
        })
        .await;
        let departure =
            self.call(from, async move |shard: Rc<Shard>| shard.depart(partition).await).await;
        let mut update = None;
        if let Some(replica) = departure {
            self.call(to, async move |shard: Rc<Shard>| shard.take_in(replica)).await;
            update = Some(Arc::new(planner.change_owner(partition, to)));
            tracing::info!(
                "partition {} of the topic {} has moved from shard {} to shard {}",
                partition.index,
                partition.topic,
                from.0,
                to.0
            );
        }
        let has_moved = update.is_some();
        self.call_all(async move |shard: Rc<Shard>| {
            update.inspect(|update| shard.show(update));
            shard.transit.end();
        })
        .await;
        // Only now would the fetches that wait at the old log find the new one.
        self.post(from, |shard| {
            shard.round.departed.borrow().iter().for_each(|(_, log)| log.announce_change());
        });
        has_moved
    }

    async fn depart(self: &Rc<Self>, id: PartitionId) -> Option<ReplicaInTransit> {
        let replica = self.any_replica(id).filter(|it| self.may_leave(it) && it.pause())?;
        let log = &replica.log;
        let stilling = async {
            replica.drained().await;
            // In a task of its own, since a checkpoint must not be dropped halfway.
            let ((sender, receiver), secured) = (oneshot::channel(), log.clone());
            runtime::spawn(async move { _ = sender.send(secured.secure().await) });
            receiver.await.ok().filter(|&is_secure| is_secure)?;
            Some(log.freeze().await)
        };
        let frozen = runtime::timeout(LONGEST_PAUSE, stilling).await.flatten();
        let Some(frozen) = frozen.filter(|_| replica.is_drained() && self.may_leave(&replica))
        else {
            replica.resume();
            return None;
        };
        let place = self.stores.iter().position(|store| log.is_in(store))?;
        self.unfollow(&replica);
        self.set_replica(id, None);
        self.round.departed.borrow_mut().push((place, log.clone()));
        Some(ReplicaInTransit { place, log: frozen.depart(), role: replica.give_up_role() })
    }

    fn may_leave(&self, replica: &Replica) -> bool {
        // A directory that a log has just left may have word of it until its next checkpoint.
        let is_tidy = self.moves.are_idle() && !self.stores.iter().any(|store| store.is_short());
        is_tidy
            && !self.is_stopping()
            && replica.log.check_writable().is_ok()
            && self.being_cleaned.get() != Some(replica.log.id())
            && self.stores.iter().all(|store| store.has_settled_in() || store.has_failed())
    }

    fn take_in(self: &Rc<Self>, ReplicaInTransit { place, log, role }: ReplicaInTransit) {
        let log = self.stores[place].take_in(log);
        self.round.arrived.borrow_mut().push((place, log.clone()));
        let replica = Rc::new(role.resume_with(log));
        self.set_replica(replica.log.id(), Some(replica.clone()));
        self.follow(&replica);
        // A move to another directory may have been asked for a moment ago.
        self.moves.asked.raise();
    }

    async fn end_round(self: &Rc<Self>) {
        self.call_all(async |shard: Rc<Shard>| {
            let arrived = shard.round.arrived.borrow().clone();
            shard.insist_on_checkpoints(&arrived).await;
        })
        .await;
        self.call_all(async |shard: Rc<Shard>| {
            let departed = shard.round.departed.borrow().clone();
            departed.iter().for_each(|(_, log)| log.release());
            shard.insist_on_checkpoints(&departed).await;
        })
        .await;
        self.call_all(async |shard: Rc<Shard>| {
            shard.round.arrived.borrow().iter().for_each(|(_, log)| log.forget_former_owner());
        })
        .await;
        self.remind_leaders().await;
    }

    /// A directory that fails instead is offline on every shard when this returns, so that none takes
    /// the next step in it.
    async fn insist_on_checkpoints(self: &Rc<Self>, logs: &[(usize, Rc<Log>)]) {
        let places = BTreeSet::from_iter(logs.iter().map(|&(place, _)| place));
        join_all(places.into_iter().map(async |place| {
            let store = &self.stores[place];
            while !store.checkpoint().await {
                if store.has_failed() {
                    return self.take_directory_offline(place).await;
                }
                runtime::sleep(LOOK_AGAIN).await;
            }
        }))
        .await;
    }

    /// The old shard's last fetch may have reached the leader after the new shard's, which would leave
    /// the leader believing this replica to be behind.
    async fn remind_leaders(self: &Rc<Self>) {
        self.call_all(async |shard: Rc<Shard>| {
            for (_, log) in shard.round.departed.take() {
                let is_asked_for = || shard.fetchers.borrow().values().any(|it| it.knows(log.id()));
                while is_asked_for() && !shard.is_stopping() {
                    runtime::sleep(LOOK_AT_FETCHERS).await;
                }
            }
        })
        .await;
        self.call_all(async |shard: Rc<Shard>| {
            for (_, log) in shard.round.arrived.take() {
                shard.fetchers.borrow().values().for_each(|fetcher| fetcher.ask_again(log.id()));
            }
        })
        .await;
    }
}

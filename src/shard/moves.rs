//! Moving replicas between log directories.
//!
//! A replica's files are copied while it serves. Then it pauses, the rest is copied, a checkpoint of
//! the destination takes the copy in, and the placements are saved. Up to that save a restart finds
//! the old log, and after it the new. Replicas switch in groups, which share those two writes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join_all, pending};
use futures::{StreamExt, stream};

use super::Shard;
use crate::replication::Replica;
use crate::runtime::{self, Signal};
use crate::storage::{Log, Setback, Transfer};
use crate::types::PartitionId;

const LARGEST_GROUP: usize = 256;
const COPIES_AT_ONCE: usize = 8;
/// How long a replica that is ready waits for others to join its group.
const GATHERING: Duration = Duration::from_secs(1);
/// How long a paused replica waits for its last batches to be acknowledged.
const DRAINING: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_millis(500);
const THROTTLE_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Moves {
    pub asked: Signal,
    transfers: RefCell<BTreeMap<PartitionId, Rc<Transfer>>>,
}

impl Moves {
    pub fn are_idle(&self) -> bool {
        self.transfers.borrow().is_empty()
    }
}

impl Shard {
    /// Has a replica moved to a log directory. Naming the one that it is in cancels a move.
    pub fn ask_to_move(&self, id: PartitionId, place: usize) {
        self.placements.set_destination(id, place);
        self.moves.asked.raise();
    }

    /// Where the log is being moved to, and how many of its bytes are there.
    pub fn move_of(&self, log: &Log) -> Option<(usize, u64)> {
        let place = self
            .placements
            .destination(log.id())
            .filter(|&place| !log.is_in(&self.stores[place]))?;
        let transfers = self.moves.transfers.borrow();
        let transfer = transfers.get(&log.id()).filter(|it| it.leads_to(&self.stores[place]));
        Some((place, transfer.map_or(0, |transfer| transfer.copied_bytes())))
    }

    /// It is never dropped halfway, since it writes logs out and takes checkpoints.
    pub(super) async fn carry_out_moves(self: Rc<Self>) {
        loop {
            let mut moves = self.due_moves();
            if moves.is_empty() {
                self.moves.asked.wait().await;
                continue;
            }
            moves.sort_by_key(|&(_, place)| place);
            let mut switched = false;
            for moves in moves.chunk_by(|a, b| a.1 == b.1) {
                let place = moves[0].1;
                let group = self.gather(moves.iter().map(|(log, _)| log), place).await;
                switched |= !group.is_empty() && self.switch(group, place).await;
            }
            if !switched {
                runtime::timeout(RETRY, self.moves.asked.wait()).await;
            }
        }
    }

    /// Also ends the moves that are done, cancelled or hopeless.
    fn due_moves(&self) -> Vec<(Rc<Log>, usize)> {
        let replicas = self.placements.moving().into_iter().filter_map(|id| self.any_replica(id));
        let due = replicas.filter_map(|replica| {
            let place = self.move_of(&replica.log).map(|(place, _)| place);
            let place =
                place.filter(|&place| replica.is_assigned() && !self.stores[place].has_failed());
            if place.is_none() {
                self.placements.end_move(replica.log.id());
            }
            Some((replica.log.clone(), place?))
        });
        let due = due.collect();
        self.moves.transfers.borrow_mut().retain(|_, transfer| {
            let is_wanted = self.is_wanted(transfer);
            if !is_wanted {
                transfer.abandon();
            }
            is_wanted
        });
        due
    }

    fn is_wanted(&self, transfer: &Transfer) -> bool {
        let place = self.placements.destination(transfer.source.id());
        !transfer.source.is_removed()
            && place.is_some_and(|place| transfer.leads_to(&self.stores[place]))
    }

    /// Copies one log after another, and returns some that have caught up.
    async fn gather(
        &self,
        logs: impl Iterator<Item = &Rc<Log>>,
        place: usize,
    ) -> Vec<Rc<Transfer>> {
        let (mut group, mut deadline) = (Vec::new(), None);
        for log in logs {
            let begin = || Rc::new(Transfer::new(log.clone(), &self.stores[place]));
            let transfer =
                self.moves.transfers.borrow_mut().entry(log.id()).or_insert_with(begin).clone();
            while self.is_wanted(&transfer) {
                if group.len() == LARGEST_GROUP || deadline.is_some_and(|at| runtime::now() >= at) {
                    return group;
                }
                let is_exceeded =
                    |rate| self.throttles.log_dir_moves.is_exceeded(rate, runtime::now());
                if self.config().log_dir_move_rate.is_some_and(is_exceeded) {
                    runtime::sleep(THROTTLE_STEP).await;
                    continue;
                }
                let Some(step) = self.unless_set_back(&transfer, transfer.step().await) else {
                    break;
                };
                self.charge_move(step.bytes);
                if step.caught_up {
                    deadline.get_or_insert(runtime::now() + GATHERING);
                    group.push(transfer);
                    break;
                }
            }
        }
        group
    }

    fn charge_move(&self, bytes: usize) {
        if let Some(rate) = self.config().log_dir_move_rate {
            self.throttles.log_dir_moves.charge(bytes, rate, runtime::now());
        }
    }

    fn unless_set_back<T>(&self, transfer: &Transfer, result: Result<T, Setback>) -> Option<T> {
        let id = transfer.source.id();
        if let Err(setback) = result {
            transfer.abandon();
            self.moves.transfers.borrow_mut().remove(&id);
            if setback == Setback::Destination && self.is_wanted(transfer) {
                tracing::error!(
                    "partition {} of the topic {} stays in its log directory, since the one that it \
                     was to move to is full or has failed",
                    id.index,
                    id.topic
                );
                self.placements.end_move(id);
            }
        }
        result.ok()
    }

    /// Returns whether any replica has moved.
    async fn switch(self: &Rc<Self>, group: Vec<Rc<Transfer>>, place: usize) -> bool {
        // Two copies must never exist without a saved word on which of them counts.
        if self.placements.save(&[]).await.is_err() || !self.stores[place].has_settled_in() {
            return false;
        }
        let catching_up = stream::iter(group).map(async |transfer| {
            self.charge_move(self.unless_set_back(&transfer, transfer.catch_up().await)?);
            Some(transfer)
        });
        let group: Vec<_> = catching_up.buffered(COPIES_AT_ONCE).collect().await;
        let paused = group.into_iter().flatten().filter_map(|transfer| {
            let id = transfer.source.id();
            let name = self.view.borrow().newest_image.topic_by_id(id.topic)?.name.clone();
            let replica = self.any_replica(id).filter(|_| self.is_wanted(&transfer))?;
            replica.pause().then_some((replica, transfer, name))
        });
        let paused: Vec<_> = paused.collect();
        runtime::timeout(DRAINING, join_all(paused.iter().map(|(replica, ..)| replica.drained())))
            .await;

        let finishing = stream::iter(&paused).map(async |(replica, transfer, name)| {
            let (log, frozen) = self.unless_set_back(transfer, transfer.finish(name).await)?;
            Some((replica, transfer, log, frozen))
        });
        let finished: Vec<_> = finishing.buffered(COPIES_AT_ONCE).collect().await;
        let finished: Vec<_> = finished.into_iter().flatten().collect();
        let homes: Vec<_> = finished.iter().map(|(_, _, log, _)| (log.id(), place)).collect();
        let has_moved = !homes.is_empty()
            && self.stores[place].checkpoint().await
            && self.placements.save(&homes).await.is_ok();
        if self.placements.is_in_doubt() {
            // Both copies have to stay as they are until the broker has stopped.
            return pending().await;
        }
        join_all(finished.into_iter().map(async |(replica, transfer, log, frozen)| {
            // Each folder is gone before a new topic of the same name can be made.
            let arrived = log.freeze().await;
            if has_moved && !transfer.source.is_removed() {
                self.replace_log(replica, log.clone());
                frozen.discard_folder().await;
            } else {
                self.unless_set_back::<()>(transfer, Err(Setback::Destination));
                log.detach();
                arrived.discard_folder().await;
            }
        }))
        .await;
        paused.iter().for_each(|(replica, ..)| replica.resume());
        // A directory that gets one of these replicas again must have no word of its old log.
        for store in &self.stores {
            if has_moved && paused.iter().any(|(replica, ..)| replica.log.is_in(store)) {
                store.checkpoint().await;
            }
        }
        has_moved
    }

    fn replace_log(self: &Rc<Self>, replica: &Replica, log: Rc<Log>) {
        let (id, successor) = (log.id(), Rc::new(replica.give_up_role().resume_with(log)));
        self.set_replica(id, Some(successor.clone()));
        self.follow(&successor);
        replica.log.detach();
        tracing::info!(
            "partition {} of the topic {} has moved to another log directory",
            id.index,
            id.topic
        );
    }
}

//! Asking the share coordinators to make, reset and delete a group's states.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use kafka_protocol::ResponseError::{self, CoordinatorNotAvailable, NotCoordinator};

use super::chores::Errand;
use super::{Chores, Pending};
use crate::coordinator::group::Groups;
use crate::coordinator::share::{self, Delete, Initialize, SharePartitionKey, Warrant};
use crate::coordinator::{InternalTopic, Seat};
use crate::runtime;
use crate::types::limits::SHARE_STATE_WAIT_MS;

const TASKS_AT_ONCE: usize = 512;

impl Chores {
    pub fn follow_up(&mut self, seat: &Rc<Seat<Groups>>) {
        for errand in self.errands.drain(..) {
            let (seat, log) = (seat.clone(), &seat.replica.log);
            // Errands that differ have a change of the ledger between them.
            let warrant = Warrant::new(log.id(), seat.replica.epoch(), log.end_offset());
            runtime::spawn(async move {
                let finishing = async {
                    let outcomes = attempt(&seat, &errand, warrant).await;
                    seat.ready().await?;
                    seat.turn(|groups, turn| groups.end_errand(errand, &outcomes, turn))
                };
                seat.while_held(finishing).await;
            });
        }
    }
}

async fn attempt(
    seat: &Seat<Groups>,
    errand: &Errand,
    warrant: Warrant,
) -> Vec<Result<(), ResponseError>> {
    // Nothing is done that a later leader's ledger might not know of.
    if let Err(error) = seat.committed().await {
        return vec![Err(error); errand.tasks.len()];
    }
    let (shard, mut outcomes) = (&seat.shard, Vec::new());
    InternalTopic::ShareState.create_if_missing(shard).await;
    for tasks in errand.tasks.chunks(TASKS_AT_ONCE) {
        let calls = tasks.iter().map(async |&(partition, task)| {
            let key = SharePartitionKey::new(&errand.group, partition);
            match task {
                Some(beginning) => {
                    share::initialize(shard, key, Initialize(warrant, beginning)).await
                }
                None => share::delete(shard, key, Delete(warrant)).await,
            }
        });
        outcomes.extend(join_all(calls).await);
        runtime::yield_now().await;
    }
    outcomes
}

impl Pending {
    /// The chores go on after an error.
    pub async fn outcome(self) -> Result<(), ResponseError> {
        let answer = runtime::timeout(Duration::from_millis(SHARE_STATE_WAIT_MS), self.0).await;
        answer.ok_or(CoordinatorNotAvailable)?.unwrap_or(Err(NotCoordinator))
    }
}

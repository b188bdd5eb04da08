//! Looking after a shard's replicas: changing ISRs, reporting damage, rebuilding and retiring.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join3;

use super::Shard;
use crate::controller::IsrChange;
use crate::replication::{REVIEW_INTERVAL, Replica, Review};
use crate::runtime::{self, Signal};
use crate::types::{BrokerEpoch, NodeId};

/// Damage is rare and retiring is not urgent, so they are looked for less often than lag.
const CARE_INTERVAL: Duration = Duration::from_millis(500);

impl Shard {
    /// Runs from the first image until [`Self::stop_replication`].
    pub fn start_upkeep(self: &Rc<Self>) {
        self.start_scrub();
        self.start_retention();
        self.start_cleaner();
        runtime::spawn(self.clone().carry_out_moves());
        if self.id.0 == 0 {
            let shard = self.clone();
            runtime::spawn(async move {
                runtime::first(shard.report_room(), shard.replication_stopped()).await;
            });
        }
        let shard = self.clone();
        runtime::spawn(async move {
            // A controller that does not answer must not hold up the reviews.
            let proposed = Signal::default();
            let work =
                join3(shard.review(&proposed), shard.send_proposals(&proposed), shard.care());
            runtime::first(async { work.await.0 }, shard.replication_stopped()).await;
        });
    }

    /// After this, no log gains a batch except from a producer.
    pub fn stop_replication(&self) {
        self.replicating.1.take();
    }

    pub async fn replication_stopped(&self) {
        let _dropped = self.replicating.0.clone().await;
    }

    async fn review(&self, proposed: &Signal) {
        loop {
            runtime::sleep(REVIEW_INTERVAL).await;
            let image = self.image();
            if image.brokers().len() < 2 && self.fetchers.borrow().is_empty() {
                continue;
            }
            let is_eligible = |node: NodeId, run: BrokerEpoch| {
                image.broker(node).is_some_and(|broker| {
                    broker.epoch == run && !broker.fenced && !broker.shutting_down
                })
            };
            let review = Review {
                now: runtime::now(),
                max_lag: self.config().replica_lag_time_max,
                is_eligible: &is_eligible,
            };
            for replica in self.owned.borrow().values().flatten().flatten() {
                replica.announce_bounds();
                if replica.review(&review) {
                    proposed.raise();
                }
            }
        }
    }

    async fn send_proposals(&self, proposed: &Signal) {
        loop {
            proposed.wait().await;
            let changes: Vec<_> =
                self.replicas().iter().filter_map(|replica| self.isr_change(replica)).collect();
            if !changes.is_empty() {
                // The next review asks again for whatever is still pending.
                let _ = self.controller.alter_isr(changes).await;
            }
        }
    }

    fn isr_change(&self, replica: &Replica) -> Option<IsrChange> {
        let (isr, partition, image) = (replica.proposed_isr()?, replica.partition(), self.image());
        let run_of = |node| image.broker(node).map(|broker| broker.epoch);
        Some(IsrChange {
            partition: replica.log.id(),
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.partition_epoch,
            isr: isr
                .into_iter()
                .map(|(node, run)| (node, run.or_else(|| run_of(node)).unwrap_or(BrokerEpoch(-1))))
                .collect(),
        })
    }

    async fn care(self: &Rc<Self>) {
        loop {
            runtime::sleep(CARE_INTERVAL).await;
            let mut unreported = Vec::new();
            for replica in self.owned.borrow().values().flatten().flatten() {
                let is_broken = replica.log.check_readable().is_err();
                if replica.is_rewriting() {
                } else if !replica.is_assigned() {
                    self.retire(replica);
                } else if replica.is_marked_offline() {
                    self.rebuild(replica);
                } else if is_broken {
                    unreported.push(replica.log.id());
                }
            }
            if !unreported.is_empty() {
                // The next round reports whatever the image still lacks.
                let _ = self.controller.report_offline(unreported).await;
            }
        }
    }

    /// Deletes a replica that has moved away. If it is moved back meanwhile, it starts empty.
    fn retire(self: &Rc<Self>, replica: &Rc<Replica>) {
        let (shard, retired) = (self.clone(), replica.clone());
        runtime::spawn(replica.rewrite(async move {
            shard.delete_once_rebuilt(retired.log.clear().await.unwrap_or_default());
            if !retired.is_assigned() {
                shard.drop_replica(&retired);
            }
        }));
    }

    /// Empties a damaged replica, but only once another leads and this one can no longer be elected.
    fn rebuild(self: &Rc<Self>, replica: &Rc<Replica>) {
        if replica.partition().leader == NodeId::NONE || replica.log.directory_has_failed() {
            return;
        }
        let (shard, log) = (self.clone(), replica.log.clone());
        runtime::spawn(replica.rewrite(async move {
            if shard.controller.rebuild_replica(log.id()).await.is_ok()
                && let Ok(kept) = log.clear().await
            {
                shard.delete_once_rebuilt(kept);
                tracing::info!(
                    "rebuilding partition {} of the topic {} from its leader",
                    log.id().index,
                    log.id().topic
                );
            }
        }));
    }
}

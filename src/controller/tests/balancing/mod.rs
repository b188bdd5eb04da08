//! The balancer on a controller whose brokers copy whatever they are given at once.

mod properties;
mod stories;

use std::collections::BTreeMap;
use std::time::Duration;

use super::cluster::{Cluster, refusal, registration};
use super::*;
use crate::controller::brokers::Registration;
use crate::controller::{Command, IsrChange, Resource};
use crate::metadata::Partition;
use crate::types::{NodeId, PartitionId};

const DELAY: (&str, &str) = ("hotspool.balancing.delay.ms", "2000");
const STEP: Duration = Duration::from_millis(250);
/// Longer than the delay.
const QUIET_STEPS: usize = 12;

impl Cluster {
    fn add_broker(&mut self, id: i32, rack: Option<&str>) {
        self.start(Registration { rack: rack.map(Into::into), ..registration(id) });
    }

    fn add_topic(&mut self, name: &str, partitions: i32, replicas: i16) -> Option<ResponseError> {
        let request = creating([topic(name, partitions).with_replication_factor(replicas)]);
        refusal(self.ask(Command::CreateTopics { request }))
    }

    fn set_on_cluster(&mut self, name: &str, value: &str) {
        self.set(Resource::Cluster, name, Some(value));
    }

    fn partitions(&self) -> BTreeMap<PartitionId, Partition> {
        let all = self.image.topics().flat_map(|topic| {
            let id = |index| PartitionId { topic: topic.id, index };
            (0..).map(id).zip(topic.partitions.iter().cloned())
        });
        all.collect()
    }

    fn moves(&self) -> Vec<Partition> {
        self.partitions().into_values().filter(Partition::is_reassigning).collect()
    }

    /// For each registered broker, of how many partitions it is that.
    fn count(&self, is: impl Fn(&Partition, NodeId) -> bool) -> Vec<usize> {
        let partitions = self.partitions();
        let count = |id| partitions.values().filter(|partition| is(partition, id)).count();
        self.image.brokers().map(|broker| count(broker.id)).collect()
    }

    fn replica_counts(&self) -> Vec<usize> {
        self.count(|partition, id| partition.replicas.contains(&id))
    }

    fn leader_counts(&self) -> Vec<usize> {
        self.count(|partition, id| partition.leader == id)
    }

    /// Lets time pass, with no broker falling silent. Returns whether the balancer did anything.
    fn balance(&mut self) -> bool {
        let active = self.image.brokers().filter(|broker| broker.is_active());
        for id in Vec::from_iter(active.map(|broker| broker.id.0)) {
            self.heartbeat(id);
        }
        self.tick_after(STEP);
        self.commit(|active, draft| active.balance(draft));
        !self.entry.is_empty()
    }

    fn is_idle(&mut self) -> bool {
        (0..QUIET_STEPS).all(|_| !self.balance())
    }

    /// Every running replica of the chosen partitions catches up.
    fn copy(&mut self, mut is_chosen: impl FnMut() -> bool) {
        for (id, partition) in self.partitions() {
            let brokers = partition.replicas.iter().filter_map(|&id| self.image.broker(id));
            let isr: Vec<_> =
                brokers.filter(|it| it.is_active()).map(|it| (it.id, it.epoch)).collect();
            if partition.leader != NodeId::NONE && isr.len() > partition.isr.len() && is_chosen() {
                let Partition { leader, leader_epoch, partition_epoch, .. } = partition;
                let changes = vec![IsrChange { partition: id, leader_epoch, partition_epoch, isr }];
                self.ask(Command::AlterIsr { sender: self.sender(leader.0), changes });
            }
        }
    }

    fn settle(&mut self) {
        let rests = (0..500).any(|_| {
            self.copy(|| true);
            self.is_idle()
        });
        assert!(rests, "the balancer never rests");
    }
}

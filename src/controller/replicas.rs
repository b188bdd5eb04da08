//! Pure: what brokers report of replicas: in sync or not, damaged, about to be rebuilt.

use kafka_protocol::ResponseError;

use super::revision::Revision;
use super::rules::Rules;
use super::{Draft, leadership};
use crate::metadata::Partition;
use crate::protocol::ApiError;
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, PartitionEpoch, PartitionId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IsrChange {
    pub partition: PartitionId,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: PartitionEpoch,
    /// With the epoch in which each caught up. Only those of new members are checked.
    pub isr: Vec<(NodeId, BrokerEpoch)>,
}

pub fn alter_isr(draft: &mut Draft, leader: NodeId, changes: &[IsrChange]) {
    let mut revision = Revision::default();
    for change in changes {
        revision.change(draft, change.partition, |partition, rules| {
            let current = (partition.leader, partition.leader_epoch, partition.partition_epoch);
            if current == (leader, change.leader_epoch, change.partition_epoch) {
                // Even a refusal moves the epoch: the leader then knows that no copy of its
                // request can still succeed, and may stop counting the members that it proposed.
                partition.partition_epoch.0 += 1;
                set_isr(partition, rules, &change.isr);
            }
        });
    }
    revision.add_to(draft);
}

fn set_isr(partition: &mut Partition, rules: &Rules, wanted: &[(NodeId, BrokerEpoch)]) {
    let is_wanted = |id| wanted.iter().any(|&(member, _)| member == id);
    let may_be_member = |&(id, epoch): &(NodeId, BrokerEpoch)| {
        let is_same_run = rules.image.broker(id).is_some_and(|broker| broker.epoch == epoch);
        partition.isr.contains(&id)
            || (partition.replicas.contains(&id)
                && rules.is_available(partition, id)
                && is_same_run)
    };
    if is_wanted(partition.leader) && wanted.iter().all(may_be_member) {
        leadership::leave_isr(partition, |_, id| !is_wanted(id));
        partition.isr = partition.replicas.iter().copied().filter(|&id| is_wanted(id)).collect();
    }
}

pub fn report_offline(draft: &mut Draft, broker: NodeId, partitions: &[PartitionId]) {
    let mut revision = Revision::default();
    for &id in partitions {
        revision.change(draft, id, |partition, _| {
            if partition.replicas.contains(&broker) && !partition.offline.contains(&broker) {
                partition.offline.push(broker);
            }
        });
    }
    revision.add_to(draft);
}

/// Lets the broker empty its copy, provided that there is a leader to copy from.
pub fn rebuild(draft: &mut Draft, broker: NodeId, id: PartitionId) -> Result<(), ApiError> {
    let mut revision = Revision::default();
    let outcome = revision.change(draft, id, |partition, _| {
        if !partition.replicas.contains(&broker) {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        if [NodeId::NONE, broker].contains(&partition.leader) {
            return Err(ResponseError::LeaderNotAvailable);
        }
        leadership::forget(partition, broker);
        partition.offline.retain(|&replica| replica != broker);
        // The leader must forget how far the old copy had come.
        partition.leader_epoch.0 += 1;
        Ok(())
    });
    revision.add_to(draft);
    Ok(outcome.unwrap_or(Err(ResponseError::UnknownTopicOrPartition))?)
}

//! Pure: beginning and cancelling reassignments. [`super::leadership::settle`] finishes them.

use kafka_protocol::ResponseError;

use super::named_partitions::{ByTopic, PartitionOutcomes, revise_named};
use super::rules::Rules;
use super::{Draft, leadership, placement, retirement};
use crate::metadata::{Partition, Placement};
use crate::protocol::ApiError;
use crate::types::NodeId;

/// The replicas that each partition should have. `None` cancels its reassignment.
pub type Targets = ByTopic<Option<Vec<NodeId>>>;

pub fn reassign(
    draft: &mut Draft,
    targets: &Targets,
    may_change_replication_factor: bool,
) -> PartitionOutcomes {
    revise_named(draft, targets, |partition, rules, target| {
        let Some(target) = target else { return cancel(partition, rules) };
        placement::check_brokers(rules.image, target)?;
        let receivers = target.iter().copied().filter(|id| !partition.replicas.contains(id));
        retirement::check_receivers(rules.image, receivers)?;
        let (factor, wanted) = (partition.replication_factor(), target.len());
        if !may_change_replication_factor && factor != wanted {
            let message = format!(
                "The request forbids the change of the replication factor from {factor} to {wanted}."
            );
            return Err(ApiError::new(ResponseError::InvalidReplicationFactor, message));
        }
        begin(partition, target);
        (partition.placement, partition.is_balancing) = (Placement::Pinned, false);
        Ok(())
    })
}

pub fn begin(partition: &mut Partition, target: &[NodeId]) {
    // What an earlier reassignment was still copying to is dropped, unless it has caught up.
    let mut abandoned = partition.adding.clone();
    abandoned.retain(|id| !target.contains(id) && !partition.may_hold_commits(*id));
    leadership::remove_replicas(partition, &abandoned);
    let is_new = |id: &NodeId| !partition.replicas.contains(id) || partition.adding.contains(id);
    partition.adding = target.iter().copied().filter(is_new).collect();
    partition.removing = partition.replicas.clone();
    partition.removing.retain(|id| !target.contains(id));
    partition.replicas = [target, &partition.removing].concat();
}

fn cancel(partition: &mut Partition, rules: &Rules) -> Result<(), ApiError> {
    if !partition.is_reassigning() {
        return Err(ResponseError::NoReassignmentInProgress.into());
    }
    let [isr, eligible, last_known] = [&partition.isr, &partition.eligible, &partition.last_known];
    let certain = [&isr[..], eligible].concat();
    let best = if certain.is_empty() { last_known } else { &certain };
    let loses_records = !best.is_empty() && best.iter().all(|id| partition.adding.contains(id));
    if loses_records && !rules.allows_unclean_election() {
        return Err(placement::invalid_assignment(
            "Only replicas that this reassignment added are in sync, so cancelling would lose records.",
        ));
    }
    leadership::remove_replicas(partition, &partition.adding.clone());
    partition.removing.clear();
    // The balancer would only begin the same move again.
    partition.placement = Placement::Pinned;
    Ok(())
}

/// Undoes a move of the balancer's, none of whose new replicas has caught up. Each old replica gets
/// its place in the order back.
pub fn call_off(partition: &mut Partition) {
    let mut old = partition.removing.iter().copied();
    let restore = |id| if partition.adding.contains(&id) { old.next() } else { Some(id) };
    let replicas = partition.target().filter_map(restore).collect();
    leadership::remove_replicas(partition, &partition.adding.clone());
    (partition.replicas, partition.removing) = (replicas, Vec::new());
}

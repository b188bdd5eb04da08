//! Pure: one partition's leader, ISR and eligible replicas.
//!
//! An operation changes a broker or a partition, and [`settle`] draws the consequences. It depends
//! only on the state, never on what led there, so it may run at any time and again.

use super::rules::Rules;
use crate::metadata::Partition;
use crate::types::NodeId;

pub fn settle(partition: &mut Partition, rules: &Rules) {
    leave_isr(partition, |partition, id| rules.is_down(partition, id));
    // A broker that is shutting down leaves only if another can carry on.
    if first_available(partition, rules, &partition.isr).is_some() {
        leave_isr(partition, |partition, id| !rules.is_available(partition, id));
    }
    if partition.isr.is_empty() {
        revive(partition, rules);
    }
    finish_reassignment(partition, rules);
    if !partition.isr.contains(&partition.leader) {
        let successor = first_available(partition, rules, &partition.isr);
        partition.leader = successor.or(partition.isr.first().copied()).unwrap_or(NodeId::NONE);
    }
    relieve_drained_leader(partition, rules);
    partition.is_balancing &= partition.is_reassigning();
    let Partition { isr, eligible, last_known, .. } = partition;
    eligible.retain(|id| !isr.contains(id));
    last_known.retain(|id| !isr.contains(id));
    if !(eligible.is_empty() && last_known.is_empty()) && can_commit(partition, rules) {
        partition.eligible.clear();
        partition.last_known.clear();
    }
}

/// For a new partition. Nothing is committed without the replicas that are left out of too small an
/// ISR, so each of them is eligible.
pub fn begin(partition: &mut Partition, rules: &Rules) {
    relieve_drained_leader(partition, rules);
    if !can_commit(partition, rules) {
        let absent = partition.replicas.iter().filter(|id| !partition.isr.contains(id));
        partition.eligible = absent.copied().collect();
    }
}

/// Those who leave are eligible, until [`settle`] finds that the rest can commit without them.
pub fn leave_isr(partition: &mut Partition, leaves: impl Fn(&Partition, NodeId) -> bool) {
    let leaving: Vec<_> =
        partition.isr.iter().copied().filter(|&id| leaves(partition, id)).collect();
    partition.isr.retain(|id| !leaving.contains(id));
    partition.eligible.extend(leaving);
}

/// The replica may have lost its newest records.
pub fn doubt(partition: &mut Partition, id: NodeId) {
    let was_complete = partition.isr.contains(&id) || partition.eligible.contains(&id);
    if was_complete {
        forget(partition, id);
        partition.last_known.push(id);
    }
}

/// The replica holds nothing that can be relied on.
pub fn forget(partition: &mut Partition, id: NodeId) {
    for list in [&mut partition.isr, &mut partition.eligible, &mut partition.last_known] {
        list.retain(|&member| member != id);
    }
}

pub fn remove_replicas(partition: &mut Partition, removed: &[NodeId]) {
    removed.iter().for_each(|&id| forget(partition, id));
    let Partition { replicas, offline, adding, removing, .. } = partition;
    for list in [replicas, offline, adding, removing] {
        list.retain(|id| !removed.contains(id));
    }
}

/// Gives a partition with an empty ISR the best replica that is available, whatever it lacks.
pub fn elect_uncleanly(partition: &mut Partition, rules: &Rules) {
    if let Some(id) = unclean_candidate(partition, rules) {
        // The new leader's log is the truth from here on, and the others' may differ from it.
        partition.eligible.clear();
        partition.last_known.clear();
        partition.isr = vec![id];
    }
}

pub fn unclean_candidate(partition: &Partition, rules: &Rules) -> Option<NodeId> {
    let available = partition.replicas.iter().filter(|&&id| rules.is_available(partition, id));
    let rank = |id: &&NodeId| (!partition.last_known.contains(id), partition.adding.contains(id));
    available.min_by_key(rank).copied()
}

fn relieve_drained_leader(partition: &mut Partition, rules: &Rules) {
    if rules.image.is_drained(partition.leader) {
        let mut willing = partition.isr.clone();
        willing.retain(|&id| !rules.image.is_drained(id));
        partition.leader = first_available(partition, rules, &willing).unwrap_or(partition.leader);
    }
}

fn revive(partition: &mut Partition, rules: &Rules) {
    // A replica in doubt must wait for as long as one that is certain could come back.
    let best =
        if partition.eligible.is_empty() { &partition.last_known } else { &partition.eligible };
    if let Some(id) = first_available(partition, rules, best) {
        partition.isr.push(id);
    } else if unclean_candidate(partition, rules).is_some() && rules.allows_unclean_election() {
        elect_uncleanly(partition, rules);
    }
}

fn finish_reassignment(partition: &mut Partition, rules: &Rules) {
    if !partition.is_reassigning() || !partition.adding.iter().all(|id| partition.isr.contains(id))
    {
        return;
    }
    let target: Vec<_> = partition.target().collect();
    let in_sync = target.iter().filter(|id| partition.isr.contains(id)).count();
    if in_sync >= rules.min_in_sync(&target, target.len()) {
        // It takes the place of a preferred leader, which may have been drained or down.
        if partition.is_balancing
            && rules.returns_leaders()
            && partition.adding.contains(&target[0])
        {
            partition.leader = target[0];
        }
        remove_replicas(partition, &partition.removing.clone());
        partition.adding.clear();
    }
}

fn can_commit(partition: &Partition, rules: &Rules) -> bool {
    partition.isr.len() >= rules.min_in_sync(&partition.replicas, partition.replication_factor())
}

/// In the order of preference.
fn first_available(partition: &Partition, rules: &Rules, among: &[NodeId]) -> Option<NodeId> {
    let mut replicas = partition.replicas.iter().copied();
    replicas.find(|id| among.contains(id) && rules.is_available(partition, *id))
}

//! Who holds a partition, who leads it, and who could.
//!
//! Every replica in `isr` or `eligible` has every committed record. For `eligible` that rests on
//! the high watermark standing still while the ISR is below its minimum (KIP-966).

use super::field::versioned;
use crate::types::{LeaderEpoch, NodeId, PartitionEpoch};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// A member of the ISR, or [`NodeId::NONE`] when that is empty.
    pub leader: NodeId,
    /// Rises with each change of leader, and when a replica is removed or rebuilt.
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: PartitionEpoch,
    /// The preferred leader first. Those being added and those being removed are among them.
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    /// The eligible leader replicas: they left the ISR, and nothing has been committed since.
    pub eligible: Vec<NodeId>,
    /// They would be eligible, but stopped without flushing or were unregistered.
    pub last_known: Vec<NodeId>,
    /// Their copies are damaged or on a failed disk.
    pub offline: Vec<NodeId>,
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
    pub placement: Placement,
    /// The reassignment under way is the balancer's, and keeps to its rate.
    pub is_balancing: bool,
}

versioned! {
    /// Who decides where a partition's replicas are.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Placement {
        /// The controller.
        (0, 0) Automatic
        /// The same, and it was made with fewer replicas than it should have only because brokers were few.
        (1, 0) Growing
        /// An operator.
        (2, 0) Pinned
    }
}

impl Partition {
    /// A new partition, led by the first of its replicas. There must be one.
    pub fn new(replicas: Vec<NodeId>) -> Self {
        Self {
            leader: replicas[0],
            leader_epoch: LeaderEpoch(0),
            partition_epoch: PartitionEpoch(0),
            isr: replicas.clone(),
            replicas,
            eligible: Vec::new(),
            last_known: Vec::new(),
            offline: Vec::new(),
            adding: Vec::new(),
            removing: Vec::new(),
            placement: Placement::Automatic,
            is_balancing: false,
        }
    }

    /// What the minimum of in-sync replicas is measured against. Replicas that a reassignment is
    /// adding do not count, or beginning one could stop writes.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len() - self.adding.len()
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Whether the replica is among those that a clean election could choose.
    pub fn may_hold_commits(&self, id: NodeId) -> bool {
        [&self.isr, &self.eligible, &self.last_known].iter().any(|list| list.contains(&id))
    }

    /// The replicas that remain when the reassignment, if there is one, has finished.
    pub fn target(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|id| !self.removing.contains(id))
    }
}

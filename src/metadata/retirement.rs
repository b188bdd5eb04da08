//! The brokers that an operator is taking out of service.

use super::Image;
use crate::config::{DECOMMISSIONED_BROKERS, DRAINED_BROKERS, Settings, items};
use crate::types::NodeId;

/// The brokers that one of the two lists names.
pub fn listed_brokers(settings: &Settings, list: &str) -> impl Iterator<Item = NodeId> {
    let listed = settings.get(list).into_iter().flat_map(|ids| items(ids));
    listed.filter_map(|id| id.parse().ok()).map(NodeId)
}

impl Image {
    /// Whether the broker is to be emptied, and gets no new replicas.
    pub fn is_decommissioned(&self, id: NodeId) -> bool {
        listed_brokers(self.cluster_settings(), DECOMMISSIONED_BROKERS).any(|listed| listed == id)
    }

    /// Whether the broker leads only what no other can. A decommissioned one does.
    pub fn is_drained(&self, id: NodeId) -> bool {
        self.drained_brokers().any(|listed| listed == id)
    }

    /// One that is on both lists comes twice.
    pub fn drained_brokers(&self) -> impl Iterator<Item = NodeId> {
        let lists = [DRAINED_BROKERS, DECOMMISSIONED_BROKERS].into_iter();
        lists.flat_map(|list| listed_brokers(self.cluster_settings(), list))
    }
}

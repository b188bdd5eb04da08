//! Internal topics that were made in a small cluster grow with it, one replica at a time.

use super::layout::Layout;
use crate::config::BrokerConfig;
use crate::controller::placement::SAFE_REPLICATION_FACTOR;
use crate::metadata::Placement;

impl Layout<'_> {
    pub fn grow_internal_topics(&mut self, config: &BrokerConfig) {
        // One whose factor has been set since it was made stays as it is.
        let may_grow = |name: &str| match name {
            "__consumer_offsets" => config.offsets_topic.replication_factor < 0,
            "__transaction_state" => config.transaction_topic.replication_factor < 0,
            "__share_group_state" => config.share_state_topic.replication_factor < 0,
            _ => false,
        };
        for number in 0..self.entries.len() {
            let entry = &self.entries[number];
            if entry.partition.placement == Placement::Growing
                && entry.replicas.len() < SAFE_REPLICATION_FACTOR
                && entry.is_free
                && may_grow(&entry.topic.name)
                && self.can_send(entry)
                && let Some(receiver) = self.choose_receiver(&entry.replicas)
            {
                self.plan_move(number, entry.replicas.iter().copied().chain([receiver]).collect());
            }
        }
    }
}

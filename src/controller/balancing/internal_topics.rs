//! Internal topics that were made in a small cluster grow with it, one replica at a time.

use super::layout::Layout;
use crate::config::{BrokerConfig, InternalTopicConfig, min_in_sync};
use crate::controller::Draft;
use crate::controller::placement::SAFE_REPLICATION_FACTOR;
use crate::controller::revision::Revision;
use crate::metadata::{Partition, Placement, Record};
use crate::types::PartitionId;

const MINIMUM: &str = "min.insync.replicas";

/// Those whose factor has been set since they were made stay as they are.
fn growing(config: &BrokerConfig) -> impl Iterator<Item = (&'static str, &InternalTopicConfig)> {
    let topics = [
        ("__consumer_offsets", &config.offsets_topic),
        ("__transaction_state", &config.transaction_topic),
    ];
    topics.into_iter().filter(|(_, shape)| shape.replication_factor < 0)
}

impl Layout<'_> {
    pub fn grow_internal_topics(&mut self, config: &BrokerConfig) {
        for number in 0..self.entries.len() {
            let entry = &self.entries[number];
            if entry.partition.placement == Placement::Growing
                && entry.replicas.len() < SAFE_REPLICATION_FACTOR
                && entry.is_free
                && growing(config).any(|(name, _)| name == &*entry.topic.name)
                && self.can_send(entry)
                && let Some(receiver) = self.choose_receiver(&entry.replicas)
            {
                self.plan_move(number, entry.replicas.iter().copied().chain([receiver]).collect());
            }
        }
    }
}

/// Once a topic has grown, it gets the minimum of in-sync replicas that it would be made with now.
pub fn finish_growth(draft: &mut Draft, config: &BrokerConfig) {
    for (name, shape) in growing(config) {
        let Some(topic) = draft.image().topic(name).cloned() else { continue };
        let is_growing = |partition: &Partition| partition.placement == Placement::Growing;
        let grown: Vec<_> =
            topic.partitions.iter().zip(0..).filter(|it| is_growing(it.0)).collect();
        let is_short = |partition: &Partition| {
            partition.isr.len() < SAFE_REPLICATION_FACTOR || partition.is_reassigning()
        };
        if grown.is_empty() || grown.iter().any(|it| is_short(it.0)) {
            continue;
        }
        let mut revision = Revision::default();
        for (_, index) in grown {
            let id = PartitionId { topic: topic.id, index };
            revision.change(draft, id, |partition, _| partition.placement = Placement::Automatic);
        }
        revision.add_to(draft);
        // Only `__transaction_state` is made with a minimum of its own.
        let has_first_minimum = topic.settings.get(MINIMUM).is_some_and(|minimum| minimum == "1");
        if name == "__transaction_state" && has_first_minimum {
            let minimum = min_in_sync(shape.min_in_sync, SAFE_REPLICATION_FACTOR);
            let mut settings = topic.settings.clone();
            settings.insert(MINIMUM.to_owned(), minimum.to_string());
            draft.add(Record::TopicSettings { topic: topic.id, settings });
        }
    }
}

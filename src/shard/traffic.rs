//! The records that pass through a shard, by topic.

use super::Shard;
use crate::metrics::Traffic;
use crate::runtime::HashMap;
use crate::types::TopicId;

/// Not by partition, so that no count falls when a partition moves.
#[derive(Default)]
pub(super) struct TopicTraffic {
    topics: HashMap<TopicId, Traffic>,
    of_deleted_topics: Traffic,
}

impl TopicTraffic {
    pub fn forget(&mut self, topic: TopicId) {
        self.of_deleted_topics.add(&self.topics.remove(&topic).unwrap_or_default());
    }
}

impl Shard {
    /// The topic must have a route or a replica here, or its entry would never go.
    #[inline]
    pub fn count_traffic(&self, topic: TopicId, count: impl FnOnce(&mut Traffic)) {
        count(self.traffic.borrow_mut().topics.entry(topic).or_default());
    }

    /// In all, and by topic.
    pub fn traffic(&self) -> (Traffic, Vec<(TopicId, Traffic)>) {
        let traffic = self.traffic.borrow();
        let mut total = traffic.of_deleted_topics;
        traffic.topics.values().for_each(|topic| total.add(topic));
        (total, traffic.topics.iter().map(|(&id, &topic)| (id, topic)).collect())
    }
}

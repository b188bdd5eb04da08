//! A group's settings, read again only when the metadata has changed.

use std::sync::Arc;

use crate::config::DeliveryConfig;
use crate::shard::Shard;
use crate::types::TopicId;

pub struct GroupConfig {
    update_count: u64,
    /// The topic that they are for, if it is a single one.
    topic: Option<TopicId>,
    pub current: Arc<DeliveryConfig>,
}

impl GroupConfig {
    pub fn new(shard: &Shard, group: &str, topic: Option<TopicId>) -> Self {
        let current = shard.with_view(|image, broker| {
            let mut config = DeliveryConfig::resolve(broker, image.group_settings(group));
            // A letter about a letter would come back to the group without end.
            let source = topic.and_then(|id| image.topic_by_id(id));
            config.dead_letters.take_if(|to| source.is_some_and(|it| *it.name == *to.topic));
            config
        });
        Self { update_count: shard.update_count(), topic, current: Arc::new(current) }
    }

    /// Returns whether they have changed.
    pub fn refresh(&mut self, shard: &Shard, group: &str) -> bool {
        self.update_count != shard.update_count()
            && std::mem::replace(self, Self::new(shard, group, self.topic)).current != self.current
    }
}

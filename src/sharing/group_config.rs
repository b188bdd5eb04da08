//! A group's settings, read again only when the metadata has changed.

use std::sync::Arc;

use crate::config::DeliveryConfig;
use crate::shard::Shard;

pub struct GroupConfig {
    update_count: u64,
    pub current: Arc<DeliveryConfig>,
}

impl GroupConfig {
    pub fn new(shard: &Shard, group: &str) -> Self {
        let current = shard.with_view(|image, broker| {
            DeliveryConfig::resolve(broker, image.group_settings(group))
        });
        Self { update_count: shard.update_count(), current: Arc::new(current) }
    }

    /// Returns whether they have changed.
    pub fn refresh(&mut self, shard: &Shard, group: &str) -> bool {
        self.update_count != shard.update_count()
            && std::mem::replace(self, Self::new(shard, group)).current != self.current
    }
}

//! Deciding which shard owns each partition, as the metadata changes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::Shard;
use crate::config::{BrokerConfig, TopicConfig};
use crate::metadata::{Image, Topic};
use crate::types::{PartitionId, ShardId, TopicId};

/// A topic as this broker serves it.
pub struct Route {
    pub topic: Arc<Topic>,
    pub config: TopicConfig,
    /// By partition. Nothing on disk depends on it, so it may differ at the next start.
    pub owners: Vec<ShardId>,
}

impl Route {
    #[inline]
    pub fn locate(&self, index: i32) -> Result<(PartitionId, ShardId), ResponseError> {
        let owner = usize::try_from(index).ok().and_then(|index| self.owners.get(index));
        let owner = owner.ok_or(ResponseError::UnknownTopicOrPartition)?;
        Ok((PartitionId { topic: self.topic.id, index }, *owner))
    }
}

pub struct Update {
    pub image: Arc<Image>,
    pub config: Arc<BrokerConfig>,
    /// The topics that are new or have changed.
    pub routes: Vec<Arc<Route>>,
    pub deleted: Vec<TopicId>,
}

pub struct Planner {
    image: Arc<Image>,
    config: Arc<BrokerConfig>,
    routes: BTreeMap<TopicId, Arc<Route>>,
    /// How many partitions each shard owns.
    loads: Vec<usize>,
}

impl Planner {
    pub fn new(config: Arc<BrokerConfig>, shards: usize) -> Self {
        Self { image: Arc::default(), config, routes: BTreeMap::new(), loads: vec![0; shards] }
    }

    pub fn plan(&mut self, image: Arc<Image>) -> Update {
        let mut changed = image.changed_topics(&self.image);
        let node = self.config.node_id;
        let settings = (image.cluster_settings(), image.broker_settings(node));
        if settings != (self.image.cluster_settings(), self.image.broker_settings(node)) {
            self.config = Arc::new(self.config.with_dynamic(settings.0, settings.1));
            changed.extend(self.routes.keys());
            changed.sort_unstable();
            changed.dedup();
        }
        let (mut routes, mut deleted) = (Vec::new(), Vec::new());
        for id in changed {
            let mut owners =
                self.routes.remove(&id).map(|route| route.owners.clone()).unwrap_or_default();
            let Some(topic) = image.topic_by_id(id) else {
                owners.iter().for_each(|owner| self.loads[owner.0] -= 1);
                deleted.push(id);
                continue;
            };
            owners.resize_with(topic.partitions.len(), || self.take_least_loaded());
            let config = TopicConfig::resolve(&self.config, &topic.settings);
            let route = Arc::new(Route { topic: topic.clone(), config, owners });
            self.routes.insert(id, route.clone());
            routes.push(route);
        }
        self.image = image.clone();
        Update { image, config: self.config.clone(), routes, deleted }
    }

    fn take_least_loaded(&mut self) -> ShardId {
        let shards = self.loads.iter_mut().enumerate();
        let (shard, load) = shards.min_by_key(|(_, load)| **load).expect("there is a shard");
        *load += 1;
        ShardId(shard)
    }
}

impl Update {
    /// Every shard takes up its partitions before any routes a request to them.
    pub async fn publish(self, from: &Rc<Shard>) {
        let update = Arc::new(self);
        let adopted = update.clone();
        from.call_all(async move |shard: Rc<Shard>| shard.adopt(&adopted).await).await;
        from.call_all(async move |shard: Rc<Shard>| shard.show(&update)).await;
    }
}

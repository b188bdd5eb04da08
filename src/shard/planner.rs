//! Deciding which shard owns each partition, as the metadata changes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::Shard;
use crate::config::{BrokerConfig, TopicConfig};
use crate::metadata::{Image, Topic};
use crate::types::{NodeId, PartitionId, ShardId, TopicId};

/// A topic as this broker serves it.
pub struct Route {
    pub topic: Arc<Topic>,
    pub config: TopicConfig,
    /// By partition, whether or not this broker has a replica. It changes when a partition is
    /// handed over, and may differ at the next start.
    pub owners: Vec<ShardId>,
}

impl Route {
    /// The owner of each replica that `node` has.
    fn busy_shards(&self, node: NodeId) -> impl Iterator<Item = ShardId> {
        let partitions = self.topic.partitions.iter().zip(&self.owners);
        partitions
            .filter(move |(partition, _)| partition.replicas.contains(&node))
            .map(|(_, &owner)| owner)
    }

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
    /// How many replicas each shard owns.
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
            let old = self.routes.remove(&id);
            old.iter()
                .flat_map(|route| route.busy_shards(node))
                .for_each(|owner| self.loads[owner.0] -= 1);
            let mut owners = old.map(|route| route.owners.clone()).unwrap_or_default();
            let Some(topic) = image.topic_by_id(id) else {
                deleted.push(id);
                continue;
            };
            for (index, partition) in topic.partitions.iter().enumerate() {
                let is_local = partition.replicas.contains(&node);
                if index == owners.len() {
                    owners.push(if is_local {
                        self.least_loaded()
                    } else {
                        // It may arrive later, and a former copy may still be here by then, so its
                        // owner is fixed now. The topic's id keeps small topics from sharing a shard.
                        ShardId((id.digest() as usize).wrapping_add(index) % self.loads.len())
                    });
                }
                self.loads[owners[index].0] += usize::from(is_local);
            }
            let config = TopicConfig::resolve(&self.config, &topic.settings);
            let route = Arc::new(Route { topic: topic.clone(), config, owners });
            self.routes.insert(id, route.clone());
            routes.push(route);
        }
        self.image = image.clone();
        Update { image, config: self.config.clone(), routes, deleted }
    }

    /// For a replica of this broker's, which the new owner has already taken up.
    pub(super) fn change_owner(&mut self, id: PartitionId, owner: ShardId) -> Update {
        let route = self.routes.get_mut(&id.topic).expect("a topic with a replica has a route");
        let mut owners = route.owners.clone();
        self.loads[std::mem::replace(&mut owners[id.index as usize], owner).0] -= 1;
        self.loads[owner.0] += 1;
        *route =
            Arc::new(Route { topic: route.topic.clone(), config: route.config.clone(), owners });
        let (image, config) = (self.image.clone(), self.config.clone());
        Update { image, config, routes: vec![route.clone()], deleted: Vec::new() }
    }

    fn least_loaded(&self) -> ShardId {
        ShardId(
            (0..self.loads.len()).min_by_key(|&shard| self.loads[shard]).expect("there is a shard"),
        )
    }
}

impl Update {
    /// One update with the effect of this one, which was never published, and then of `later`.
    pub fn followed_by(self, mut later: Self) -> Self {
        let changed = later.routes.iter().map(|route| route.topic.id);
        let changed: BTreeSet<_> = changed.chain(later.deleted.iter().copied()).collect();
        later.routes.extend(self.routes.into_iter().filter(|it| !changed.contains(&it.topic.id)));
        later.deleted.extend(self.deleted);
        later
    }

    /// Every shard takes up its partitions before any routes a request to them.
    pub async fn publish(self, from: &Rc<Shard>) {
        let update = Arc::new(self);
        let adopted = update.clone();
        from.call_all(async move |shard: Rc<Shard>| shard.adopt(&adopted).await).await;
        from.call_all(async move |shard: Rc<Shard>| shard.show(&update)).await;
    }
}

//! The replicas that a shard owns, and how they follow the metadata.

use std::rc::Rc;

use futures::{StreamExt, stream};
use kafka_protocol::ResponseError;

use super::{Route, Shard, Update};
use crate::config::TopicConfig;
use crate::replication::{Fetcher, Replica, Source};
use crate::runtime;
use crate::storage::Log;
use crate::types::{NodeId, PartitionId};

const REMOVALS_AT_ONCE: usize = 16;

/// By partition. `None` where another shard owns it, or this broker has no replica.
pub(super) type OwnedTopic = Vec<Option<Rc<Replica>>>;

impl Shard {
    #[inline]
    pub fn replica(&self, id: PartitionId) -> Result<Rc<Replica>, ResponseError> {
        let owned = self.owned.borrow();
        let topic = owned.get(&id.topic).ok_or(ResponseError::UnknownTopicOrPartition)?;
        let replica = topic.get(id.index as usize).and_then(Option::as_ref);
        let replica = replica.ok_or(ResponseError::NotLeaderOrFollower)?;
        replica.log.check_readable()?;
        Ok(replica.clone())
    }

    /// Even one that is offline.
    pub(super) fn any_replica(&self, id: PartitionId) -> Option<Rc<Replica>> {
        self.owned.borrow().get(&id.topic)?.get(id.index as usize)?.clone()
    }

    pub fn replicas(&self) -> Vec<Rc<Replica>> {
        self.owned.borrow().values().flatten().flatten().cloned().collect()
    }

    /// The first step of an update: drops the logs of deleted topics, opens those of new replicas,
    /// and gives each replica its role.
    pub(super) async fn adopt(self: &Rc<Self>, update: &Update) {
        let deleted = update.deleted.iter().filter_map(|id| self.owned.borrow_mut().remove(id));
        let replicas: Vec<_> = deleted.flatten().flatten().collect();
        replicas.iter().for_each(|replica| self.unfollow(replica));
        // From the stores, for a topic may go between its recovery and the first update.
        let logs = self
            .stores
            .iter()
            .flat_map(|store| update.deleted.iter().flat_map(|&topic| store.logs_of(topic)));
        let logs: Vec<_> = logs.collect();
        // All at once, so that a move never takes a log that waits for its turn to be alive.
        logs.iter().for_each(|log| log.detach());
        stream::iter(logs).for_each_concurrent(REMOVALS_AT_ONCE, Log::remove).await;

        if self.id.0 == 0 {
            self.placements.forget_topics(&update.deleted);
        }

        // Fetchers look up their leaders in it.
        let mut view = self.view.borrow_mut();
        (view.newest_image, view.config) = (update.image.clone(), update.config.clone());
        drop(view);
        for route in &update.routes {
            self.adopt_topic(route, update.config.node_id);
        }
    }

    fn adopt_topic(self: &Rc<Self>, route: &Route, node: NodeId) {
        let config = Rc::new(TopicConfig::clone(&route.config));
        let mut owned = self.owned.borrow_mut();
        let replicas = owned.entry(route.topic.id).or_default();
        let known_before = replicas.len();
        replicas.resize(route.owners.len(), None);
        for (index, partition) in route.topic.partitions.iter().enumerate() {
            if route.owners[index] != self.id {
                continue;
            }
            let id = PartitionId { topic: route.topic.id, index: index as i32 };
            if let Some(replica) = &replicas[index] {
                let before = (replica.source(), replica.epoch());
                if *replica.partition() == *partition && *replica.config() == *config {
                    continue;
                }
                replica.follow_metadata(partition, config.clone());
                if before != (replica.source(), replica.epoch()) {
                    before.0.into_iter().for_each(|leader| self.fetcher(leader).unfollow(id));
                    self.follow(replica);
                }
                continue;
            }
            // A recovered log of a replica that has moved away is retired like any other.
            let recovered =
                (index >= known_before).then(|| self.stores.iter().find_map(|store| store.log(id)));
            let log = recovered.flatten().or_else(|| {
                partition.replicas.contains(&node).then(|| self.new_log(id, &route.topic.name))
            });
            replicas[index] =
                log.map(|log| Rc::new(Replica::new(log, node, partition.clone(), config.clone())));
            replicas[index].iter().for_each(|replica| self.follow(replica));
        }
    }

    /// Forgets a replica that has moved away, whose log has been cleared.
    pub(super) fn drop_replica(&self, replica: &Replica) {
        self.set_replica(replica.log.id(), None);
        replica.log.detach();
    }

    pub(super) fn set_replica(&self, id: PartitionId, replica: Option<Rc<Replica>>) {
        if let Some(topic) = self.owned.borrow_mut().get_mut(&id.topic) {
            topic[id.index as usize] = replica;
        }
    }

    pub(super) fn follow(self: &Rc<Self>, replica: &Rc<Replica>) {
        if let Some(leader) = replica.source() {
            self.fetcher(leader).follow(replica.clone());
        }
    }

    pub(super) fn unfollow(self: &Rc<Self>, replica: &Replica) {
        if let Some(leader) = replica.source() {
            self.fetcher(leader).unfollow(replica.log.id());
        }
    }

    fn fetcher(self: &Rc<Self>, leader: NodeId) -> Rc<Fetcher> {
        let mut fetchers = self.fetchers.borrow_mut();
        let fetcher = fetchers.entry(leader).or_insert_with(|| {
            let fetcher = Rc::new(Fetcher::new(leader, self.throttles.clone()));
            let (shard, running) = (self.clone(), fetcher.clone());
            runtime::spawn(async move {
                runtime::first(running.run(|| shard.source(leader)), shard.replication_stopped())
                    .await;
            });
            fetcher
        });
        fetcher.clone()
    }

    fn source(&self, leader: NodeId) -> Option<Source> {
        let (view, own_run) = (self.view.borrow(), self.controller.broker_epoch()?);
        let endpoint =
            view.newest_image.broker(leader)?.endpoint(&view.config.inter_broker_listener)?;
        Some(Source {
            host: endpoint.host.clone(),
            port: endpoint.port,
            transport: self.transport().clone(),
            config: view.config.clone(),
            own_run,
        })
    }
}

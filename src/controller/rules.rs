//! Pure: what the brokers' states and a topic's settings allow its partitions.

use std::cell::OnceCell;

use crate::config::{self, BrokerConfig, Settings, TopicConfig};
use crate::metadata::{Broker, Image, Partition, Topic};
use crate::types::NodeId;

pub struct Rules<'a> {
    pub image: &'a Image,
    config: &'a BrokerConfig,
    topic: &'a Topic,
    allows_unclean_election: OnceCell<bool>,
}

impl<'a> Rules<'a> {
    pub fn new(image: &'a Image, config: &'a BrokerConfig, topic: &'a Topic) -> Self {
        Self { image, config, topic, allows_unclean_election: OnceCell::new() }
    }

    /// Whether the replica may join the ISR or become the leader.
    pub fn is_available(&self, partition: &Partition, id: NodeId) -> bool {
        self.image.broker(id).is_some_and(Broker::is_active) && !partition.offline.contains(&id)
    }

    /// Whether the replica cannot stay in the ISR even as its only member.
    pub fn is_down(&self, partition: &Partition, id: NodeId) -> bool {
        self.image.broker(id).is_none_or(|broker| broker.fenced) || partition.offline.contains(&id)
    }

    /// The least that any of the replicas would insist on as the leader. The brokers' files may
    /// disagree, and with more than the leader's minimum a replica that lacks committed records
    /// would count as eligible.
    pub fn min_in_sync(&self, replicas: &[NodeId], replication_factor: usize) -> usize {
        let read = |settings: &Settings| settings.get("min.insync.replicas")?.trim().parse().ok();
        let on_broker = |&id: &NodeId| {
            let dynamic = [
                &self.topic.settings,
                self.image.broker_settings(id),
                self.image.cluster_settings(),
            ];
            let in_file = || self.image.last_registration(id)?.min_insync_replicas;
            config::min_in_sync(
                dynamic.into_iter().find_map(read).or_else(in_file),
                replication_factor,
            )
        };
        replicas.iter().map(on_broker).min().unwrap_or(1)
    }

    /// Whether preferred leaders take over by themselves.
    pub fn returns_leaders(&self) -> bool {
        self.config.auto_leader_rebalance
    }

    pub fn allows_unclean_election(&self) -> bool {
        *self.allows_unclean_election.get_or_init(|| {
            let config = self.config.with_dynamic(self.image.cluster_settings(), &Settings::new());
            TopicConfig::resolve(&config, &self.topic.settings).unclean_leader_election
        })
    }
}

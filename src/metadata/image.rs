//! All that is known of the cluster at one point of the metadata log.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet, Vector};

use super::{Acls, Broker, Credentials, Partition, QuotaTable, Record, Topic};
use crate::config::Settings;
use crate::types::limits::REMEMBERED_TOPIC_DELETIONS;
use crate::types::{NodeId, PartitionId, ProducerId, TopicId};

static NO_SETTINGS: Settings = Settings::new();

/// A clone shares its contents with the original, so deriving an image costs only what changes.
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub struct Image {
    cluster_id: Arc<str>,
    brokers: Arc<BTreeMap<NodeId, Broker>>,
    former_brokers: Arc<BTreeMap<NodeId, Broker>>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    topics_by_name: OrdMap<Arc<str>, Arc<Topic>>,
    names_by_metric_name: OrdMap<String, Arc<str>>,
    topics_digest: i64,
    credentials: Credentials,
    quotas: QuotaTable,
    partition_count: usize,
    replica_count: usize,
    deleted: OrdSet<TopicId>,
    deleted_oldest_first: Vector<TopicId>,
    /// Under `None` stand the settings that all brokers share.
    settings: Arc<BTreeMap<Option<NodeId>, Settings>>,
    group_settings: OrdMap<String, Settings>,
    next_producer_id: ProducerId,
    acls: Acls,
}

crate::types::opaque_debug!(Image);

/// A record that cannot follow those before it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    #[error("a metadata record adds the topic {0:?}, which exists")]
    TopicExists(String),
    #[error("a metadata record changes the topic {0}, which does not exist")]
    UnknownTopic(TopicId),
    #[error("a metadata record leaves a gap in the partitions of the topic {0}")]
    PartitionGap(TopicId),
}

impl Image {
    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    /// In the order of their ids.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Broker> {
        self.brokers.values()
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.get(&id)
    }

    /// The broker's latest registration, even if it has been unregistered since.
    pub fn last_registration(&self, id: NodeId) -> Option<&Broker> {
        self.broker(id).or_else(|| self.former_brokers.get(&id))
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics_by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    /// In the order of their names.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_by_name.values()
    }

    /// The topics whose names are not before `first_name`, in order.
    pub fn topics_from(&self, first_name: &str) -> impl Iterator<Item = &Arc<Topic>> {
        let names = (Bound::Included(first_name), Bound::Unbounded);
        self.topics_by_name.range::<_, str>(names).map(|(_, topic)| topic)
    }

    /// The name of a topic that differs from `name` at most by periods for underscores.
    pub fn colliding_topic(&self, name: &str) -> Option<&str> {
        self.names_by_metric_name.get(&metric_name(name)).map(|name| &**name)
    }

    /// Changes whenever a topic is created or deleted.
    pub fn topics_digest(&self) -> i64 {
        self.topics_digest
    }

    /// Of all topics together.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub fn replica_count(&self) -> usize {
        self.replica_count
    }

    /// No entry that fences, unfences or registers a broker is larger, the broker's own record
    /// aside. A log that leaves less room than this could not start a broker on a full disk.
    pub fn failover_bytes(&self) -> usize {
        const PER_TOPIC: usize = 22;
        const PER_PARTITION: usize = 47;
        // A replica is in at most four of a partition's lists.
        const PER_REPLICA: usize = 16;
        self.topics.len() * PER_TOPIC
            + self.partition_count * PER_PARTITION
            + self.replica_count * PER_REPLICA
    }

    pub fn lacks_a_topic_of(&self, older: &Image) -> bool {
        self.changed_topics(older).iter().any(|&id| self.topic_by_id(id).is_none())
    }

    /// Whether the topic is among the last [`REMEMBERED_TOPIC_DELETIONS`] to be deleted.
    pub fn was_deleted(&self, id: TopicId) -> bool {
        self.deleted.contains(&id)
    }

    /// The dynamic settings that all brokers share.
    pub fn cluster_settings(&self) -> &Settings {
        self.settings_of(None)
    }

    /// The dynamic settings of one broker.
    pub fn broker_settings(&self, id: NodeId) -> &Settings {
        self.settings_of(Some(id))
    }

    fn settings_of(&self, broker: Option<NodeId>) -> &Settings {
        self.settings.get(&broker).unwrap_or(&NO_SETTINGS)
    }

    /// Only those that were set on this group.
    pub fn group_settings(&self, group: &str) -> &Settings {
        self.group_settings.get(group).unwrap_or(&NO_SETTINGS)
    }

    pub fn groups_with_settings(&self) -> impl Iterator<Item = &String> {
        self.group_settings.keys()
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn quotas(&self) -> &QuotaTable {
        &self.quotas
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// The lowest producer id that is not reserved.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// Whether a topic that is neither here nor remembered may have been deleted all the same.
    pub fn may_have_forgotten_deletions(&self) -> bool {
        self.deleted.len() == REMEMBERED_TOPIC_DELETIONS
    }

    /// The topics that were created, altered or deleted since `older`.
    pub fn changed_topics(&self, older: &Image) -> Vec<TopicId> {
        let changes = older.topics.diff(&self.topics).map(|change| match change {
            DiffItem::Add(id, _) | DiffItem::Remove(id, _) => *id,
            DiffItem::Update { new: (id, _), .. } => *id,
        });
        changes.collect()
    }

    pub fn replay(&mut self, record: Record) -> Result<(), ReplayError> {
        match record {
            Record::Cluster { id } => self.cluster_id = id.into(),
            Record::RegisterBroker { broker } => {
                Arc::make_mut(&mut self.former_brokers).remove(&broker.id);
                Arc::make_mut(&mut self.brokers).insert(broker.id, broker);
            }
            Record::UnregisterBroker { id } => {
                let removed = Arc::make_mut(&mut self.brokers).remove_entry(&id);
                Arc::make_mut(&mut self.former_brokers).extend(removed);
            }
            Record::ChangePartitions { topic, changes } => {
                self.change_partitions(topic, changes)?;
            }
            Record::Topic { id, name } => self.add_topic(id, name)?,
            Record::Partitions { topic, first_index, partitions } => {
                self.set_partitions(topic, first_index as usize, partitions)?;
            }
            Record::RemoveTopic { id } => self.remove_topic(id),
            Record::ScramCredential { user, mechanism, credential } => {
                self.credentials.set_user(user, mechanism, credential);
            }
            Record::DelegationToken { token } => self.credentials.set_token(token),
            Record::RemoveDelegationToken { id } => self.credentials.remove_token(&id),
            Record::Quotas { entity, quotas } => self.quotas.set(entity, quotas),
            Record::TopicSettings { topic, settings } => {
                self.change_topic(topic, |topic| topic.settings = settings)?;
            }
            Record::BrokerSettings { broker, settings } if settings.is_empty() => {
                Arc::make_mut(&mut self.settings).remove(&broker);
            }
            Record::BrokerSettings { broker, settings } => {
                Arc::make_mut(&mut self.settings).insert(broker, settings);
            }
            Record::GroupSettings { group, settings } if settings.is_empty() => {
                self.group_settings.remove(&group);
            }
            Record::GroupSettings { group, settings } => {
                self.group_settings.insert(group, settings);
            }
            Record::ProducerIds { next } => self.next_producer_id = next,
            Record::AddAcl { acl } => self.acls.insert(acl),
            Record::RemoveAcl { acl } => self.acls.remove(&acl),
        }
        Ok(())
    }

    /// The records that build this image from an empty one.
    pub fn snapshot(&self) -> impl Iterator<Item = Record> {
        let head = [
            Record::Cluster { id: self.cluster_id.to_string() },
            Record::ProducerIds { next: self.next_producer_id },
        ];
        let brokers = self.brokers().chain(self.former_brokers.values()).cloned();
        let brokers = brokers
            .map(|broker| Record::RegisterBroker { broker })
            .chain(self.former_brokers.keys().map(|&id| Record::UnregisterBroker { id }));
        let settings = self.settings.iter().map(|(&broker, settings)| Record::BrokerSettings {
            broker,
            settings: settings.clone(),
        });
        let settings = settings.chain(self.group_settings.iter().map(|(group, settings)| {
            Record::GroupSettings { group: group.clone(), settings: settings.clone() }
        }));
        let settings = settings.chain(self.credentials.snapshot()).chain(self.quotas.snapshot());
        let settings =
            settings.chain(self.acls.iter().map(|acl| Record::AddAcl { acl: acl.clone() }));
        let deleted = self.deleted_oldest_first.iter().map(|&id| Record::RemoveTopic { id });
        let topics = self.topics.values().flat_map(|topic| Topic::clone(topic).into_records());
        head.into_iter().chain(brokers).chain(settings).chain(deleted).chain(topics)
    }

    fn add_topic(&mut self, id: TopicId, name: String) -> Result<(), ReplayError> {
        if self.topics.contains_key(&id) || self.topic(&name).is_some() {
            return Err(ReplayError::TopicExists(name));
        }
        let name = Arc::<str>::from(name);
        self.names_by_metric_name.insert(metric_name(&name), name.clone());
        let topic = Arc::new(Topic { id, name, partitions: Vec::new(), settings: Settings::new() });
        self.topics_by_name.insert(topic.name.clone(), topic.clone());
        self.topics.insert(id, topic);
        self.topics_digest ^= id.digest();
        Ok(())
    }

    fn set_partitions(
        &mut self,
        topic: TopicId,
        first_index: usize,
        run: Vec<Partition>,
    ) -> Result<(), ReplayError> {
        let partitions =
            &self.topics.get(&topic).ok_or(ReplayError::UnknownTopic(topic))?.partitions;
        let count_before = partitions.len();
        if first_index > count_before {
            return Err(ReplayError::PartitionGap(topic));
        }
        let added = count_replicas(&run);
        let replaced = first_index..count_before.min(first_index + run.len());
        let removed = count_replicas(&partitions[replaced.clone()]);
        self.partition_count += run.len() - replaced.len();
        self.replica_count = self.replica_count + added - removed;
        self.change_topic(topic, |topic| drop(topic.partitions.splice(replaced, run)))
    }

    fn change_partitions(
        &mut self,
        topic: TopicId,
        changes: Vec<(u32, Partition)>,
    ) -> Result<(), ReplayError> {
        let mut replica_count = self.replica_count;
        self.replica_count = self.change_topic(topic, |Topic { partitions, .. }| {
            for (index, new) in changes {
                let old =
                    partitions.get_mut(index as usize).ok_or(ReplayError::PartitionGap(topic))?;
                replica_count = replica_count + new.replicas.len() - old.replicas.len();
                *old = new;
            }
            Ok(replica_count)
        })??;
        Ok(())
    }

    fn remove_topic(&mut self, id: TopicId) {
        if let Some(topic) = self.topics.remove(&id) {
            self.topics_by_name.remove(&topic.name);
            self.names_by_metric_name.remove(&metric_name(&topic.name));
            self.topics_digest ^= id.digest();
            self.partition_count -= topic.partitions.len();
            self.replica_count -= count_replicas(&topic.partitions);
        }
        if self.deleted.insert(id).is_none() {
            self.deleted_oldest_first.push_back(id);
        }
        if self.deleted.len() > REMEMBERED_TOPIC_DELETIONS
            && let Some(oldest) = self.deleted_oldest_first.pop_front()
        {
            self.deleted.remove(&oldest);
        }
    }

    /// It leaves the map of names meanwhile, so that it is copied only if another image shares it.
    fn change_topic<T>(
        &mut self,
        id: TopicId,
        change: impl FnOnce(&mut Topic) -> T,
    ) -> Result<T, ReplayError> {
        let topic = self.topics.get_mut(&id).ok_or(ReplayError::UnknownTopic(id))?;
        self.topics_by_name.remove(&topic.name);
        let outcome = change(Arc::make_mut(topic));
        self.topics_by_name.insert(topic.name.clone(), topic.clone());
        Ok(outcome)
    }
}

fn count_replicas(partitions: &[Partition]) -> usize {
    partitions.iter().map(|partition| partition.replicas.len()).sum()
}

/// Kafka's metrics write a topic's periods as underscores, so two names that differ only so collide.
fn metric_name(topic: &str) -> String {
    topic.replace('.', "_")
}

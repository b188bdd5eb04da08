//! Metadata: the brokers, and who leads each partition. It also creates topics on first mention.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{CreateTopicsRequest, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::access::Access;
use super::cluster_view::{ClusterView, broker_ids, missing_topic_error};
use crate::coordinator::InternalTopic;
use crate::metadata::{Partition, Topic, is_internal_topic};
use crate::protocol::AclOperation::{Create, Describe};
use crate::protocol::ResourceType;
use crate::types::limits::MAX_NEW_PARTITIONS_PER_REQUEST;
use crate::types::{NodeId, TopicId};

/// The fields for ids came two versions earlier, but may not be used before this one.
const FIRST_VERSION_WITH_IDS: i16 = 12;

/// Older clients do not know LISTENER_NOT_FOUND.
const FIRST_VERSION_WITH_LISTENER_NOT_FOUND: i16 = 6;

const DENIED: ResponseError = ResponseError::TopicAuthorizationFailed;

pub async fn handle(context: &Context, request: MetadataRequest, version: i16) -> MetadataResponse {
    let (view, access) = (ClusterView::of(context), context.access());
    // Version 0 has no null list, so there an empty one means every topic.
    let mut topics = match request.topics.as_deref().filter(|it| version > 0 || !it.is_empty()) {
        None => (view.image.topics())
            .filter(|topic| access.allows(Describe, ResourceType::Topic, &topic.name))
            .map(|topic| describe(&view, topic, version))
            .collect(),
        Some(wanted) => match look_up(&view, &access, wanted, version) {
            Ok(topics) => topics,
            Err(error) => return refuse(wanted, error),
        },
    };
    if request.allow_auto_topic_creation && context.shard.config().auto_create_topics {
        deny_creations(&access, &mut topics);
        create_missing(context, &topics).await;
    }
    for topic in topics.iter_mut().filter(|topic| topic.error_code != DENIED.code()) {
        let Some(name) = &topic.name else { continue };
        topic.topic_authorized_operations = access.operations(
            request.include_topic_authorized_operations,
            ResourceType::Topic,
            name,
        );
    }
    let brokers = view.brokers().filter(|broker| !broker.fenced).map(|broker| {
        MetadataResponseBroker::default()
            .with_node_id(broker.id)
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
    });
    let on_cluster = access.cluster_operations(request.include_cluster_authorized_operations);
    MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(view.image.cluster_id().to_owned().into()))
        .with_controller_id(view.controller_id())
        .with_topics(topics)
        .with_cluster_authorized_operations(on_cluster)
}

/// As in Kafka, a request that gives any id has its names ignored.
fn look_up(
    view: &ClusterView,
    access: &Access,
    wanted: &[MetadataRequestTopic],
    version: i16,
) -> Result<Vec<MetadataResponseTopic>, ResponseError> {
    let ids: BTreeSet<_> = wanted.iter().map(|it| it.topic_id).filter(|id| !id.is_nil()).collect();
    let names: Option<BTreeSet<_>> = wanted.iter().map(|topic| topic.name.as_ref()).collect();
    let is_hidden = |name: &str| access.check(Describe, ResourceType::Topic, name).is_err();
    let by_name = |name: &TopicName| match view.image.topic(name) {
        _ if is_hidden(name) => failed(Some(name.clone()), DENIED),
        Some(topic) => describe(view, topic, version),
        None => failed(Some(name.clone()), missing_topic_error(name))
            .with_is_internal(is_internal_topic(name)),
    };
    let by_id = |id| match view.image.topic_by_id(TopicId(id)) {
        Some(topic) if is_hidden(&topic.name) => failed(None, DENIED).with_topic_id(id),
        Some(topic) => describe(view, topic, version),
        None => failed(None, ResponseError::UnknownTopicId).with_topic_id(id),
    };
    match names {
        Some(names) if ids.is_empty() => Ok(names.into_iter().map(by_name).collect()),
        _ if version < FIRST_VERSION_WITH_IDS => Err(ResponseError::InvalidRequest),
        // A topic with neither a name nor an id.
        _ if ids.is_empty() => Err(ResponseError::UnknownServerError),
        _ => Ok(ids.into_iter().map(by_id).collect()),
    }
}

fn describe(view: &ClusterView, topic: &Topic, version: i16) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..).map(|(partition, index)| {
        describe_partition(view, partition, version).with_partition_index(index)
    });
    MetadataResponseTopic::default()
        .with_name(Some(StrBytes::from(topic.name.to_string()).into()))
        .with_topic_id(topic.id.0)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
}

fn describe_partition(
    view: &ClusterView,
    partition: &Partition,
    version: i16,
) -> MetadataResponsePartition {
    // Version 0 leaves out the brokers that are down, and says that it did.
    let shown = |ids: &[NodeId]| {
        let mut ids = broker_ids(ids);
        ids.retain(|id| version > 0 || view.is_live(NodeId(id.0)));
        ids
    };
    let replicas = shown(&partition.replicas);
    let error = if view.is_live(partition.leader) {
        (replicas.len() < partition.replicas.len()).then_some(ResponseError::ReplicaNotAvailable)
    } else if partition.leader != NodeId::NONE && version >= FIRST_VERSION_WITH_LISTENER_NOT_FOUND {
        Some(ResponseError::ListenerNotFound)
    } else {
        Some(ResponseError::LeaderNotAvailable)
    };
    MetadataResponsePartition::default()
        .with_error_code(error.map_or(0, |error| error.code()))
        .with_leader_id(view.leader(partition))
        .with_leader_epoch(partition.leader_epoch.0)
        .with_replica_nodes(replicas)
        .with_isr_nodes(shown(&partition.isr))
        .with_offline_replicas(view.offline_replicas(partition))
}

fn failed(name: Option<TopicName>, error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_name(name).with_error_code(error.code())
}

fn refuse(wanted: &[MetadataRequestTopic], error: ResponseError) -> MetadataResponse {
    let topics = wanted.iter().map(|topic| {
        failed(Some(topic.name.clone().unwrap_or_default()), error).with_topic_id(topic.topic_id)
    });
    MetadataResponse::default().with_topics(topics.collect()).with_error_code(error.code())
}

/// Of the topics that were named and do not exist.
fn deny_creations(access: &Access, topics: &mut [MetadataResponseTopic]) {
    for topic in topics.iter_mut().filter(|topic| ![0, DENIED.code()].contains(&topic.error_code)) {
        if let Some(name) = &topic.name
            && !access.allows_on_cluster(Create)
            && access.check(Create, ResourceType::Topic, name).is_err()
        {
            topic.error_code = DENIED.code();
        }
    }
}

/// The reply still calls these topics unknown, as Kafka's does, but the client's retry finds them.
async fn create_missing(context: &Context, topics: &[MetadataResponseTopic]) {
    let config = context.shard.config();
    let unknown = ResponseError::UnknownTopicOrPartition.code();
    let (internal, missing): (Vec<_>, Vec<_>) =
        topics.iter().filter(|topic| topic.error_code == unknown).partition(|it| it.is_internal);
    for topic in internal.iter().filter_map(|topic| InternalTopic::named(topic.name.as_ref()?)) {
        topic.create_if_missing(&context.shard).await;
    }
    // What this broker's file sets goes before the controller's.
    let partitions = if config.num_partitions == 1 { -1 } else { config.num_partitions };
    let with_defaults = |name| {
        CreatableTopic::default()
            .with_name(name)
            .with_num_partitions(partitions)
            .with_replication_factor(config.default_replication_factor.unwrap_or(-1))
    };
    // Any that do not fit are created by the retries.
    let fitting = (MAX_NEW_PARTITIONS_PER_REQUEST / config.num_partitions as usize).max(1);
    let wanted: Vec<_> = missing
        .iter()
        .filter_map(|topic| topic.name.clone())
        .take(fitting)
        .map(with_defaults)
        .collect();
    if wanted.is_empty() {
        return;
    }
    let request = CreateTopicsRequest::default().with_topics(wanted);
    // A pause would hold up the records that share this connection.
    let (outcomes, _) =
        context.charge_mutations(true, async |it| it.create_topics(request).await).await;
    let mut failures = outcomes.into_iter().filter_map(|(name, it)| Some((name, it.err()?)));
    if let Some((name, error)) = failures.find(|it| it.1.code != ResponseError::TopicAlreadyExists)
    {
        let reason = error.message.unwrap_or_default();
        tracing::warn!("The topic {:?} was not created automatically. {reason}", name.as_str());
    }
}

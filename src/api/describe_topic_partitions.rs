//! DescribeTopicPartitions: what Metadata says of topics, a page at a time.

use std::collections::BTreeSet;
use std::ops::Range;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionResponse,
    DescribeTopicPartitionsResponseTopic as TopicResponse,
};
use kafka_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::access::Access;
use super::cluster_view::{ClusterView, broker_ids, missing_topic_error};
use crate::metadata::{Topic, is_internal_topic};
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType;

pub async fn handle(
    context: &Context,
    request: DescribeTopicPartitionsRequest,
    _version: i16,
) -> DescribeTopicPartitionsResponse {
    let names: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let cursor = request.cursor.as_ref().map(|it| (it.topic_name.as_str(), it.partition_index));
    if cursor.is_some_and(|(name, index)| index < 0 || !(names.is_empty() || names.contains(name)))
    {
        let refused = request
            .topics
            .iter()
            .map(|topic| named(&topic.name).with_error_code(ResponseError::InvalidRequest.code()));
        return DescribeTopicPartitionsResponse::default().with_topics(refused.collect());
    }
    let start = cursor.map_or(("", 0), |(name, index)| (name, index as usize));
    let limit = (request.response_partition_limit.max(1) as usize)
        .min(context.shard.config().max_request_partition_size_limit);
    let (view, access) = (ClusterView::of(context), context.access());
    if names.is_empty() {
        let all = view.image.topics_from(start.0).map(|topic| &*topic.name);
        let visible = all.filter(|name| access.allows(Describe, ResourceType::Topic, name));
        return page(&view, &access, visible, start, limit);
    }
    let (visible, denied): (Vec<&str>, Vec<&str>) = (names.range(start.0..).copied())
        .partition(|name| access.check(Describe, ResourceType::Topic, name).is_ok());
    let mut response = page(&view, &access, visible.into_iter(), start, limit);
    let code = ResponseError::TopicAuthorizationFailed.code();
    response.topics.extend(denied.into_iter().map(|name| named(name).with_error_code(code)));
    response
}

fn page<'a>(
    view: &ClusterView,
    access: &Access,
    names: impl Iterator<Item = &'a str>,
    start: (&str, usize),
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    let cursor = |name, index: usize| {
        Some(Cursor::default().with_topic_name(topic_name(name)).with_partition_index(index as i32))
    };
    for name in names {
        if room == 0 {
            return response.with_next_cursor(cursor(name, 0));
        }
        let described = named(name)
            .with_is_internal(is_internal_topic(name))
            .with_topic_authorized_operations(access.operations(true, ResourceType::Topic, name));
        let Some(topic) = view.image.topic(name) else {
            response.topics.push(described.with_error_code(missing_topic_error(name).code()));
            continue;
        };
        let first = if name == start.0 { start.1 } else { 0 };
        let indexes = first..topic.partitions.len().min(first + room);
        room -= indexes.len();
        let next = indexes.end;
        let partitions = describe_partitions(view, topic, indexes);
        response.topics.push(described.with_topic_id(topic.id.0).with_partitions(partitions));
        if next < topic.partitions.len() {
            return response.with_next_cursor(cursor(name, next));
        }
    }
    response
}

fn describe_partitions(
    view: &ClusterView,
    topic: &Topic,
    indexes: Range<usize>,
) -> Vec<PartitionResponse> {
    let describe = |index: usize| {
        let partition = &topic.partitions[index];
        PartitionResponse::default()
            .with_eligible_leader_replicas(Some(broker_ids(&partition.eligible)))
            .with_last_known_elr(Some(broker_ids(&partition.last_known)))
            .with_offline_replicas(view.offline_replicas(partition))
            .with_isr_nodes(broker_ids(&partition.isr))
            .with_replica_nodes(broker_ids(&partition.replicas))
            .with_leader_epoch(partition.leader_epoch.0)
            .with_leader_id(view.leader(partition))
            .with_partition_index(index as i32)
    };
    indexes.map(describe).collect()
}

fn named(name: &str) -> TopicResponse {
    TopicResponse::default().with_name(Some(topic_name(name)))
}

fn topic_name(name: &str) -> TopicName {
    StrBytes::from(name.to_owned()).into()
}

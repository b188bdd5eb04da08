//! ListPartitionReassignments: those under way. Unknown topics and partitions are passed over.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::cluster_view::broker_ids;
use super::error_fields::code_and_message;
use crate::metadata::Topic;
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: ListPartitionReassignmentsRequest,
    _version: i16,
) -> ListPartitionReassignmentsResponse {
    let image = context.shard.image();
    let topics = match &request.topics {
        None => {
            image.topics().filter_map(|it| ongoing(it, 0..it.partitions.len() as i32)).collect()
        }
        Some(wanted) => {
            // Repeats would let a small request ask for a reply of any size.
            let mut seen = BTreeSet::new();
            let topics = wanted.iter().filter_map(|wanted| {
                let topic = image.topic(&wanted.name)?;
                let indexes = wanted.partition_indexes.iter().copied();
                ongoing(topic, indexes.filter(|&index| seen.insert((topic.id, index))))
            });
            topics.collect()
        }
    };
    ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
}

pub fn refuse(
    request: ListPartitionReassignmentsRequest,
    error: ApiError,
    _version: i16,
) -> ListPartitionReassignmentsResponse {
    let topics = request.topics.into_iter().flatten().map(|topic| {
        let partitions = (topic.partition_indexes.into_iter())
            .map(|index| OngoingPartitionReassignment::default().with_partition_index(index));
        OngoingTopicReassignment::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    let (code, message) = code_and_message(Some(error));
    ListPartitionReassignmentsResponse::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_topics(topics.collect())
}

fn ongoing(topic: &Topic, indexes: impl Iterator<Item = i32>) -> Option<OngoingTopicReassignment> {
    let partitions = indexes.filter_map(|index| {
        let partition = topic.partition(index).filter(|partition| partition.is_reassigning())?;
        let ongoing = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(broker_ids(&partition.replicas))
            .with_adding_replicas(broker_ids(&partition.adding))
            .with_removing_replicas(broker_ids(&partition.removing));
        Some(ongoing)
    });
    let partitions: Vec<_> = partitions.collect();
    (!partitions.is_empty()).then(|| {
        let name = StrBytes::from(topic.name.to_string()).into();
        OngoingTopicReassignment::default().with_name(name).with_partitions(partitions)
    })
}

//! OffsetFetch. Up to v7 it asks about one group, in a layout of its own.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Context;
use super::access::Access;
use super::error_fields::code_of;
use crate::coordinator::group::{Groups, Reading};
use crate::coordinator::run_each;
use crate::metadata::Image;
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::{Group, Topic};
use crate::types::TopicId;

const FIRST_VERSION_WITH_A_GROUP_ERROR: i16 = 2;
const FIRST_VERSION_WITH_MANY_GROUPS: i16 = 8;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub async fn handle(
    context: &Context,
    request: OffsetFetchRequest,
    version: i16,
) -> OffsetFetchResponse {
    let topics_by_id = version >= FIRST_VERSION_WITH_TOPIC_IDS;
    let reading = Reading { topics_by_id, require_stable: request.require_stable };
    if version >= FIRST_VERSION_WITH_MANY_GROUPS {
        let groups = fetch(context, request.groups, reading).await;
        return OffsetFetchResponse::default().with_groups(groups);
    }
    let topics = request.topics.as_ref().map(|topics| {
        Vec::from_iter(topics.iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name.clone())
                .with_partition_indexes(topic.partition_indexes.clone())
        }))
    });
    let group = OffsetFetchRequestGroup::default().with_group_id(request.group_id);
    let fetched = fetch(context, vec![group.with_topics(topics)], reading).await.remove(0);
    let response = OffsetFetchResponse::default();
    if fetched.error_code == 0 || version >= FIRST_VERSION_WITH_A_GROUP_ERROR {
        let topics = fetched.topics.into_iter().map(in_older_layout);
        return response.with_error_code(fetched.error_code).with_topics(topics.collect());
    }
    let topics = request.topics.into_iter().flatten().map(|topic| {
        let partitions = topic.partition_indexes.iter().map(|&index| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(index)
                .with_committed_offset(-1)
                .with_error_code(fetched.error_code)
        });
        let partitions = partitions.collect();
        OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions)
    });
    response.with_topics(topics.collect())
}

async fn fetch(
    context: &Context,
    mut groups: Vec<OffsetFetchRequestGroup>,
    reading: Reading,
) -> Vec<OffsetFetchResponseGroup> {
    drop_repeats(&mut groups);
    let access = context.access();
    let asked = Vec::from_iter(groups.iter().map(|group| {
        let permitted = access.check(Describe, Group, &group.group_id);
        (group.group_id.clone(), group.topics.is_some(), permitted)
    }));
    let groups = groups.into_iter().zip(&asked).filter(|(_, (.., permitted))| permitted.is_ok());
    let groups = Vec::from_iter(groups.map(|(group, _)| group));
    let outcomes = run_each(
        &context.shard,
        groups,
        |group| &group.group_id,
        move |groups: &mut Groups, turn, group| groups.fetch_offsets(turn.image, group, reading),
    );
    let (mut outcomes, image) = (outcomes.await.into_iter(), context.shard.image());
    let responses = asked.into_iter().map(|(id, names_topics, permitted)| {
        let mut outcome: Result<Vec<OffsetFetchResponseTopics>, ResponseError> =
            permitted.and_then(|()| outcomes.next().expect("each group is answered").flatten());
        match &mut outcome {
            Ok(topics) if names_topics && access.is_enforced() => {
                topics.iter_mut().for_each(|topic| withhold(&access, &image, topic, reading));
            }
            Ok(topics) => topics.retain(|topic| access.allows(Describe, Topic, &topic.name)),
            Err(_) => {}
        }
        OffsetFetchResponseGroup::default()
            .with_group_id(id)
            .with_error_code(code_of(outcome.as_ref().err().copied()))
            .with_topics(outcome.unwrap_or_default())
    });
    responses.collect()
}

/// Takes out the offsets of a topic that the client has named and may not describe.
fn withhold(
    access: &Access,
    image: &Image,
    topic: &mut OffsetFetchResponseTopics,
    reading: Reading,
) {
    let name = match reading.topics_by_id {
        true => image.topic_by_id(TopicId(topic.topic_id)).map(|found| &*found.name),
        false => Some(topic.name.as_str()),
    };
    let name = name.ok_or(ResponseError::UnknownTopicId);
    let Err(error) = name.and_then(|name| access.check(Describe, Topic, name)) else { return };
    for partition in &mut topic.partitions {
        *partition = OffsetFetchResponsePartitions::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(-1)
            .with_error_code(error.code());
    }
}

/// A few bytes of request could otherwise ask for the same offsets without end.
fn drop_repeats(groups: &mut Vec<OffsetFetchRequestGroup>) {
    let mut seen = BTreeSet::new();
    groups.retain(|group| seen.insert(group.group_id.clone()));
    for topics in groups.iter_mut().filter_map(|group| group.topics.as_mut()) {
        let mut seen_by_topic = BTreeMap::<_, BTreeSet<_>>::new();
        for OffsetFetchRequestTopics { name, topic_id, partition_indexes, .. } in topics {
            let seen = seen_by_topic.entry((*topic_id, name.as_str())).or_default();
            partition_indexes.retain(|&index| seen.insert(index));
        }
    }
}

fn in_older_layout(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}

#[cfg(test)]
mod tests {
    use harness::requests::topic_name;

    use super::*;

    #[test]
    fn a_partition_is_asked_for_once_however_long_its_topic_s_name() {
        let long = "x".repeat(15 << 20);
        let topics = [(&*long, vec![0; 200_000]), ("short", vec![0]), (&*long, vec![1, 0])];
        let topics = topics.map(|(name, indexes)| {
            let topic = OffsetFetchRequestTopics::default().with_name(topic_name(name));
            topic.with_partition_indexes(indexes)
        });
        let mut groups = vec![OffsetFetchRequestGroup::default().with_topics(Some(topics.into()))];
        drop_repeats(&mut groups);
        let left = groups[0].topics.iter().flatten().map(|topic| &topic.partition_indexes[..]);
        assert_eq!(Vec::from_iter(left), [[0], [0], [1]]);
    }
}

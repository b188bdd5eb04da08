//! DescribeShareGroupOffsets: the start offsets of share-partitions, and their lag.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use kafka_protocol::ResponseError::{self, CoordinatorNotAvailable};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup as Question;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as GroupAnswer,
    DescribeShareGroupOffsetsResponsePartition as PartitionAnswer,
    DescribeShareGroupOffsetsResponseTopic as TopicAnswer,
};
use kafka_protocol::messages::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, GroupId, TopicName,
};
use kafka_protocol::protocol::StrBytes;

use super::error_fields::{code_and_message, denial, group_code_and_message};
use super::{Context, group_ids};
use crate::coordinator::group::Groups;
use crate::protocol::AclOperation::Describe;
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};
use crate::types::PartitionId;
use crate::{coordinator, runtime, survey};

const GROUPS_AT_ONCE: usize = 16;

/// Each with the indexes of its partitions.
type Topics = BTreeMap<TopicName, BTreeSet<i32>>;

pub async fn handle(
    context: &Context,
    mut request: DescribeShareGroupOffsetsRequest,
    _version: i16,
) -> DescribeShareGroupOffsetsResponse {
    // Each repeat could be answered with all of the group's partitions again.
    let mut seen = BTreeSet::new();
    request.groups.retain(|group| seen.insert(group.group_id.clone()));
    let answers = stream::iter(request.groups).map(async |question| {
        runtime::yield_now().await;
        let answer = GroupAnswer::default().with_group_id(question.group_id.clone());
        match describe(context, question).await {
            Ok(topics) => answer.with_topics(topics),
            Err(error) => {
                let (code, message) = group_code_and_message(error);
                answer.with_error_code(code).with_error_message(message)
            }
        }
    });
    let answers = answers.buffered(GROUPS_AT_ONCE).collect().await;
    DescribeShareGroupOffsetsResponse::default().with_groups(answers)
}

async fn describe(context: &Context, question: Question) -> Result<Vec<TopicAnswer>, ApiError> {
    let (access, id) = (context.access(), &question.group_id);
    access.check(Describe, Group, id)?;
    if !id.is_empty() {
        group_ids::check_share(id)?;
    }
    let mut topics = Topics::new();
    match question.topics {
        Some(named) => named.into_iter().for_each(|topic| {
            topics.entry(topic.topic_name).or_default().extend(topic.partitions);
        }),
        None => topics = all_topics(context, id).await?,
    }
    let is_denied = |name: &TopicName, _: &mut _| access.check(Describe, Topic, name).is_err();
    let denied = Vec::from_iter(topics.extract_if(.., is_denied));

    let image = context.shard.image();
    let id_of = |name: &TopicName, index| {
        let topic = image.topic(name)?;
        topic.partition(index).map(|_| PartitionId { topic: topic.id, index })
    };
    let existing = topics
        .iter()
        .flat_map(|(name, indexes)| indexes.iter().filter_map(move |&index| id_of(name, index)));
    let existing = Vec::from_iter(existing);
    // Any other code would be taken to be about the group's own coordinator.
    let standings = survey::share_standings(&context.shard, id, &existing).await;
    let mut standings = standings.map_err(|_| CoordinatorNotAvailable)?.into_iter();

    let mut answers = Vec::new();
    for (name, indexes) in topics {
        let partitions = indexes.into_iter().map(|index| {
            let Some(standing) = id_of(&name, index).and_then(|_| standings.next()?) else {
                return without_offset(index);
            };
            without_offset(index)
                .with_start_offset(standing.summary.start_offset.0)
                .with_leader_epoch(standing.summary.leader_epoch.0)
                .with_lag(standing.lag.map_or(-1, |lag| lag as i64))
        });
        let id = image.topic(&name).map(|topic| topic.id).unwrap_or_default();
        let answer = TopicAnswer::default().with_topic_id(id.0);
        answers.push(answer.with_partitions(partitions.collect()).with_topic_name(name));
    }
    let (code, message) = code_and_message(Some(denial(Topic.denial())));
    answers.extend(denied.into_iter().map(|(name, indexes)| {
        let refusal =
            |index| without_offset(index).with_error_code(code).with_error_message(message.clone());
        let partitions = indexes.into_iter().map(refusal).collect();
        TopicAnswer::default().with_topic_name(name).with_partitions(partitions)
    }));
    Ok(answers)
}

/// Those for which the group has a state, and that the client may describe.
async fn all_topics(context: &Context, id: &GroupId) -> Result<Topics, ResponseError> {
    let group = id.clone();
    let listing = coordinator::run(&context.shard, id, move |groups: &mut Groups, _| {
        Vec::from_iter(groups.share_partitions(&group))
    });
    let (partitions, image, access) = (listing.await?, context.shard.image(), context.access());
    let topics = partitions.chunk_by(|one, next| one.topic == next.topic).filter_map(|run| {
        let name = &image.topic_by_id(run[0].topic)?.name;
        let indexes = run.iter().map(|partition| partition.index).collect();
        let is_visible = access.allows(Describe, Topic, name);
        is_visible.then(|| (StrBytes::from(name.to_string()).into(), indexes))
    });
    Ok(topics.collect())
}

fn without_offset(index: i32) -> PartitionAnswer {
    PartitionAnswer::default().with_partition_index(index).with_start_offset(-1)
}

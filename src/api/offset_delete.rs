//! OffsetDelete.

use kafka_protocol::ResponseError::{self, GroupSubscribedToTopic, UnknownTopicOrPartition};
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition as Partition, OffsetDeleteResponseTopic as Topic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::error_fields::code_of;
use super::{Context, group_ids};
use crate::coordinator::group::Groups;
use crate::coordinator::run;
use crate::protocol::AclOperation::{Delete, Read};
use crate::protocol::ResourceType::{self, Group};

pub async fn handle(
    context: &Context,
    request: OffsetDeleteRequest,
    _version: i16,
) -> OffsetDeleteResponse {
    let mut topics = Vec::from_iter(request.topics.into_iter().map(|topic| {
        let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
        (topic.name.0, Vec::from_iter(indexes))
    }));
    let (id, access, mut denied) = (request.group_id, context.access(), Vec::new());
    let deleting = async {
        access.check(Delete, Group, &id).and(group_ids::check(&id))?;
        let is_denied = |name: &str| access.check(Read, ResourceType::Topic, name).is_err();
        denied.extend(topics.extract_if(.., |(name, _)| is_denied(name)));
        run(&context.shard, &id.clone(), move |groups: &mut Groups, turn| {
            let subscribed = groups.delete_offsets(turn, &id, &topics)?;
            Ok::<_, ResponseError>(topics.into_iter().zip(subscribed))
        })
        .await?
    };
    let topics = match deleting.await {
        Ok(topics) => topics,
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let image = context.shard.image();
    // Whether the group is subscribed to a topic is not told of one that is denied.
    let topics = topics.map(|(topic, is_subscribed)| (topic, Some(is_subscribed)));
    let topics = topics.chain(denied.into_iter().map(|topic| (topic, None)));
    let topics = topics.map(|((name, indexes), is_subscribed)| {
        let topic = image.topic(&name);
        let partitions = indexes.into_iter().map(|index| {
            let error = match (is_subscribed, topic.and_then(|topic| topic.partition(index))) {
                (None, _) => Some(ResponseError::TopicAuthorizationFailed),
                (Some(is_subscribed), Some(_)) => is_subscribed.then_some(GroupSubscribedToTopic),
                (_, None) => Some(UnknownTopicOrPartition),
            };
            Partition::default().with_partition_index(index).with_error_code(code_of(error))
        });
        Topic::default().with_name(name.into()).with_partitions(partitions.collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}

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

pub async fn handle(
    context: &Context,
    request: OffsetDeleteRequest,
    _version: i16,
) -> OffsetDeleteResponse {
    let topics = Vec::from_iter(request.topics.into_iter().map(|topic| {
        let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
        (topic.name.0, Vec::from_iter(indexes))
    }));
    let id = request.group_id;
    let deleting = async {
        group_ids::check(&id)?;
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
    let topics = topics.map(|((name, indexes), is_subscribed)| {
        let topic = image.topic(&name);
        let partitions = indexes.into_iter().map(|index| {
            let error = match topic.and_then(|topic| topic.partition(index)) {
                Some(_) => is_subscribed.then_some(GroupSubscribedToTopic),
                None => Some(UnknownTopicOrPartition),
            };
            Partition::default().with_partition_index(index).with_error_code(code_of(error))
        });
        Topic::default().with_name(name.into()).with_partitions(partitions.collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}

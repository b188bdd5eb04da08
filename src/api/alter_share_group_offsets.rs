//! AlterShareGroupOffsets: sets where an empty share group starts, and forgets what it has delivered.

use kafka_protocol::ResponseError::{InvalidRequest, UnknownTopicOrPartition};
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition as PartitionAnswer,
    AlterShareGroupOffsetsResponseTopic as TopicAnswer,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse};

use super::error_fields::{code_and_message, denial, group_code_and_message};
use super::{Context, group_ids};
use crate::coordinator;
use crate::coordinator::group::Groups;
use crate::protocol::AclOperation::Read;
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};
use crate::types::{Offset, PartitionId};

pub async fn handle(
    context: &Context,
    request: AlterShareGroupOffsetsRequest,
    _version: i16,
) -> AlterShareGroupOffsetsResponse {
    let response = AlterShareGroupOffsetsResponse::default();
    match serve(context, request).await.map_err(group_code_and_message) {
        Ok(topics) => response.with_responses(topics),
        Err((code, message)) => response.with_error_code(code).with_error_message(message),
    }
}

async fn serve(
    context: &Context,
    AlterShareGroupOffsetsRequest { group_id, topics, .. }: AlterShareGroupOffsetsRequest,
) -> Result<Vec<TopicAnswer>, ApiError> {
    let (access, image) = (context.access(), context.shard.image());
    access.check(Read, Group, &group_id).map_err(denial)?;
    group_ids::check_share(&group_id)?;
    let (mut offsets, mut answers) = (Vec::new(), Vec::new());
    let unknown = || ApiError::new(UnknownTopicOrPartition, "No such partition.");
    for asked in topics {
        let permitted = access.check(Read, Topic, &asked.topic_name).map_err(denial);
        let topic = permitted.and_then(|()| image.topic(&asked.topic_name).ok_or_else(unknown));
        let partitions = asked.partitions.iter().map(|partition| {
            let (index, offset) = (partition.partition_index, Offset(partition.start_offset));
            let outcome = topic.clone().and_then(|topic| {
                topic.partition(index).ok_or_else(unknown)?;
                if offset < Offset::NONE {
                    return Err(ApiError::new(InvalidRequest, "The offset is below -1."));
                }
                offsets.push((PartitionId { topic: topic.id, index }, offset));
                Ok(())
            });
            let (code, message) = code_and_message(outcome.err());
            let answer = PartitionAnswer::default().with_partition_index(index);
            answer.with_error_code(code).with_error_message(message)
        });
        let answer = TopicAnswer::default().with_partitions(partitions.collect());
        let id = topic.map(|topic| topic.id).unwrap_or_default();
        answers.push(answer.with_topic_name(asked.topic_name).with_topic_id(id.0));
    }
    let id = group_id.clone();
    let resetting =
        coordinator::run(&context.shard, &group_id, move |groups: &mut Groups, turn| {
            groups.reset_share_offsets(&id, &offsets, turn)
        });
    let pending = resetting.await??;
    pending.outcome().await?;
    Ok(answers)
}

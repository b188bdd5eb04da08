//! DeleteShareGroupOffsets: an empty share group forgets all about some topics.

use kafka_protocol::ResponseError::UnknownTopicOrPartition;
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic as TopicAnswer;
use kafka_protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};

use super::error_fields::{code_and_message, denial, group_code_and_message};
use super::{Context, group_ids};
use crate::coordinator;
use crate::coordinator::group::Groups;
use crate::protocol::AclOperation::{Delete, Read};
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};

pub async fn handle(
    context: &Context,
    request: DeleteShareGroupOffsetsRequest,
    _version: i16,
) -> DeleteShareGroupOffsetsResponse {
    let response = DeleteShareGroupOffsetsResponse::default();
    match serve(context, request).await.map_err(group_code_and_message) {
        Ok(topics) => response.with_responses(topics),
        Err((code, message)) => response.with_error_code(code).with_error_message(message),
    }
}

async fn serve(
    context: &Context,
    DeleteShareGroupOffsetsRequest { group_id, topics, .. }: DeleteShareGroupOffsetsRequest,
) -> Result<Vec<TopicAnswer>, ApiError> {
    let (access, image) = (context.access(), context.shard.image());
    access.check(Delete, Group, &group_id).map_err(denial)?;
    group_ids::check_share(&group_id)?;
    let found = Vec::from_iter(topics.iter().map(|asked| {
        let permitted = access.check(Read, Topic, &asked.topic_name);
        permitted.map(|()| image.topic(&asked.topic_name).map(|topic| topic.id))
    }));
    let mut deleted = found.iter().filter_map(|found| found.ok()?).collect();
    if found.iter().any(Result::is_ok) {
        let (id, doomed) = (group_id.clone(), deleted);
        let deleting =
            coordinator::run(&context.shard, &group_id, move |groups: &mut Groups, turn| {
                groups.delete_share_offsets(&id, doomed, turn)
            });
        let pending;
        (pending, deleted) = deleting.await??;
        pending.outcome().await?;
    }
    let unknown = |message| ApiError::new(UnknownTopicOrPartition, message);
    let answers = topics.into_iter().zip(found).map(|(asked, found)| {
        let outcome = match found {
            Err(error) => Err(denial(error)),
            Ok(None) => Err(unknown("No such topic.")),
            Ok(Some(id)) if deleted.contains(&id) => Ok(id),
            Ok(Some(_)) => Err(unknown("The group has no offsets for it.")),
        };
        let id = outcome.as_ref().copied().unwrap_or_default();
        let (code, message) = code_and_message(outcome.err());
        let answer = TopicAnswer::default().with_topic_name(asked.topic_name).with_topic_id(id.0);
        answer.with_error_code(code).with_error_message(message)
    });
    Ok(answers.collect())
}

//! DeleteTopics: by name, and from version 6 by id too.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::Context;
use super::error_fields::code_and_message;
use crate::types::TopicId;

/// Older clients do not know TOPIC_DELETION_DISABLED.
const FIRST_VERSION_WITH_DELETION_DISABLED: i16 = 3;

pub async fn handle(
    context: &Context,
    request: DeleteTopicsRequest,
    version: i16,
) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| (Some(name), TopicId::default()));
    let by_either = request.topics.into_iter().map(|topic| (topic.name, TopicId(topic.topic_id)));
    let outcomes =
        context.shard.controller().delete_topics(by_name.chain(by_either).collect()).await;
    let results = outcomes.into_iter().map(|((name, id), mut outcome)| {
        if let Err(error) = &mut outcome
            && error.code == ResponseError::TopicDeletionDisabled
            && version < FIRST_VERSION_WITH_DELETION_DISABLED
        {
            error.code = ResponseError::InvalidRequest;
        }
        let (code, message) = code_and_message(outcome.err());
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id.0)
            .with_error_code(code)
            .with_error_message(message)
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

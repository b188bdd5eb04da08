//! DeleteTopics: by name, and from version 6 by id too.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::access::Access;
use super::error_fields::{code_and_message, denial};
use crate::controller::NameAndId;
use crate::metadata::Image;
use crate::protocol::AclOperation::{Delete, Describe};
use crate::protocol::ApiError;
use crate::protocol::ResourceType::Topic;
use crate::types::TopicId;

/// Older clients do not know TOPIC_DELETION_DISABLED.
const FIRST_VERSION_WITH_DELETION_DISABLED: i16 = 3;

const FIRST_VERSION_WITH_QUOTA_EXCEEDED: i16 = 5;

pub async fn handle(
    context: &Context,
    request: DeleteTopicsRequest,
    version: i16,
) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| (Some(name), TopicId::default()));
    let by_either = request.topics.into_iter().map(|topic| (topic.name, TopicId(topic.topic_id)));
    let (mut wanted, mut outcomes) = (Vec::from_iter(by_name.chain(by_either)), Vec::new());
    let (access, image) = (context.access(), context.shard.image());
    if !access.allows_on_cluster(Delete) {
        wanted.retain(|topic| {
            let refused = refusal(&access, &image, topic);
            refused.map(|(topic, error)| outcomes.push((topic, Err(error)))).is_none()
        });
    }
    if !wanted.is_empty() {
        let can_be_refused = version >= FIRST_VERSION_WITH_QUOTA_EXCEEDED;
        outcomes.extend(
            context.mutate(can_be_refused, async |it| it.delete_topics(wanted).await).await,
        );
    }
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

/// Only a client that may describe a topic learns its name, or that there is none of that name.
fn refusal(
    access: &Access,
    image: &Image,
    (name, id): &NameAndId,
) -> Option<(NameAndId, ApiError)> {
    let unknown = |code| ApiError::new(code, "The topic does not exist.");
    match (name, id.0.is_nil()) {
        (Some(given), true) => {
            let checked = access.check(Describe, Topic, given).map_err(denial).and_then(|()| {
                if image.topic(given).is_none() && !access.allows(Delete, Topic, given) {
                    return Err(unknown(ResponseError::UnknownTopicOrPartition));
                }
                access.check(Delete, Topic, given).map_err(denial)
            });
            Some(((name.clone(), *id), checked.err()?))
        }
        (None, false) => {
            // The controller may know an id that this node cannot yet put a name to.
            let Some(topic) = image.topic_by_id(*id) else {
                return Some(((None, *id), unknown(ResponseError::UnknownTopicId)));
            };
            let error = access.check(Delete, Topic, &topic.name).err()?;
            let shown = access.allows(Describe, Topic, &topic.name);
            let name = shown.then(|| StrBytes::from(topic.name.to_string()).into());
            Some(((name, *id), denial(error)))
        }
        // The controller refuses it.
        _ => None,
    }
}

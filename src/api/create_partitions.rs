//! CreatePartitions: more partitions for existing topics.

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Context;
use super::error_fields::code_and_message;
use crate::protocol::AclOperation::Alter;
use crate::protocol::ResourceType::Topic;

const FIRST_VERSION_WITH_QUOTA_EXCEEDED: i16 = 3;

pub async fn handle(
    context: &Context,
    mut request: CreatePartitionsRequest,
    version: i16,
) -> CreatePartitionsResponse {
    let (access, mut outcomes) = (context.access(), Vec::new());
    request.topics.retain(|topic| {
        let checked = access.check(Alter, Topic, &topic.name);
        checked.map_err(|error| outcomes.push((topic.name.clone(), Err(error.into())))).is_ok()
    });
    if !request.topics.is_empty() {
        let can_be_refused = version >= FIRST_VERSION_WITH_QUOTA_EXCEEDED;
        outcomes.extend(
            context.mutate(can_be_refused, async |it| it.create_partitions(request).await).await,
        );
    }
    let results = outcomes.into_iter().map(|(name, outcome)| {
        let (code, message) = code_and_message(outcome.err());
        CreatePartitionsTopicResult::default()
            .with_name(name)
            .with_error_code(code)
            .with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

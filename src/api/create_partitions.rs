//! CreatePartitions: more partitions for existing topics.

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Context;
use super::error_fields::code_and_message;

pub async fn handle(
    context: &Context,
    request: CreatePartitionsRequest,
    _version: i16,
) -> CreatePartitionsResponse {
    let outcomes = context.shard.controller().create_partitions(request).await;
    let results = outcomes.into_iter().map(|(name, outcome)| {
        let (code, message) = code_and_message(outcome.err());
        CreatePartitionsTopicResult::default()
            .with_name(name)
            .with_error_code(code)
            .with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

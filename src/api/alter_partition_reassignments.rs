//! AlterPartitionReassignments: begins, redirects or cancels the moving of replicas.

use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::Context;
use super::error_fields::code_and_message;
use crate::controller::{PartitionOutcomes, Targets, refuse_all};
use crate::protocol::ApiError;
use crate::types::NodeId;

pub async fn handle(
    context: &Context,
    request: AlterPartitionReassignmentsRequest,
    _version: i16,
) -> AlterPartitionReassignmentsResponse {
    if request.topics.is_empty() {
        return AlterPartitionReassignmentsResponse::default();
    }
    let may_change_factor = request.allow_replication_factor_change;
    let targets = targets(request);
    let outcomes = context.shard.controller().reassign(targets.clone(), may_change_factor).await;
    response(&targets, outcomes).with_allow_replication_factor_change(may_change_factor)
}

pub fn refuse(
    request: AlterPartitionReassignmentsRequest,
    error: ApiError,
    _version: i16,
) -> AlterPartitionReassignmentsResponse {
    response(&targets(request), Err(error))
}

fn targets(request: AlterPartitionReassignmentsRequest) -> Targets {
    let target = |partition: &ReassignablePartition| {
        let brokers = partition.replicas.as_ref();
        (partition.partition_index, brokers.map(|it| it.iter().map(|id| NodeId(id.0)).collect()))
    };
    let topics = request.topics.into_iter();
    topics.map(|topic| (topic.name, topic.partitions.iter().map(target).collect())).collect()
}

fn response(
    targets: &Targets,
    outcomes: Result<PartitionOutcomes, ApiError>,
) -> AlterPartitionReassignmentsResponse {
    let (code, message) = code_and_message(outcomes.as_ref().err().cloned());
    let outcomes = outcomes.unwrap_or_else(|error| refuse_all(targets, &error));
    let responses = outcomes.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(index, outcome)| {
            let (code, message) = code_and_message(outcome.err());
            ReassignablePartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(code)
                .with_error_message(message)
        });
        ReassignableTopicResponse::default().with_name(name).with_partitions(partitions.collect())
    });
    AlterPartitionReassignmentsResponse::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_responses(responses.collect())
}

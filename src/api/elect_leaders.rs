//! ElectLeaders: preferred leaders, and from version 1 unclean elections.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::Context;
use super::error_fields::code_and_message;
use crate::controller::{ByTopic, Election, PartitionOutcomes, refuse_all};
use crate::protocol::ApiError;

const FIRST_VERSION_WITH_ERROR_CODE: i16 = 1;

pub async fn handle(
    context: &Context,
    request: ElectLeadersRequest,
    version: i16,
) -> ElectLeadersResponse {
    if request.topic_partitions.as_ref().is_some_and(Vec::is_empty) {
        return ElectLeadersResponse::default();
    }
    let wanted = wanted(&request);
    let elect = |election| context.shard.controller().elect_leaders(election, wanted.clone());
    let outcomes = match request.election_type {
        0 => elect(Election::Preferred).await,
        1 => elect(Election::Unclean).await,
        _ => Err(ApiError::new(ResponseError::InvalidRequest, "The type of election is unknown.")),
    };
    response(wanted, outcomes, version)
}

pub fn refuse(request: ElectLeadersRequest, error: ApiError, version: i16) -> ElectLeadersResponse {
    response(wanted(&request), Err(error), version)
}

fn wanted(request: &ElectLeadersRequest) -> Option<ByTopic<()>> {
    let indexes = |indexes: &[i32]| indexes.iter().map(|&index| (index, ())).collect();
    let topics = request.topic_partitions.as_ref()?.iter();
    Some(topics.map(|topic| (topic.topic.clone(), indexes(&topic.partitions))).collect())
}

fn response(
    wanted: Option<ByTopic<()>>,
    outcomes: Result<PartitionOutcomes, ApiError>,
    version: i16,
) -> ElectLeadersResponse {
    let mut response = ElectLeadersResponse::default();
    let outcomes = outcomes.unwrap_or_else(|error| {
        if version >= FIRST_VERSION_WITH_ERROR_CODE {
            response.error_code = error.code.code();
        }
        refuse_all(&wanted.unwrap_or_default(), &error)
    });
    let results = outcomes.into_iter().map(|(topic, partitions)| {
        let results = partitions.into_iter().map(|(index, outcome)| {
            let (code, message) = code_and_message(outcome.err());
            PartitionResult::default()
                .with_partition_id(index)
                .with_error_code(code)
                .with_error_message(message)
        });
        ReplicaElectionResult::default().with_topic(topic).with_partition_result(results.collect())
    });
    response.with_replica_election_results(results.collect())
}

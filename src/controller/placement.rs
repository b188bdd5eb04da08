//! Pure: which brokers hold a new partition, and how many partitions there may be.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;

use crate::config::BrokerConfig;
use crate::metadata::{Image, Partition};
use crate::protocol::ApiError;
use crate::types::NodeId;
use crate::types::limits::{MAX_NEW_PARTITIONS_PER_REQUEST, MAX_PARTITIONS};

/// What a topic gets when neither it nor the settings ask otherwise and there are brokers enough.
const SAFE_REPLICATION_FACTOR: usize = 3;

pub fn default_replication_factor(image: &Image, config: &BrokerConfig) -> i16 {
    let possible = image.brokers().len().clamp(1, SAFE_REPLICATION_FACTOR);
    config.default_replication_factor.unwrap_or(possible as i16)
}

/// Deals partitions out to the brokers in turn, going on from where the last topic ended.
pub fn place(image: &Image, count: usize, replicas: usize) -> Result<Vec<Partition>, ApiError> {
    let brokers: Vec<NodeId> = image.brokers().map(|broker| broker.id).collect();
    if replicas > brokers.len() {
        let message = format!(
            "A replication factor of {replicas} needs that many brokers, and the cluster has {}.",
            brokers.len()
        );
        return Err(ApiError::new(ResponseError::InvalidReplicationFactor, message));
    }
    check_total(image, count)?;
    let partition = |turn| {
        Partition::new((turn..turn + replicas).map(|turn| brokers[turn % brokers.len()]).collect())
    };
    Ok((image.partition_count()..).take(count).map(partition).collect())
}

/// The partitions that a client laid out itself, each of which must have `replicas` brokers.
pub fn accept<'a>(
    image: &Image,
    assignments: impl ExactSizeIterator<Item = &'a [BrokerId]>,
    replicas: usize,
) -> Result<Vec<Partition>, ApiError> {
    check_total(image, assignments.len())?;
    assignments.map(|brokers| accept_one(image, brokers, replicas)).collect()
}

fn accept_one(image: &Image, brokers: &[BrokerId], replicas: usize) -> Result<Partition, ApiError> {
    if brokers.is_empty() {
        return Err(invalid_assignment("A partition is assigned to no broker."));
    }
    let mut seen = BTreeSet::new();
    for &BrokerId(id) in brokers {
        if image.broker(NodeId(id)).is_none() {
            return Err(invalid_assignment(format!("Broker {id} is not registered.")));
        }
        if !seen.insert(id) {
            return Err(invalid_assignment(format!("A partition names broker {id} twice.")));
        }
    }
    if brokers.len() != replicas {
        let message = format!("Every partition of this topic must have {replicas} replica(s).");
        return Err(invalid_assignment(message));
    }
    Ok(Partition::new(brokers.iter().map(|broker| NodeId(broker.0)).collect()))
}

pub fn invalid_assignment(message: impl Into<String>) -> ApiError {
    ApiError::new(ResponseError::InvalidReplicaAssignment, message)
}

pub fn check_request_size(new_partitions: usize) -> Result<(), ApiError> {
    if new_partitions > MAX_NEW_PARTITIONS_PER_REQUEST {
        let message = format!(
            "One request may create {MAX_NEW_PARTITIONS_PER_REQUEST} partitions, and this one asks \
             for {new_partitions}."
        );
        return Err(ApiError::new(ResponseError::PolicyViolation, message));
    }
    Ok(())
}

fn check_total(image: &Image, new_partitions: usize) -> Result<(), ApiError> {
    let existing = image.partition_count();
    if existing + new_partitions > MAX_PARTITIONS {
        let message = format!(
            "A cluster may hold {MAX_PARTITIONS} partitions. This one has {existing}, so \
             {new_partitions} more do not fit."
        );
        return Err(ApiError::new(ResponseError::PolicyViolation, message));
    }
    Ok(())
}

//! Pure: which brokers hold a new partition, and how many partitions there may be.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;

use super::retirement;
use crate::config::BrokerConfig;
use crate::metadata::{Broker, Image, Partition, Placement};
use crate::protocol::ApiError;
use crate::types::NodeId;
use crate::types::limits::{MAX_NEW_PARTITIONS_PER_REQUEST, MAX_PARTITIONS};

/// What a topic gets when neither it nor the settings ask otherwise and there are brokers enough.
pub const SAFE_REPLICATION_FACTOR: usize = 3;

pub fn default_replication_factor(image: &Image, config: &BrokerConfig) -> i16 {
    config.default_replication_factor.unwrap_or(safe_replication_factor(image, config))
}

/// Fenced brokers count, and so do voters that have yet to register: an outage lowers nothing.
pub fn safe_replication_factor(image: &Image, config: &BrokerConfig) -> i16 {
    image.brokers().len().max(config.configured_voters).clamp(1, SAFE_REPLICATION_FACTOR) as i16
}

struct Candidate {
    id: NodeId,
    rack: usize,
    /// How many of the new replicas it holds.
    load: usize,
}

/// Leaders are dealt out in turn, going on from where the last topic ended. Each follower goes to
/// the rack that has the fewest of that partition's replicas, and there to the least loaded broker.
/// A broker that is down gets replicas only when the others are too few.
pub fn place(image: &Image, count: usize, replicas: usize) -> Result<Vec<Partition>, ApiError> {
    let (mut candidates, active) = candidates(image);
    let refuse = |message| Err(ApiError::new(ResponseError::InvalidReplicationFactor, message));
    if replicas > candidates.len() {
        let which = if candidates.len() < image.brokers().len() { " in service" } else { "" };
        return refuse(format!(
            "A replication factor of {replicas} needs that many brokers, and the cluster has {}{which}.",
            candidates.len()
        ));
    }
    if active == 0 {
        return refuse("Every broker is fenced or shutting down.".to_owned());
    }
    check_total(image, count, replicas)?;
    let turns = image.partition_count()..image.partition_count() + count;
    turns.clone().for_each(|turn| candidates[turn % active].load += 1);
    let partition = |turn| new_partition(image, choose(&mut candidates, active, turn, replicas));
    turns.map(partition).collect()
}

/// The active brokers, with racks alternating, then the others; and how many are active.
fn candidates(image: &Image) -> (Vec<Candidate>, usize) {
    let mut racks = BTreeMap::new();
    let mut ranked = Vec::new();
    for broker in image.brokers().filter(|broker| !image.is_decommissioned(broker.id)) {
        let next_rack = racks.len();
        let (rack, members) = racks.entry(&broker.rack).or_insert((next_rack, 0));
        ranked.push((!broker.is_active(), *members, *rack, broker.id));
        *members += usize::from(broker.is_active());
    }
    ranked.sort_unstable();
    let active = ranked.partition_point(|&(down, ..)| !down);
    (ranked.into_iter().map(|(.., rack, id)| Candidate { id, rack, load: 0 }).collect(), active)
}

fn choose(candidates: &mut [Candidate], active: usize, turn: usize, count: usize) -> Vec<NodeId> {
    let leader = turn % active;
    let mut others: Vec<usize> = (leader + 1..active).chain(0..leader).collect();
    // Ties fall differently in each round, so that a broker's partitions fail over to all others.
    others.rotate_left(turn / active % (active - 1).max(1));
    others.extend(active..candidates.len());
    let mut in_rack = vec![0; candidates.len()];
    in_rack[candidates[leader].rack] = 1;
    let mut chosen = vec![candidates[leader].id];
    while chosen.len() < count {
        let cost = |&(_, &other): &(usize, &usize)| {
            (other >= active, in_rack[candidates[other].rack], candidates[other].load)
        };
        let (place, _) = others.iter().enumerate().min_by_key(cost).expect("brokers are enough");
        let follower = &mut candidates[others.remove(place)];
        follower.load += 1;
        in_rack[follower.rack] += 1;
        chosen.push(follower.id);
    }
    chosen
}

fn new_partition(image: &Image, replicas: Vec<NodeId>) -> Result<Partition, ApiError> {
    let mut isr = replicas.clone();
    isr.retain(|&id| image.broker(id).is_some_and(Broker::is_active));
    if isr.is_empty() {
        return Err(invalid_assignment("Every broker of a partition is fenced or shutting down."));
    }
    Ok(Partition { replicas, ..Partition::new(isr) })
}

/// The partitions that a client laid out itself, each of which must have `replicas` brokers.
pub fn accept<'a>(
    image: &Image,
    assignments: impl ExactSizeIterator<Item = &'a [BrokerId]>,
    replicas: usize,
) -> Result<Vec<Partition>, ApiError> {
    check_total(image, assignments.len(), replicas)?;
    assignments.map(|brokers| accept_one(image, brokers, replicas)).collect()
}

fn accept_one(image: &Image, brokers: &[BrokerId], replicas: usize) -> Result<Partition, ApiError> {
    let brokers: Vec<_> = brokers.iter().map(|broker| NodeId(broker.0)).collect();
    check_brokers(image, &brokers)?;
    if brokers.len() != replicas {
        let message = format!("Every partition of this topic must have {replicas} replica(s).");
        return Err(invalid_assignment(message));
    }
    retirement::check_receivers(image, brokers.iter().copied())?;
    Ok(Partition { placement: Placement::Pinned, ..new_partition(image, brokers)? })
}

/// Whether these brokers can be a partition's replicas.
pub fn check_brokers(image: &Image, brokers: &[NodeId]) -> Result<(), ApiError> {
    if brokers.is_empty() {
        return Err(invalid_assignment("A partition is assigned to no broker."));
    }
    let mut seen = BTreeSet::new();
    for &id in brokers {
        if image.broker(id).is_none() {
            return Err(invalid_assignment(format!("Broker {id} is not registered.")));
        }
        if !seen.insert(id) {
            return Err(invalid_assignment(format!("A partition names broker {id} twice.")));
        }
    }
    Ok(())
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

fn check_total(image: &Image, new_partitions: usize, replicas: usize) -> Result<(), ApiError> {
    let existing = image.partition_count();
    if existing + new_partitions > MAX_PARTITIONS {
        let message = format!(
            "A cluster may hold {MAX_PARTITIONS} partitions. This one has {existing}, so \
                          {new_partitions} more do not fit."
        );
        return Err(ApiError::new(ResponseError::PolicyViolation, message));
    }
    let (held, added) = (image.replica_count(), new_partitions * replicas);
    let room: usize = image.brokers().map(|broker| broker.max_replicas as usize).sum();
    if held + added > room {
        let message = format!(
            "The brokers' memory has room for {room} replicas. They hold {held}, so {added} more do \
             not fit. Add a broker, or raise hotspool.memory.bytes."
        );
        return Err(ApiError::new(ResponseError::PolicyViolation, message));
    }

    Ok(())
}

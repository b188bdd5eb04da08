//! AddPartitionsToTxn. Clients send it up to version 3. From version 4 the leaders of partitions
//! do, for many transactions at once, and may ask only whether the partitions have been added.

use futures::{StreamExt, stream};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::Context;
use super::error_fields::fencing_code;
use crate::coordinator::transaction::{self, Addition, Partitions, Producer, Protocol};
use crate::metadata::is_internal_topic;
use crate::protocol::AclOperation::Write;
use crate::protocol::ResourceType::TransactionalId;
use crate::protocol::TopicKey;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
const FIRST_VERSION_FOR_BROKERS: i16 = 4;

/// Each writes its transaction's whole list of partitions, which is held until it is committed.
const ADDITIONS_AT_ONCE: usize = 64;

pub async fn handle(
    context: &Context,
    request: AddPartitionsToTxnRequest,
    version: i16,
) -> AddPartitionsToTxnResponse {
    let response = AddPartitionsToTxnResponse::default();
    if version < FIRST_VERSION_FOR_BROKERS {
        let wanted = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        let result = add(context, wanted, version).await;
        return response.with_results_by_topic_v3_and_below(result.topic_results);
    }
    if let Err(error) = context.check_is_broker() {
        return response.with_error_code(error.code());
    }
    let results = request.transactions.into_iter().map(|wanted| add(context, wanted, version));
    response.with_results_by_transaction(
        stream::iter(results).buffered(ADDITIONS_AT_ONCE).collect().await,
    )
}

async fn add(
    context: &Context,
    wanted: AddPartitionsToTxnTransaction,
    version: i16,
) -> AddPartitionsToTxnResult {
    let (shard, mut partitions) = (&context.shard, Partitions::new());
    // A broker has checked its own client.
    let access = (version < FIRST_VERSION_FOR_BROKERS).then(|| context.access());
    let permitted = (access.as_ref())
        .map_or(Ok(()), |access| access.check(Write, TransactionalId, &wanted.transactional_id));
    let routes = Vec::from_iter(wanted.topics.iter().map(|topic| {
        let name = TopicKey::Name(topic.name.0.clone());
        permitted?;
        match &access {
            None => shard.route(&name),
            // Offsets join a transaction through AddOffsetsToTxn, which checks their group.
            Some(_) if is_internal_topic(&topic.name) => {
                Err(ResponseError::TopicAuthorizationFailed)
            }
            Some(access) => access.route(shard, Write, &name),
        }
    }));
    let unusable = |place: usize, index| match &routes[place] {
        Ok(route) => route.locate(index).err(),
        Err(error) => Some(*error),
    };
    let all_usable = |(place, topic): (usize, &AddPartitionsToTxnTopic)| {
        topic.partitions.iter().all(|&index| unusable(place, index).is_none())
    };
    let outcome = if permitted.is_ok() && wanted.topics.iter().enumerate().all(all_usable) {
        for topic in wanted.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            partitions.entry(topic.name.as_str().into()).or_default().extend(&topic.partitions);
        }
        let protocol = match version {
            ..FIRST_VERSION_FOR_BROKERS => Some(Protocol::Older),
            _ => (!wanted.verify_only).then_some(Protocol::EpochPerTransaction),
        };
        let producer = Producer::new(wanted.producer_id.0, wanted.producer_epoch);
        let addition = Addition { producer, partitions, protocol };
        transaction::add_partitions(shard, &wanted.transactional_id, addition).await
    } else {
        Err(ResponseError::OperationNotAttempted)
    };
    let results = wanted.topics.iter().enumerate().map(|(place, topic)| {
        let results = topic.partitions.iter().map(|&index| {
            let outcome = match unusable(place, index) {
                Some(error) => Err(error),
                None => transaction::outcome_for(&outcome, &topic.name, index),
            };
            let code = fencing_code(outcome, version >= FIRST_VERSION_WITH_PRODUCER_FENCED);
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(code)
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(results.collect())
    });
    AddPartitionsToTxnResult::default()
        .with_topic_results(results.collect())
        .with_transactional_id(wanted.transactional_id)
}

//! DescribeTransactions: the state, producer and partitions of transactional ids.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::access::Access;
use crate::coordinator::transaction::{Transaction, Transactions};
use crate::coordinator::{self, Turn};
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::{Topic, TransactionalId};

pub async fn handle(
    context: &Context,
    request: DescribeTransactionsRequest,
    _version: i16,
) -> DescribeTransactionsResponse {
    // A repeated id is answered once, or a small request could ask for a huge reply.
    let (mut ids, mut seen) = (request.transactional_ids, BTreeSet::new());
    ids.retain(|id| seen.insert(id.clone()));
    let access = context.access();
    let denied = ids.extract_if(.., |id| access.check(Describe, TransactionalId, id).is_err());
    let denied = Vec::from_iter(denied.map(|id| (id, Err(TransactionalId.denial()))));
    let found = coordinator::run_each(
        &context.shard,
        ids.iter().map(|id| id.0.clone()),
        |id| id,
        |transactions: &mut Transactions, _: &mut Turn<_>, id: StrBytes| transactions.describe(&id),
    );
    let found = found.await;
    let states = ids.into_iter().zip(found).chain(denied).map(|(id, found)| {
        let state = match found {
            Err(error) if error == TransactionalId.denial() => refused(error),
            _ if id.is_empty() => refused(ResponseError::InvalidRequest),
            Ok(Some(transaction)) => describe(&access, transaction),
            Ok(None) => refused(ResponseError::TransactionalIdNotFound),
            Err(error) => refused(error),
        };
        state.with_transactional_id(id)
    });
    DescribeTransactionsResponse::default().with_transaction_states(states.collect())
}

fn refused(error: ResponseError) -> TransactionState {
    TransactionState::default().with_error_code(error.code())
}

fn describe(access: &Access, transaction: Transaction) -> TransactionState {
    let topics = transaction.partitions.into_iter();
    let topics =
        topics.filter(|(name, _)| access.allows(Describe, Topic, name)).map(|(name, indexes)| {
            TopicData::default()
                .with_topic(StrBytes::from(name.to_string()).into())
                .with_partitions(indexes.into_iter().collect())
        });
    TransactionState::default()
        .with_transaction_state(transaction.state.name().into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_ms)
        .with_producer_id(transaction.producer.id.0.into())
        .with_producer_epoch(transaction.producer.epoch)
        .with_topics(topics.collect())
}

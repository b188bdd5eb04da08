//! ListTransactions: the transactional ids that this broker coordinates.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::coordinator::transaction::{Filter, State, Transactions};
use crate::coordinator::{self, MATCHING_WORK_AT_ONCE, Pattern, Turn};
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::TransactionalId;
use crate::runtime;
use crate::types::ProducerId;
use crate::types::limits::MAX_COORDINATOR_KEY_BYTES;

pub async fn handle(
    context: &Context,
    request: ListTransactionsRequest,
    _version: i16,
) -> ListTransactionsResponse {
    let response = ListTransactionsResponse::default();
    let states = match list(context, &request).await {
        Ok(states) => states,
        Err(error) => return response.with_error_code(error.code()),
    };
    let mut unknown = request.state_filters;
    unknown.retain(|name| !State::is_name(name));
    unknown.sort_unstable();
    unknown.dedup();
    response.with_unknown_state_filters(unknown).with_transaction_states(states)
}

async fn list(
    context: &Context,
    request: &ListTransactionsRequest,
) -> Result<Vec<TransactionState>, ResponseError> {
    let pattern = request.transactional_id_pattern.as_deref().filter(|text| !text.is_empty());
    if pattern.is_some_and(|text| text.len() > MAX_COORDINATOR_KEY_BYTES) {
        return Err(ResponseError::InvalidRegularExpression);
    }
    let pattern = pattern
        .map(Pattern::new)
        .transpose()
        .map_err(|_| ResponseError::InvalidRegularExpression)?;
    let filter = Arc::new(Filter {
        states: request.state_filters.iter().map(StrBytes::to_string).collect(),
        producer_ids: request.producer_id_filters.iter().map(|id| ProducerId(id.0)).collect(),
        older_than_ms: Some(request.duration_filter).filter(|&duration_ms| duration_ms >= 0),
    });
    let listings = coordinator::run_everywhere(
        &context.shard,
        move |transactions: &mut Transactions, turn: &mut Turn<_>| {
            transactions.list(&filter, turn.wall_clock_ms)
        },
    );
    let (access, mut states, mut work) = (context.access(), Vec::new(), 0);
    for listing in listings.await?.into_iter().flatten() {
        if pattern.as_ref().is_none_or(|pattern| pattern.matches(&listing.id, &mut work))
            && access.allows(Describe, TransactionalId, &listing.id)
        {
            let state = TransactionState::default()
                .with_transactional_id(StrBytes::from(listing.id.to_string()).into())
                .with_producer_id(listing.producer_id.0.into())
                .with_transaction_state(listing.state.name().into());
            states.push(state);
        }
        if work >= MATCHING_WORK_AT_ONCE {
            work = 0;
            runtime::yield_now().await;
        }
    }
    Ok(states)
}

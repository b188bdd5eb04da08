//! InitProducerId: a fresh id for an idempotent producer.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Context;
use crate::types::ProducerId;

const NO_EPOCH: i16 = -1;

pub async fn handle(
    context: &Context,
    request: InitProducerIdRequest,
    _version: i16,
) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match new_id(context, &request).await {
        Ok(id) => response.with_producer_id(id.0.into()).with_producer_epoch(0),
        Err(error) => response.with_error_code(error.code()).with_producer_epoch(NO_EPOCH),
    }
}

/// Without a transactional id, a producer that names its earlier id gets a new one all the same.
async fn new_id(
    context: &Context,
    request: &InitProducerIdRequest,
) -> Result<ProducerId, ResponseError> {
    if (request.producer_id.0 == ProducerId::NONE.0) != (request.producer_epoch == NO_EPOCH) {
        return Err(ResponseError::InvalidRequest);
    }
    match &request.transactional_id {
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        Some(_) if request.transaction_timeout_ms <= 0 => {
            Err(ResponseError::InvalidTransactionTimeout)
        }
        Some(_) => Err(ResponseError::NotCoordinator),
        // This is the code on which every client asks again.
        None => (context.shard.controller().allocate_producer_id().await)
            .map_err(|_| ResponseError::CoordinatorLoadInProgress),
    }
}

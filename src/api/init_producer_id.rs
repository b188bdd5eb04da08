//! InitProducerId: a fresh id for an idempotent producer, or the next epoch of a transactional id.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Context;
use super::error_fields::fencing_code;
use crate::coordinator::transaction::{self, Producer};
use crate::protocol::AclOperation::{IdempotentWrite, Write};
use crate::protocol::ResourceType::TransactionalId;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 4;

pub async fn handle(
    context: &Context,
    request: InitProducerIdRequest,
    version: i16,
) -> InitProducerIdResponse {
    let outcome = init(context, request).await;
    let producer = outcome.unwrap_or(Producer::NONE);
    InitProducerIdResponse::default()
        .with_error_code(fencing_code(outcome, version >= FIRST_VERSION_WITH_PRODUCER_FENCED))
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch)
}

async fn init(
    context: &Context,
    request: InitProducerIdRequest,
) -> Result<Producer, ResponseError> {
    authorize(context, request.transactional_id.as_ref().map(|id| id.as_str()))?;
    let (shard, timeout_ms) = (&context.shard, request.transaction_timeout_ms);
    let asker = Producer::new(request.producer_id.0, request.producer_epoch);
    if (asker.id == Producer::NONE.id) != (asker.epoch == Producer::NONE.epoch) {
        return Err(ResponseError::InvalidRequest);
    }
    let asker = Some(asker).filter(|&asker| asker != Producer::NONE);
    match &request.transactional_id {
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        Some(_) if !(1..=shard.config().transactions.max_timeout_ms).contains(&timeout_ms) => {
            Err(ResponseError::InvalidTransactionTimeout)
        }
        Some(id) => {
            transaction::attempt(shard, id, move |transactions, id, turn| {
                transactions.init(id, timeout_ms, asker, turn)
            })
            .await
        }
        // Without a transactional id, a producer that names its earlier id gets a new one too.
        None => Ok(Producer { id: transaction::new_producer_id(shard).await?, epoch: 0 }),
    }
}

fn authorize(context: &Context, transactional_id: Option<&str>) -> Result<(), ResponseError> {
    let access = context.access();
    match transactional_id {
        Some(id) => access.check(Write, TransactionalId, id),
        None if access.allows_writing_some_topic() => Ok(()),
        None => access.check_cluster(IdempotentWrite),
    }
}

//! EndTxn: commits or aborts. The reply leaves when the decision is durable, before the markers.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::Context;
use super::error_fields::fencing_code;
use crate::coordinator::transaction::{self, Producer, Protocol};
use crate::protocol::AclOperation::Write;
use crate::protocol::ResourceType::TransactionalId;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
const FIRST_VERSION_WITH_AN_EPOCH_PER_TRANSACTION: i16 = 5;

pub async fn handle(context: &Context, request: EndTxnRequest, version: i16) -> EndTxnResponse {
    let producer = Producer::new(request.producer_id.0, request.producer_epoch);
    let protocol = match version {
        ..FIRST_VERSION_WITH_AN_EPOCH_PER_TRANSACTION => Protocol::Older,
        _ => Protocol::EpochPerTransaction,
    };
    let (id, commit) = (&request.transactional_id, request.committed);
    let ending = async {
        context.access().check(Write, TransactionalId, id)?;
        transaction::attempt(&context.shard, id, move |transactions, id, turn| {
            transactions.end(id, producer, commit, protocol, turn)
        })
        .await
    };
    let outcome = ending.await;
    let next = outcome.unwrap_or(Producer::NONE);
    EndTxnResponse::default()
        .with_error_code(fencing_code(outcome, version >= FIRST_VERSION_WITH_PRODUCER_FENCED))
        .with_producer_id(next.id.0.into())
        .with_producer_epoch(next.epoch)
}

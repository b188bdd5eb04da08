//! AddOffsetsToTxn: adds the partition of `__consumer_offsets` that holds a group's offsets.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::Context;
use super::error_fields::fencing_code;
use crate::coordinator::InternalTopic;
use crate::coordinator::transaction::{self, Addition, Producer, Protocol};
use crate::protocol::AclOperation::{Read, Write};
use crate::protocol::ResourceType::{Group, TransactionalId};

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;

pub async fn handle(
    context: &Context,
    request: AddOffsetsToTxnRequest,
    version: i16,
) -> AddOffsetsToTxnResponse {
    let outcome = add(context, &request).await;
    AddOffsetsToTxnResponse::default()
        .with_error_code(fencing_code(outcome, version >= FIRST_VERSION_WITH_PRODUCER_FENCED))
}

async fn add(context: &Context, request: &AddOffsetsToTxnRequest) -> Result<(), ResponseError> {
    context.access().check(Write, TransactionalId, &request.transactional_id)?;
    context.access().check(Read, Group, &request.group_id)?;
    let (shard, topic) = (&context.shard, InternalTopic::Offsets);
    // Clients look for the group's coordinator only afterwards.
    topic.create_if_missing(shard).await;
    let (partition, _) = topic.locate(shard, &request.group_id)?;
    let addition = Addition {
        producer: Producer::new(request.producer_id.0, request.producer_epoch),
        partitions: [(topic.name().into(), [partition.index].into())].into(),
        protocol: Some(Protocol::Older),
    };
    transaction::add_partitions(shard, &request.transactional_id, addition).await.map(drop)
}

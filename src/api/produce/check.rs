//! Checking a request's batches, on its connection's shard.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{Responses, Write};
use crate::api::ShardState;
use crate::api::access::Access;
use crate::protocol::produce::{PartitionResponse, ProduceRequest};
use crate::protocol::{AclOperation, ApiError, ResourceType};
use crate::record::{BatchHeader, Rejection, RequestBudget, only_batch};
use crate::runtime;
use crate::shard::{PerShard, Shard};
use crate::types::ShardId;

/// How long a request may decompress before the shard's other work gets a turn.
const TURN: Duration = Duration::from_millis(2);

pub struct Checked {
    /// Those outside any transaction.
    pub writes: PerShard<Write>,
    pub transactional: Vec<TransactionalWrite>,
    pub refusals: Responses,
    /// The size of the batches as they will be stored, which recompression can raise.
    pub stored_bytes: usize,
}

/// With the owner of its partition, and the name of its topic.
pub type TransactionalWrite = (Write, ShardId, Arc<str>);

pub async fn check(
    shard: &Shard,
    access: &Access<'_>,
    produce: &mut ProduceRequest,
    version: i16,
    now_ms: i64,
) -> Checked {
    let (mut writes, mut transactional, mut refusals) = (PerShard::default(), vec![], vec![]);
    let memory = shard.attachment::<ShardState>().memory;
    let mut budget = RequestBudget::new(memory.largest_expansion_bytes());
    let (mut turn_ends, mut stored_bytes) = (None, 0);
    let count = produce.partitions.len();
    let permitted =
        if access.is_enforced() { authorize_transaction(access, produce) } else { Ok(()) };
    for topic in &produce.topics {
        let route = permitted.and_then(|()| access.route(shard, AclOperation::Write, &topic.topic));
        let is_internal = route.as_ref().is_ok_and(|route| route.topic.is_internal());
        for place in topic.partitions.clone() {
            let data = &mut produce.partitions[place];
            let records = std::mem::take(&mut data.records);
            let expanded_before = budget.expanded_bytes_left();
            let checked = (|| {
                let route = route.as_ref().map_err(|&error| error)?;
                let (partition, owner) = route.locate(data.index)?;
                if !matches!(produce.acks, -1..=1) {
                    // In Kafka's order.
                    only_batch(&records, version)?;
                    return Err(ResponseError::InvalidRequiredAcks.into());
                }
                if is_internal {
                    let message = "Only coordinators write to an internal topic.";
                    return Err(ApiError::new(ResponseError::InvalidTopicException, message).into());
                }
                let batch = shard.validator.borrow_mut().validate(
                    records,
                    &route.config,
                    version,
                    now_ms,
                    &mut budget,
                )?;
                stored_bytes += batch.header.size();
                let write = Write { place, partition, batch };
                match write.batch.header.is_transactional() {
                    true => transactional.push((write, owner, route.topic.name.clone())),
                    false => writes.push(owner, write, count),
                }
                Ok::<_, Rejection>(())
            })();
            if let Err(rejection) = checked {
                refusals.push((place, PartitionResponse::rejected(rejection)));
            }
            if budget.expanded_bytes_left() < expanded_before && place + 1 < count {
                let now = runtime::now();
                if now > *turn_ends.get_or_insert(now + TURN) {
                    runtime::yield_now().await;
                    turn_ends = None;
                }
            }
        }
    }
    Checked { writes, transactional, refusals, stored_bytes }
}

/// One transactional batch puts the whole request under the rights of its transactional id.
fn authorize_transaction(access: &Access, produce: &ProduceRequest) -> Result<(), ResponseError> {
    let mut headers = produce.partitions.iter().filter_map(|it| BatchHeader::parse(&it.records));
    match &produce.transactional_id {
        Some(id) if headers.any(|header| header.is_transactional()) => {
            access.check(AclOperation::Write, ResourceType::TransactionalId, id)
        }
        // Without an id, such batches are refused later.
        _ => Ok(()),
    }
}

//! Produce. Batches are checked on the connection's shard, and appended on their partitions'.

mod append;
mod check;
mod refused_starts;
mod verify;

use std::time::Duration;

use self::append::append;
use self::check::{Checked, check};
use super::access::Access;
use super::hints::Hints;
use super::{Context, error_counts};
use crate::network::{Closing, LaterReply};
use crate::protocol::Request;
use crate::protocol::produce::{FIRST_WITH_HINTS, PartitionResponse, ProduceRequest};
use crate::record::ValidBatch;
use crate::replication::Acks;
use crate::runtime;
use crate::shard::OwnersAsOf;
use crate::types::PartitionId;

/// About what a partition costs while its request waits, beyond its batch.
const PARTITION_OVERHEAD_BYTES: usize = 256;

struct Write {
    /// Among the request's partitions.
    place: usize,
    partition: PartitionId,
    batch: ValidBatch,
}

/// What a request asks of all its partitions.
#[derive(Clone, Copy)]
struct Terms {
    acks: Acks,
    timeout: Duration,
    now_ms: i64,
    owners: OwnersAsOf,
}

/// Each with the place of its partition.
type Responses = Vec<(usize, PartitionResponse)>;

pub async fn start(context: &Context, mut request: Request) -> Result<LaterReply, Closing> {
    let (shard, listener) = (context.shard.clone(), context.listener);
    context.put_under_quotas(&request, false);
    let mut produce = ProduceRequest::decode(&request)?;
    let access = Access::new(&context.shard, &context.requester, request.api);
    let (now_ms, owners) = (runtime::wall_clock_ms(), shard.owners_as_of());
    let Checked { mut writes, transactional, mut refusals, stored_bytes } =
        check(&shard, &access, &mut produce, request.version, now_ms).await;
    let terms = Terms {
        acks: if produce.acks == -1 { Acks::All } else { Acks::Leader },
        timeout: Duration::from_millis(produce.timeout_ms.max(0) as u64),
        now_ms,
        owners,
    };
    shard.await_owners(owners, &mut writes, |write| write.partition).await;
    let written = writes.send(&shard, move |shard, writes| {
        append(&shard, writes, terms, |replica, batch, _| replica.append(batch, terms.acks, now_ms))
            .committed()
    });
    let mut written_in_transaction = None;
    if !transactional.is_empty() {
        let version = request.version;
        let starting =
            verify::start(&shard, &produce, version, transactional, terms, &mut refusals);
        written_in_transaction = Some(Box::pin(starting).await);
    }
    let partitions = produce.partitions.len();
    let added_bytes =
        stored_bytes.saturating_sub(request.body.len()) + partitions * PARTITION_OVERHEAD_BYTES;
    context.quotas.charge_produced(request.body.len());
    request.throttle_time_ms = context.quotas.throttle_ms();
    request.body.clear();

    let frame = Box::pin(async move {
        let mut responses = written.await;
        if let Some(written) = written_in_transaction {
            responses.extend(written.await);
        }
        responses.extend(refusals);
        for rejection in responses.iter().filter_map(|(_, response)| response.rejection.as_ref()) {
            error_counts::note(&shard, request.api, rejection.error.code.code());
        }
        if produce.acks == 0 {
            let failure = responses.into_iter().find_map(|(_, response)| response.rejection);
            return failure.map_or(Ok(None), |failure| {
                Err(Closing::UnacknowledgedFailure(failure.error.code))
            });
        }
        responses.sort_by_key(|(place, _)| *place);
        let mut responses: Vec<_> = responses.into_iter().map(|(_, response)| response).collect();
        if responses.iter().any(|response| response.rejection.is_some()) {
            Box::pin(refused_starts::fill_in(&shard, &produce, &mut responses)).await;
        }
        let mut hints = Hints::new(&shard, listener);
        for topic in produce.topics.iter().filter(|_| request.version >= FIRST_WITH_HINTS) {
            for place in topic.partitions.clone() {
                if let Some(rejection) = &mut responses[place].rejection {
                    rejection.current_leader = hints.after(
                        rejection.error.code,
                        &topic.topic,
                        produce.partitions[place].index,
                    );
                }
            }
        }
        Ok(Some(produce.encode_response(&request, &responses, &hints.endpoints)?))
    });
    Ok(LaterReply { frame, partitions, added_bytes })
}

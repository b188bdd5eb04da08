//! Produce. Batches are checked on the connection's shard, and appended on their partitions'.

use std::rc::Rc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;

use super::Context;
use super::hints::Hints;
use crate::network::{Closing, LaterReply};
use crate::protocol::produce::{FIRST_WITH_HINTS, PartitionResponse, ProduceRequest};
use crate::protocol::{ApiError, Request};
use crate::record::{RequestBudget, ValidBatch};
use crate::replication::{Acks, Replica};
use crate::runtime;
use crate::shard::{PerShard, Shard};

use crate::types::{Offset, PartitionId};

/// How long a request may decompress before the shard's other work gets a turn.
const TURN: Duration = Duration::from_millis(2);

/// About what a partition costs while its request waits, beyond its batch.
const PARTITION_OVERHEAD_BYTES: usize = 256;

/// How many batches ahead of an append its memory is prefetched.
const WARMING_DISTANCE: usize = 4;

struct Write {
    /// Among the request's partitions.
    place: usize,
    partition: PartitionId,
    batch: ValidBatch,
}

pub async fn start(context: &Context, mut request: Request) -> Result<LaterReply, Closing> {
    let (shard, listener) = (context.shard.clone(), context.listener);
    let mut produce = ProduceRequest::decode(&request)?;
    let now_ms = runtime::wall_clock_ms();
    let (writes, refusals, stored_bytes) =
        check(&shard, &mut produce, request.version, now_ms).await;
    let acks = if produce.acks == -1 { Acks::All } else { Acks::Leader };
    let timeout = Duration::from_millis(produce.timeout_ms.max(0) as u64);
    let written =
        writes.send(&shard, move |shard, writes| append(&shard, writes, acks, timeout, now_ms));
    let partitions = produce.partitions.len();
    let added_bytes =
        stored_bytes.saturating_sub(request.body.len()) + partitions * PARTITION_OVERHEAD_BYTES;
    request.body.clear();

    let frame = Box::pin(async move {
        let mut responses = written.await;
        responses.extend(refusals);
        if produce.acks == 0 {
            let failure = responses.into_iter().find_map(|(_, response)| response.rejection);
            return failure.map_or(Ok(None), |failure| {
                Err(Closing::UnacknowledgedFailure(failure.error.code))
            });
        }
        responses.sort_by_key(|(place, _)| *place);
        let mut responses: Vec<_> = responses.into_iter().map(|(_, response)| response).collect();
        if responses.iter().any(|response| response.rejection.is_some()) {
            Box::pin(super::refused_starts::fill_in(&shard, &produce, &mut responses)).await;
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

/// Also returns the size of the batches as they will be stored, which recompression can raise.
async fn check(
    shard: &Shard,
    produce: &mut ProduceRequest,
    version: i16,
    now_ms: i64,
) -> (PerShard<Write>, Vec<(usize, PartitionResponse)>, usize) {
    let (mut writes, mut refusals) = (PerShard::default(), Vec::new());
    let mut budget = RequestBudget::default();
    let (mut turn_ends, mut stored_bytes) = (None, 0);
    let count = produce.partitions.len();
    for topic in &produce.topics {
        let route = shard.route(&topic.topic);
        for place in topic.partitions.clone() {
            let data = &mut produce.partitions[place];
            let records = std::mem::take(&mut data.records);
            let expanded_before = budget.expanded_bytes_left();
            let checked = (|| {
                let route = route.as_ref().map_err(|&error| error)?;
                let (partition, owner) = route.locate(data.index)?;
                if !matches!(produce.acks, -1..=1) {
                    return Err(ResponseError::InvalidRequiredAcks.into());
                }
                let batch = shard.validator.borrow_mut().validate(
                    records,
                    &route.config,
                    version,
                    now_ms,
                    &mut budget,
                )?;
                if batch.header.is_transactional() {
                    return Err(no_transaction(produce.transactional_id.is_some()).into());
                }
                stored_bytes += batch.header.size();
                writes.push(owner, Write { place, partition, batch }, count);
                Ok::<_, crate::record::Rejection>(())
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
    (writes, refusals, stored_bytes)
}

fn no_transaction(has_transactional_id: bool) -> ApiError {
    match has_transactional_id {
        true => ApiError::new(
            ResponseError::InvalidTxnState,
            "This broker does not serve transactions.",
        ),
        false => ResponseError::TransactionalIdAuthorizationFailed.into(),
    }
}

/// A batch whose reply waits for the disk and the followers.
struct Commit {
    /// Among the responses.
    response: usize,
    replica: Rc<Replica>,
    end_offset: Offset,
    tenure: u32,
}

/// Appends at once, and returns the wait for the commits.
fn append(
    shard: &Shard,
    writes: Vec<Write>,
    acks: Acks,
    timeout: Duration,
    now_ms: i64,
) -> impl Future<Output = Vec<(usize, PartitionResponse)>> + use<> {
    let mut responses = Vec::with_capacity(writes.len());
    let mut commits = Vec::with_capacity(writes.len());
    // As in Kafka, the timeout applies only to the wait for other brokers.
    let mut deadline = None;
    let replicas: Vec<_> = writes.iter().map(|write| shard.replica(write.partition)).collect();
    // The batches are dropped together, since each drop waits for the copies before it to land.
    for (turn, &Write { place, partition, ref batch }) in writes.iter().enumerate() {
        if let Some(Ok(replica)) = replicas.get(turn + 2 * WARMING_DISTANCE) {
            replica.log.warm();
        }
        if let Some(Ok(replica)) = replicas.get(turn + WARMING_DISTANCE) {
            replica.log.warm_for(&writes[turn + WARMING_DISTANCE].batch.header);
        }
        let appending = replicas[turn]
            .clone()
            .map_err(ApiError::from)
            .and_then(|replica| Ok((replica.append(batch, acks, now_ms)?, replica)));
        let response = match appending {
            Ok((appended, replica)) => {
                if acks == Acks::All && deadline.is_none() && replica.partition().replicas.len() > 1
                {
                    deadline = Some(runtime::now() + timeout);
                }
                let append_time =
                    batch.header.has_log_append_time().then_some(batch.header.max_timestamp);
                let response = PartitionResponse {
                    base_offset: appended.base_offset,
                    log_append_time_ms: appended.original_timestamp.or(append_time).unwrap_or(-1),
                    log_start_offset: replica.log.start_offset(),
                    rejection: None,
                };
                commits.push(Commit {
                    response: responses.len(),
                    tenure: replica.tenure(),
                    replica,
                    end_offset: appended.end_offset,
                });
                response
            }
            Err(error) => PartitionResponse {
                log_start_offset: reported_start(shard, partition, error.code),
                ..PartitionResponse::rejected(error)
            },
        };
        responses.push((place, response));
    }
    async move {
        // The last batch tends to be the last on disk, so this is usually one wait.
        for commit in commits.into_iter().rev() {
            if let Err(error) = commit.wait(acks, deadline).await {
                responses[commit.response].1 = PartitionResponse::rejected(error);
            }
        }
        responses
    }
}

/// Kafka gives the log's start with a refusal by the log itself.
fn reported_start(shard: &Shard, partition: PartitionId, error: ResponseError) -> Offset {
    let reports =
        !matches!(error, ResponseError::RecordListTooLarge | ResponseError::NotLeaderOrFollower);
    shard
        .replica(partition)
        .ok()
        .filter(|_| reports)
        .map_or(Offset::NONE, |replica| replica.log.start_offset())
}

impl Commit {
    async fn wait(&self, acks: Acks, deadline: Option<Instant>) -> Result<(), ResponseError> {
        let committed = self
            .replica
            .log
            .wait_until(|| self.replica.is_committed(self.end_offset, acks, self.tenure));
        match deadline {
            Some(deadline) => runtime::timeout_at(deadline, committed)
                .await
                .unwrap_or(Err(ResponseError::RequestTimedOut)),
            None => committed.await,
        }
    }
}

//! Produce. Batches are checked on the connection's shard, and appended on their partitions'.

use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::ResponseError;

use crate::network::{Closing, LaterReply};
use crate::protocol::produce::{PartitionResponse, ProduceRequest};
use crate::protocol::{ApiError, Request};
use crate::record::{RequestBudget, ValidBatch};
use crate::runtime;
use crate::shard::{PerShard, Shard};
use crate::storage::Log;
use crate::types::{Offset, PartitionId};

/// How long a request may decompress before the shard's other work gets a turn.
const TURN: Duration = Duration::from_millis(2);

struct Write {
    /// Among the request's partitions.
    place: usize,
    partition: PartitionId,
    batch: ValidBatch,
}

pub async fn start(shard: &Rc<Shard>, mut request: Request) -> Result<LaterReply, Closing> {
    let mut produce = ProduceRequest::decode(&request)?;
    let now_ms = runtime::wall_clock_ms();
    let (writes, refusals) = check(shard, &mut produce, request.version, now_ms).await;
    let written = writes.send(shard, move |shard, writes| append(&shard, writes, now_ms));
    request.body.clear();

    Ok(Box::pin(async move {
        let mut responses = written.await;
        responses.extend(refusals);
        if produce.acks == 0 {
            let failure = responses.into_iter().find_map(|(_, response)| response.rejection);
            return failure.map_or(Ok(None), |failure| {
                Err(Closing::UnacknowledgedFailure(failure.error.code))
            });
        }
        responses.sort_by_key(|(place, _)| *place);
        let responses: Vec<_> = responses.into_iter().map(|(_, response)| response).collect();
        Ok(Some(produce.encode_response(&request, &responses)?))
    }))
}

async fn check(
    shard: &Shard,
    produce: &mut ProduceRequest,
    version: i16,
    now_ms: i64,
) -> (PerShard<Write>, Vec<(usize, PartitionResponse)>) {
    let (mut writes, mut refusals) = (PerShard::default(), Vec::new());
    let mut budget = RequestBudget::default();
    let mut turn_ends = None;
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
                writes.push(owner, Write { place, partition, batch }, count);
                Ok::<_, crate::record::Rejection>(())
            })();
            if let Err(rejection) = checked {
                let log_start_offset =
                    if rejection.reports_log_start { Offset(0) } else { Offset::NONE };
                refusals.push((
                    place,
                    PartitionResponse {
                        log_start_offset,
                        ..PartitionResponse::rejected(rejection)
                    },
                ));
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
    (writes, refusals)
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

/// Appends at once, and returns the wait for the disk.
fn append(
    shard: &Shard,
    writes: Vec<Write>,
    now_ms: i64,
) -> impl Future<Output = Vec<(usize, PartitionResponse)>> + use<> {
    let mut responses = Vec::with_capacity(writes.len());
    let mut commits: Vec<(usize, Rc<Log>, Offset)> = Vec::with_capacity(writes.len());
    let leaders: Vec<_> = writes.iter().map(|write| shard.leader(write.partition)).collect();
    if writes.len() > 1 {
        leaders.iter().flatten().for_each(|leader| leader.log.warm());
        for (leader, write) in leaders.iter().zip(&writes) {
            leader.iter().for_each(|leader| leader.log.warm_for(&write.batch.header));
        }
    }
    // The batches are dropped together, since each drop waits for the copies before it to land.
    for (leader, &Write { place, batch: ValidBatch { header, ref body }, .. }) in
        leaders.into_iter().zip(&writes)
    {
        let leader = match leader {
            Ok(leader) => leader,
            Err(error) => {
                responses.push((place, PartitionResponse::rejected(error)));
                continue;
            }
        };
        let log_start_offset = leader.log.start_offset();
        let response =
            match leader.log.append(header, body, leader.epoch, &leader.route.config, now_ms) {
                Ok(appended) => {
                    commits.push((responses.len(), leader.log, appended.end_offset));
                    let append_time = header.has_log_append_time().then_some(header.max_timestamp);
                    PartitionResponse {
                        base_offset: appended.base_offset,
                        log_append_time_ms: appended
                            .original_timestamp
                            .or(append_time)
                            .unwrap_or(-1),
                        log_start_offset,
                        rejection: None,
                    }
                }
                Err(error) if error.code == ResponseError::RecordListTooLarge => {
                    PartitionResponse::rejected(error)
                }
                Err(error) => {
                    PartitionResponse { log_start_offset, ..PartitionResponse::rejected(error) }
                }
            };
        responses.push((place, response));
    }
    async move {
        // The last batch tends to be the last on disk, so this is usually one wait.
        for (response, log, end_offset) in commits.into_iter().rev() {
            if let Err(error) = log.committed(end_offset).await {
                responses[response].1 = PartitionResponse::rejected(error);
            }
        }
        responses
    }
}

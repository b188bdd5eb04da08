//! ShareFetch.

mod gathering;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError::{self, InvalidRequest, ShareSessionLimitReached};
use kafka_protocol::messages::{ApiKey, ShareFetchRequest};

use self::gathering::{Gathering, Terms};
use super::access::Access;
use super::fetch::{PARTITION_HEADER_BYTES, count_sent};
use super::hints::Hints;
use super::share_requests::{
    Acknowledgements, CLOSING_EPOCH, OPENING_EPOCH, identify, leader_after,
};
use super::{Context, ShardState, error_counts};
use crate::network::{Permit, Reply};
use crate::protocol::share_fetch::ShareFetchResponse;
use crate::protocol::{BadRequest, Request, TopicKey};
use crate::quota::FetchAllowance;
use crate::runtime;
use crate::sharing::{Appetite, Session};
use crate::storage::Piece;
use crate::types::limits::MAX_FETCH_WAIT_MS;
use crate::types::{PartitionId, TopicId};

/// The acquire mode in which a reply never has more records than were asked for.
const RECORD_LIMIT: i8 = 1;

type Response = ShareFetchResponse<smallvec::SmallVec<[Piece; 1]>>;

pub async fn handle(
    context: &Context,
    mut request: Request,
    permit: Permit,
) -> Result<Reply, BadRequest> {
    let shard = &context.shard;
    let fetch: ShareFetchRequest = request.decode()?;
    context.put_under_quotas(&request, false);
    (request.body, request.client_id) = Default::default();
    let mut response = match answer(context, fetch, permit).await {
        Ok(response) => response,
        Err(error) => Response { error: Some(error), ..Response::default() },
    };

    let mut hints = Hints::new(shard, context.listener);
    let note = |code: ResponseError| {
        error_counts::note(shard, ApiKey::ShareFetch, code.code());
    };
    response.error.into_iter().for_each(note);
    for (&id, partition) in &mut response.partitions {
        let acknowledge_error = partition.acknowledge_error.as_ref().map(|error| error.code);
        for error in acknowledge_error.into_iter().chain(partition.error) {
            note(error);
            partition.current_leader =
                leader_after(&mut hints, error, id).or(partition.current_leader);
        }
        if partition.records_bytes > 0 {
            let topic = TopicKey::Id(id.topic);
            count_sent(shard, &topic, &partition.records, partition.records_bytes, false);
        }
    }
    context.quotas.charge_fetched(|| {
        response.partitions.values().map(|it| PARTITION_HEADER_BYTES + it.records_bytes).sum()
    });
    request.throttle_time_ms = context.quotas.throttle_ms();
    let mut reply = Reply::default();
    response.encode(&request, &hints.endpoints, |part| reply.push(part))?;
    Ok(reply)
}

async fn answer(
    context: &Context,
    fetch: ShareFetchRequest,
    permit: Permit,
) -> Result<Response, ResponseError> {
    let shard = &context.shard;
    let access = Access::new(shard, &context.requester, ApiKey::ShareFetch);
    let (terms, closes) = (terms(context, &fetch), fetch.share_session_epoch == CLOSING_EPOCH);
    let entered = enter(context, &access, &fetch);
    drop(fetch);
    let (session, acknowledgements) = match entered {
        Ok(entered) => entered,
        Err(error) => {
            drop(permit);
            // Clients ask again at once.
            if error == ShareSessionLimitReached {
                runtime::sleep(terms.max_wait).await;
            }
            return Err(error);
        }
    };
    let lock_duration = session.begin(shard, access.generation());
    let mut response =
        Response { lock_duration_ms: lock_duration.as_millis() as i32, ..Response::default() };
    let mut stops = Vec::new();
    if !acknowledgements.is_empty() {
        let outcomes;
        (stops, outcomes) = acknowledgements.sort_out(shard, &access);
        for (partition, error) in outcomes {
            response.partitions.entry(partition).or_default().acknowledge_error = error;
        }
    }
    let caller = context.share_sessions.caller(&session);
    Gathering { context, session: &session, caller, terms, response: &mut response }
        .run(stops, permit)
        .await;
    if closes {
        context.share_sessions.close(&session);
    }
    Ok(response)
}

fn terms(context: &Context, fetch: &ShareFetchRequest) -> Terms {
    let ShardState { connections, sessions, .. } = context.shard.attachment();
    let allowed_bytes = match context.quotas.fetch_allowance() {
        _ if fetch.share_session_epoch == CLOSING_EPOCH => 0,
        FetchAllowance::Unlimited => i32::MAX,
        FetchAllowance::Bytes(bytes) => bytes.max(1),
        FetchAllowance::Withheld => 0,
    };
    let room_bytes =
        connections.replies.fetch_room_bytes().clamp(1, sessions.max_reply_bytes.max(1));
    let max_bytes = (fetch.max_bytes.clamp(0, allowed_bytes) as usize).min(room_bytes);
    Terms {
        appetite: Appetite {
            records: fetch.max_records.into(),
            is_exact: fetch.share_acquire_mode == RECORD_LIMIT,
            range_records: fetch.batch_size.into(),
            has_records: false,
        },
        max_bytes,
        min_bytes: (fetch.min_bytes.max(0) as usize).min(max_bytes),
        max_wait: Duration::from_millis((fetch.max_wait_ms.max(0) as u64).min(MAX_FETCH_WAIT_MS)),
    }
}

/// Applies the request to its session.
fn enter(
    context: &Context,
    access: &Access,
    fetch: &ShareFetchRequest,
) -> Result<(Arc<Session>, Acknowledgements), ResponseError> {
    let (group, member) = identify(access, fetch.group_id.as_ref(), fetch.member_id.as_ref())?;
    let amounts = [fetch.max_bytes, fetch.min_bytes, fetch.max_records, fetch.max_wait_ms];
    let renews_and_fetches = fetch.is_renew_ack && amounts != [0; 4];
    if renews_and_fetches || !(0..=RECORD_LIMIT).contains(&fetch.share_acquire_mode) {
        return Err(InvalidRequest);
    }
    let id = |topic, index| PartitionId { topic: TopicId(topic), index };
    let listed = fetch.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(move |it| (id(topic.topic_id, it.partition_index), it))
    });
    let mut acknowledgements = Acknowledgements::default();
    for (partition, data) in listed.clone() {
        let batches = data.acknowledgement_batches.iter();
        let batches = batches.map(|it| (it.first_offset, it.last_offset, &*it.acknowledge_types));
        acknowledgements.add(partition, batches, fetch.is_renew_ack);
    }
    let (sessions, epoch) = (&context.share_sessions, fetch.share_session_epoch);
    let session = match epoch {
        CLOSING_EPOCH => return Ok((sessions.find(group, member)?, acknowledgements)),
        OPENING_EPOCH if acknowledgements.is_empty() => sessions.open(group, member)?,
        OPENING_EPOCH => return Err(InvalidRequest),
        _ => sessions.resume(group, member, epoch)?,
    };
    let forgotten = fetch.forgotten_topics_data.iter().filter(|_| epoch != OPENING_EPOCH);
    let forgotten =
        forgotten.flat_map(|topic| topic.partitions.iter().map(|&index| id(topic.topic_id, index)));
    sessions.update(&session, listed.map(|(partition, _)| partition), forgotten)?;
    Ok((session, acknowledgements))
}

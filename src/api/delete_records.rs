//! DeleteRecords.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::Context;
use crate::protocol::AclOperation::Delete;
use crate::protocol::TopicKey;
use crate::replication::{REVIEW_INTERVAL, Replica};
use crate::runtime;
use crate::shard::{PerShard, Shard};
use crate::types::limits::MAX_DELETE_RECORDS_WAIT_MS;
use crate::types::{Offset, PartitionId};

/// Stands for the high watermark.
const ALL_RECORDS: Offset = Offset(-1);
const DELETIONS_AT_ONCE: usize = 16;

/// The low watermark, and why it is not what was asked for.
type Outcome = (Offset, Option<ResponseError>);

pub async fn handle(
    context: &Context,
    request: DeleteRecordsRequest,
    _version: i16,
) -> DeleteRecordsResponse {
    let (shard, access) = (&context.shard, context.access());
    let timeout_ms = (request.timeout_ms.max(0) as u64).min(MAX_DELETE_RECORDS_WAIT_MS);
    let deadline = runtime::now() + Duration::from_millis(timeout_ms);
    // Of two offsets for one partition the later counts.
    let mut asked = BTreeMap::new();
    for topic in &request.topics {
        let offsets = topic.partitions.iter().map(|it| (it.partition_index, Offset(it.offset)));
        asked.extend(offsets.map(|(index, offset)| ((&topic.name, index), offset)));
    }

    let (mut outcomes, mut sorted) = (Vec::new(), PerShard::default());
    for (place, (&(name, index), &offset)) in asked.iter().enumerate() {
        let located =
            access.route(shard, Delete, &TopicKey::Name(name.0.clone())).and_then(|route| {
                let located = route.locate(index)?;
                let is_ours = route.topic.is_internal();
                if is_ours { Err(ResponseError::InvalidTopicException) } else { Ok(located) }
            });
        match located {
            Ok((partition, owner)) => sorted.push(owner, (place, partition, offset), 0),
            Err(error) => outcomes.push((place, (Offset::NONE, Some(error)))),
        }
    }
    outcomes.extend(sorted.send(shard, move |shard, all| delete_all(shard, all, deadline)).await);
    outcomes.sort_unstable_by_key(|&(place, _)| place);

    let mut topics = Vec::<DeleteRecordsTopicResult>::new();
    for ((name, index), (_, (low_watermark, error))) in asked.into_keys().zip(outcomes) {
        if topics.last().is_none_or(|topic| topic.name != *name) {
            topics.push(DeleteRecordsTopicResult::default().with_name(name.clone()));
        }
        let result = DeleteRecordsPartitionResult::default()
            .with_partition_index(index)
            .with_low_watermark(low_watermark.0)
            .with_error_code(error.map_or(0, |error| error.code()));
        topics.last_mut().expect("it was just added").partitions.push(result);
    }
    DeleteRecordsResponse::default().with_topics(topics)
}

/// The followers of all the partitions are at work before the first is waited for.
async fn delete_all(
    shard: Rc<Shard>,
    deletions: Vec<(usize, PartitionId, Offset)>,
    deadline: Instant,
) -> Vec<(usize, Outcome)> {
    let deleting = stream::iter(deletions)
        .map(async |(place, partition, offset)| (place, delete(&shard, partition, offset).await));
    let deleted: Vec<_> = deleting.buffered(DELETIONS_AT_ONCE).collect().await;
    let mut outcomes = Vec::with_capacity(deleted.len());
    for (place, result) in deleted {
        outcomes.push(match result {
            Ok((leader, offset)) => {
                (place, await_followers(&shard, &leader, offset, deadline).await)
            }
            Err(error) => (place, (Offset::NONE, Some(error))),
        });
    }
    outcomes
}

async fn delete(
    shard: &Shard,
    partition: PartitionId,
    offset: Offset,
) -> Result<(Rc<Replica>, Offset), ResponseError> {
    let leader = shard.replica(partition)?;
    leader.check_leads()?;
    if leader.config().compacted && !leader.config().deletes {
        return Err(ResponseError::PolicyViolation);
    }
    let high_watermark = leader.log.high_watermark();
    let is_beyond = offset == ALL_RECORDS || offset > high_watermark;
    // An earlier leader may have committed more. Clients retry this error, and not the next.
    if is_beyond && leader.high_watermark_may_lag() {
        return Err(ResponseError::LeaderNotAvailable);
    }
    let offset = if offset == ALL_RECORDS { high_watermark } else { offset };
    if !(Offset(0)..=high_watermark).contains(&offset) {
        return Err(ResponseError::OffsetOutOfRange);
    }
    leader.log.advance_start(offset).await?;
    Ok((leader, offset))
}

/// As in Kafka, every follower counts unless its broker is fenced. So does any that could be elected,
/// since it would bring the records back.
async fn await_followers(
    shard: &Shard,
    leader: &Replica,
    offset: Offset,
    deadline: Instant,
) -> Outcome {
    let low_watermark = || {
        let (image, partition) = (shard.image(), leader.partition());
        let proposed = leader.proposed_isr().unwrap_or_default();
        leader.low_watermark(|node| {
            partition.isr.contains(&node)
                || partition.eligible.contains(&node)
                || proposed.iter().any(|&(member, _)| member == node)
                || (image.broker(node).is_some_and(|broker| !broker.fenced)
                    && !partition.offline.contains(&node))
        })
    };
    loop {
        let followed = leader.log.wait_until(|| {
            leader.check_leads().and(leader.log.check_readable())?;
            Ok(low_watermark() >= offset)
        });
        // The log does not announce that a broker outside its ISR has been fenced.
        let look_again_at = deadline.min(runtime::now() + REVIEW_INTERVAL);
        match runtime::timeout_at(look_again_at, followed).await {
            Some(result) => return (low_watermark(), result.err()),
            None if look_again_at == deadline => {
                return (low_watermark(), Some(ResponseError::RequestTimedOut));
            }
            None => {}
        }
    }
}

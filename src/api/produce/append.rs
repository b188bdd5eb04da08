//! Appending a request's batches, on the shard that owns their partitions.

use std::rc::Rc;
use std::time::Instant;

use kafka_protocol::ResponseError;

use super::{Responses, Terms, Write};
use crate::protocol::ApiError;
use crate::protocol::produce::PartitionResponse;
use crate::record::ValidBatch;
use crate::replication::{Acks, Commit, Replica};
use crate::runtime;
use crate::shard::Shard;
use crate::storage::Appended;
use crate::types::{Offset, PartitionId};

/// Prefetched memory arrives in about the time that so many batches take.
const BATCHES_PER_STEP: usize = 4;

/// `append_one` is also told the place of the batch among `writes`.
pub fn append(
    shard: &Shard,
    writes: Vec<Write>,
    Terms { acks, timeout, .. }: Terms,
    append_one: impl Fn(&Replica, &ValidBatch, usize) -> Result<Appended, ApiError>,
) -> Appending {
    let mut responses = Vec::with_capacity(writes.len());
    let mut commits = Vec::with_capacity(writes.len());
    // As in Kafka, the timeout applies only to the wait for other brokers.
    let mut deadline = None;
    // Of the run of one topic's batches that is in hand.
    let (mut bytes, mut records) = (0, 0);
    let replicas: Vec<_> = writes.iter().map(|write| shard.replica(write.partition)).collect();
    // The batches are dropped together, since each drop waits for the copies before it to land.
    for (turn, &Write { place, partition, ref batch }) in writes.iter().enumerate() {
        if writes.len() > 1 {
            warm(&replicas, &writes, turn);
        }
        let appending = replicas[turn]
            .clone()
            .map_err(ApiError::from)
            .and_then(|replica| Ok((append_one(&replica, batch, turn)?, replica)));
        let response = match appending {
            Ok((appended, replica)) => {
                if acks == Acks::All && deadline.is_none() && replica.has_other_replicas() {
                    deadline = Some(runtime::now() + timeout);
                }
                if appended.original_timestamp.is_none() {
                    bytes += batch.header.size() as u64;
                    records += (appended.end_offset - appended.base_offset) as u64;
                }
                let append_time =
                    batch.header.has_log_append_time().then_some(batch.header.max_timestamp);
                let response = PartitionResponse {
                    base_offset: appended.base_offset,
                    log_append_time_ms: appended.original_timestamp.or(append_time).unwrap_or(-1),
                    log_start_offset: replica.log.start_offset(),
                    rejection: None,
                };
                commits.push((turn, Commit::new(replica, appended)));
                response
            }
            Err(error) => PartitionResponse {
                log_start_offset: reported_start(shard, partition, error.code),
                ..PartitionResponse::rejected(error)
            },
        };
        responses.push((place, response));
        let next_topic = writes.get(turn + 1).map(|next| next.partition.topic);
        if bytes > 0 && next_topic != Some(partition.topic) {
            shard.count_traffic(partition.topic, |traffic| {
                traffic.produced_bytes += std::mem::take(&mut bytes);
                traffic.produced_records += std::mem::take(&mut records);
            });
        }
    }
    Appending { responses, commits, acks, deadline }
}

/// Each step needs the memory that the one before it has asked for.
#[inline]
fn warm(replicas: &[Result<Rc<Replica>, ResponseError>], writes: &[Write], turn: usize) {
    let ahead = |steps: usize| {
        let end = (turn + steps * BATCHES_PER_STEP + 1).min(writes.len());
        let start = if turn == 0 { 0 } else { turn + steps * BATCHES_PER_STEP };
        (start..end).filter_map(|at| Some((replicas[at].as_ref().ok()?, &writes[at].batch.header)))
    };
    for (replica, _) in ahead(3) {
        runtime::prefetch(&**replica);
        replica.log.warm();
    }
    ahead(2).for_each(|(replica, header)| replica.log.warm_producer_table(header));
    ahead(1).for_each(|(replica, header)| replica.log.warm_contents(header));
}

pub struct Appending {
    responses: Responses,
    /// Each with the place of its response.
    commits: Vec<(usize, Commit)>,
    acks: Acks,
    deadline: Option<Instant>,
}

impl Appending {
    pub async fn committed(mut self) -> Responses {
        let mut is_first = true;
        while let Some((place, commit)) = self.commits.pop() {
            if let Err(error) = commit.wait(self.acks, self.deadline).await {
                self.responses[place].1 = PartitionResponse::rejected(error);
            }
            // The last batch tends to be the last on disk, so this usually leaves none.
            if std::mem::take(&mut is_first) {
                self.commits.retain(|(_, commit)| !commit.is_done(self.acks));
            }
        }
        self.responses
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

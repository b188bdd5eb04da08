//! Reading a fetch's partitions on the shards that own them.

use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::Terms;
use crate::protocol::TopicKey;
use crate::shard::{PerShard, Shard};
use crate::storage::{EndedBy, Records, Watcher};
use crate::types::{LeaderEpoch, Offset, PartitionId};

/// What a client wants of one partition.
#[derive(Clone, Copy)]
pub struct Position {
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_epoch: LeaderEpoch,
    pub last_fetched_epoch: LeaderEpoch,
}

#[derive(Clone, Copy)]
pub struct Wanted {
    /// Its place in the session, which is also its watch's token.
    pub slot: u32,
    /// Its turn among the session's partitions.
    pub order: u64,
    pub position: Position,
    pub watched: bool,
}

pub struct Outcome {
    pub wanted: Wanted,
    /// Whether the metadata has the partition.
    pub known: bool,
    pub result: Result<Read, ResponseError>,
}

pub struct Read {
    pub high_watermark: Offset,
    pub start_offset: Offset,
    pub diverging_epoch: Option<(LeaderEpoch, Offset)>,
    pub records: Records,
}

impl Outcome {
    /// What counts towards `min_bytes`: everything, if there is no point in waiting.
    pub fn available_bytes(&self) -> usize {
        match &self.result {
            Ok(Read { diverging_epoch: None, records, .. }) => match records.ended_by {
                EndedBy::Log => records.bytes,
                EndedBy::Limit => records.bytes.max(self.wanted.position.max_bytes),
                EndedBy::Segment => usize::MAX,
            },
            _ => usize::MAX,
        }
    }
}

/// The outcomes come in the order of the reply, and fit its limits.
pub async fn read_changed(
    shard: &Rc<Shard>,
    changed: Vec<(TopicKey, i32, Wanted)>,
    terms: Terms,
    watcher: &Arc<Watcher>,
) -> Vec<Outcome> {
    let (mut sorted, mut unknown, count) = (PerShard::default(), Vec::new(), changed.len());
    for (topic, index, wanted) in changed {
        match shard.locate(&topic, index) {
            Ok((partition, owner)) => sorted.push(owner, (partition, wanted), count),
            Err(error) => unknown.push(Outcome { wanted, known: false, result: Err(error) }),
        }
    }
    let watcher = watcher.clone();
    let mut outcomes =
        sorted.send(shard, move |shard, wanted| read_owned(shard, wanted, terms, watcher)).await;
    outcomes.sort_by_key(|outcome| outcome.wanted.order);

    // Each shard has kept to the limits as though it were the only one.
    let mut sent_bytes = 0;
    for outcome in &mut outcomes {
        let Ok(Read { records, .. }) = &mut outcome.result else { continue };
        let room =
            terms.max_bytes.saturating_sub(sent_bytes).min(outcome.wanted.position.max_bytes);
        if sent_bytes > 0 {
            records.truncate(if records.first_batch_bytes <= room { room } else { 0 });
        }
        sent_bytes += records.bytes;
    }
    // Kafka lists unknown ids before unknown partitions.
    unknown.sort_by_key(|outcome| !matches!(outcome.result, Err(ResponseError::UnknownTopicId)));
    outcomes.append(&mut unknown);
    outcomes
}

async fn read_owned(
    shard: Rc<Shard>,
    wanted: Vec<(PartitionId, Wanted)>,
    terms: Terms,
    watcher: Arc<Watcher>,
) -> Vec<Outcome> {
    let mut outcomes = Vec::with_capacity(wanted.len());
    let mut read_bytes = 0;
    for (partition, wanted) in wanted {
        let result = read_one(&shard, partition, wanted, terms, read_bytes, &watcher).await;
        read_bytes += result.as_ref().map_or(0, |read| read.records.bytes);
        outcomes.push(Outcome { wanted, known: true, result });
    }
    outcomes
}

async fn read_one(
    shard: &Shard,
    partition: PartitionId,
    Wanted { slot, position, watched, .. }: Wanted,
    terms: Terms,
    read_bytes: usize,
    watcher: &Arc<Watcher>,
) -> Result<Read, ResponseError> {
    let leader = shard.leader(partition)?;
    leader.check_epoch(position.current_epoch)?;
    if terms.from_replica {
        return Err(match position.current_epoch {
            LeaderEpoch::NONE => ResponseError::NotLeaderOrFollower,
            _ => ResponseError::UnknownLeaderEpoch,
        });
    }
    let log = &leader.log;
    let (start_offset, high_watermark) = (log.start_offset(), log.high_watermark());
    if position.offset < start_offset {
        return Err(ResponseError::OffsetOutOfRange);
    }
    if !watched {
        log.watch(watcher, slot);
    }
    let mut read =
        Read { high_watermark, start_offset, diverging_epoch: None, records: Records::default() };
    if position.last_fetched_epoch != LeaderEpoch::NONE {
        let shared = log.end_of_epoch(position.last_fetched_epoch, leader.epoch);
        let (epoch, end_offset) = shared.ok_or(ResponseError::OffsetOutOfRange)?;
        if epoch < position.last_fetched_epoch || end_offset < position.offset {
            return Ok(Read { diverging_epoch: shared, ..read });
        }
    }
    if position.offset > log.end_offset() {
        return Err(ResponseError::OffsetOutOfRange);
    }
    let room = terms.max_bytes.saturating_sub(read_bytes).min(position.max_bytes);
    read.records = log.read(position.offset, high_watermark, room, read_bytes == 0).await?;
    Ok(read)
}

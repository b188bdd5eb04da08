//! Reading a fetch's partitions on the shards that own them.

use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Reader, Terms};
use crate::api::access::Access;
use crate::protocol::fetch::CompactionBounds;
use crate::protocol::{AclOperation, TopicKey};
use crate::replication::Replica;
use crate::runtime;
use crate::shard::{PerShard, Shard};
use crate::storage::{AbortedTransaction, EndedBy, Piece, Records, Watcher};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionId};

/// What a client wants of one partition.
#[derive(Clone, Copy)]
pub struct Position {
    pub offset: Offset,
    /// Where a follower's log starts.
    pub start_offset: Offset,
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
    /// Whether the metadata has the partition, and the client may read it.
    pub known: bool,
    pub result: Result<Read, ResponseError>,
}

pub struct Read {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub start_offset: Offset,
    /// A follower gets OFFSET_OUT_OF_RANGE together with the start offset, to begin again there.
    pub is_out_of_range: bool,
    pub compaction_bounds: Option<CompactionBounds>,
    pub diverging_epoch: Option<(LeaderEpoch, Offset)>,
    pub preferred_replica: Option<NodeId>,
    pub records: Records,
    /// Those with batches among the records, if the reader asked for committed ones only.
    pub aborted: Vec<AbortedTransaction>,
    /// The offset from which the same fetch would find nothing to do, until the log changes.
    pub drained_at: Option<Offset>,
}

impl Outcome {
    /// What counts towards `min_bytes`: everything, if there is no point in waiting.
    pub fn available_bytes(&self) -> usize {
        match &self.result {
            Ok(Read {
                is_out_of_range: false,
                diverging_epoch: None,
                preferred_replica: None,
                records,
                ..
            }) => match records.ended_by {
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
    access: Access<'_>,
    changed: Vec<(TopicKey, i32, Wanted)>,
    terms: &Terms,
    watcher: &Arc<Watcher>,
) -> Vec<Outcome> {
    let (mut sorted, mut unknown, count) = (PerShard::default(), Vec::new(), changed.len());
    let may_follow = match terms.reader {
        Reader::Follower(..) => access.check_cluster(AclOperation::ClusterAction),
        Reader::Consumer { .. } => Ok(()),
    };
    let may_follow = may_follow.map_err(|_| ResponseError::TopicAuthorizationFailed);
    for (topic, index, wanted) in changed {
        let route = match terms.reader {
            Reader::Follower(..) => may_follow.and_then(|()| shard.route(&topic)),
            Reader::Consumer { .. } => access.route(shard, AclOperation::Read, &topic),
        };
        match route.and_then(|route| route.locate(index)) {
            Ok((partition, owner)) => sorted.push(owner, (partition, wanted), count),
            Err(error) => unknown.push(Outcome { wanted, known: false, result: Err(error) }),
        }
    }
    let (watcher, owned_terms) = (watcher.clone(), terms.clone());
    let mut outcomes = sorted
        .send(shard, move |shard, wanted| read_owned(shard, wanted, owned_terms, watcher))
        .await;
    outcomes.sort_by_key(|outcome| outcome.wanted.order);

    // Each shard has kept to the limits as though it were the only one.
    let mut sent_bytes = 0;
    for outcome in &mut outcomes {
        let Ok(Read { records, aborted, drained_at, .. }) = &mut outcome.result else { continue };
        let room =
            terms.max_bytes.saturating_sub(sent_bytes).min(outcome.wanted.position.max_bytes);
        if sent_bytes > 0 {
            records.truncate(if records.first_batch_bytes <= room { room } else { 0 });
            if records.bytes == 0 {
                aborted.clear();
            }
        }
        if records.ended_by != EndedBy::Log {
            *drained_at = None;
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
        let mut result = read_one(&shard, partition, wanted, &terms, read_bytes, &watcher).await;
        if matches!(result, Err(ResponseError::NotLeaderOrFollower))
            && let Some(owner) = shard.next_owner(partition).await
        {
            let (terms, watcher) = (terms.clone(), watcher.clone());
            let read_there = async move |shard: Rc<Shard>| {
                read_one(&shard, partition, wanted, &terms, read_bytes, &watcher).await
            };
            result = Box::pin(shard.call(owner, read_there)).await;
        }
        read_bytes += result.as_ref().map_or(0, |read| read.records.bytes);
        outcomes.push(Outcome { wanted, known: true, result });
    }
    outcomes
}

async fn read_one(
    shard: &Shard,
    partition: PartitionId,
    Wanted { slot, position, watched, .. }: Wanted,
    terms: &Terms,
    read_bytes: usize,
    watcher: &Arc<Watcher>,
) -> Result<Read, ResponseError> {
    let replica = shard.replica(partition)?;
    let log = &replica.log;
    let is_follower = matches!(terms.reader, Reader::Follower(..));
    let (diverging_epoch, is_out_of_range) = match check(&replica, position, &terms.reader) {
        Err(ResponseError::OffsetOutOfRange) if is_follower => (None, true),
        // The consumer would reset its position, which a later leader may well have.
        Err(ResponseError::OffsetOutOfRange) | Ok(Some(_))
            if !is_follower
                && position.offset >= log.start_offset()
                && replica.has_other_replicas()
                && shard.controller().may_be_deposed() =>
        {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        checked => (checked?, false),
    };
    let (mut preferred_replica, mut throttle_rate) = (None, None);
    let before = match &terms.reader {
        &Reader::Follower(node, run) => {
            // A diverging follower's offset says nothing of what it shares with this log.
            let flushed = if diverging_epoch.is_some() || is_out_of_range {
                Offset::NONE
            } else {
                position.offset
            };
            if !replica.note_fetch(node, run, flushed) {
                return Err(match position.current_epoch {
                    LeaderEpoch::NONE => ResponseError::NotLeaderOrFollower,
                    _ => ResponseError::UnknownLeaderEpoch,
                });
            }
            replica.note_follower_start(node, position.start_offset);
            if !watched {
                log.watch_end(watcher, slot);
            }
            throttle_rate = leader_throttle_rate(shard, &replica, node);
            log.end_offset()
        }
        Reader::Consumer { rack, .. } => {
            if !watched {
                log.watch(watcher, slot);
            }
            preferred_replica =
                rack.as_ref().and_then(|rack| nearest(shard, &replica, rack, position.offset));
            if terms.read_committed { log.last_stable_offset() } else { log.high_watermark() }
        }
    };
    let mut read = Read {
        high_watermark: log.high_watermark(),
        last_stable_offset: log.last_stable_offset(),
        start_offset: log.start_offset(),
        is_out_of_range,
        compaction_bounds: is_follower.then(|| replica.compaction_bounds()).flatten(),
        diverging_epoch,
        preferred_replica,
        records: Records::default(),
        aborted: Vec::new(),
        drained_at: None,
    };
    let throttle = &shard.throttles.leader;
    if is_out_of_range
        || diverging_epoch.is_some()
        || preferred_replica.is_some()
        || throttle_rate.is_some_and(|rate| throttle.is_exceeded(rate, runtime::now()))
    {
        return Ok(read);
    }
    let room = terms.max_bytes.saturating_sub(read_bytes).min(position.max_bytes);
    if terms.read_committed && !is_follower {
        let reading = log.read_committed(position.offset, before, room, read_bytes == 0);
        (read.records, read.aborted) = reading.await?;
    } else {
        read.records = log.read(position.offset, before, room, read_bytes == 0).await?;
    }
    if let Reader::Follower(node, _) = terms.reader
        && let Some(Piece::File(_)) = read.records.pieces.first()
    {
        replica.note_sent_from_disk(node, position.offset);
    }
    // A follower's next offset has to come here even if nothing is new, for it is an acknowledgement.
    let acknowledges = is_follower && position.offset < before;
    read.drained_at = (!acknowledges).then_some(before);
    if let Some(rate) = throttle_rate {
        throttle.charge(read.records.bytes, rate, runtime::now());
    }
    Ok(read)
}

/// Whether the replica may serve this position, and where the reader's log diverges from it.
fn check(
    replica: &Replica,
    position: Position,
    reader: &Reader,
) -> Result<Option<(LeaderEpoch, Offset)>, ResponseError> {
    replica.check_epoch(position.current_epoch)?;
    let log = &replica.log;
    if !replica.leads() {
        // Only the leader may tell a consumer that its offset is wrong.
        let can_serve = matches!(reader, Reader::Consumer { reads_any_replica: true, .. })
            && replica.is_in_sync()
            && !replica.is_rewriting()
            && (log.start_offset()..=log.end_offset()).contains(&position.offset);
        return can_serve.then_some(None).ok_or(ResponseError::NotLeaderOrFollower);
    }
    if position.offset < log.start_offset() {
        return Err(ResponseError::OffsetOutOfRange);
    }
    if position.last_fetched_epoch != LeaderEpoch::NONE {
        let shared = log.end_of_epoch(position.last_fetched_epoch, replica.epoch());
        let (epoch, end_offset) = shared.ok_or(ResponseError::OffsetOutOfRange)?;
        if epoch < position.last_fetched_epoch || end_offset < position.offset {
            return Ok(shared);
        }
    }
    if position.offset > log.end_offset() { Err(ResponseError::OffsetOutOfRange) } else { Ok(None) }
}

fn leader_throttle_rate(shard: &Shard, replica: &Replica, follower: NodeId) -> Option<u64> {
    if replica.partition().isr.contains(&follower) {
        return None;
    }
    let config = shard.config();
    let throttled =
        replica.config().leader_throttled_replicas.contains(replica.log.id().index, config.node_id);
    config.leader_throttled_rate.filter(|_| throttled)
}

/// The follower in the consumer's rack that is furthest along, unless the leader is there too.
fn nearest(shard: &Shard, replica: &Replica, rack: &str, offset: Offset) -> Option<NodeId> {
    let (image, partition) = (shard.image(), replica.partition());
    let is_near =
        |node| image.broker(node).is_some_and(|broker| broker.rack.as_deref() == Some(rack));
    if is_near(partition.leader) {
        return None;
    }
    let near = partition.isr.iter().filter(|&&node| is_near(node));
    let able = near.filter_map(|&node| Some((replica.fetched_by(node)?.1, node)));
    able.filter(|&(flushed, _)| flushed >= offset).max().map(|(_, node)| node)
}

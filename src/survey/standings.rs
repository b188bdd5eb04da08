//! How far groups are behind. A group's coordinator knows its offsets, and asks the leaders of their
//! partitions, since only those know the ends.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::{INNER_PATIENCE, inquiry, shares};
use crate::metrics::{GroupReading, Standing};
use crate::protocol::TopicKey;
use crate::runtime;
use crate::shard::Shard;
use crate::types::{Offset, PartitionId};

/// After this long, the batches that are left are not looked up, and their ages are estimated.
const LOOKUP_TIME: Duration = Duration::from_secs(1);

const LOOKUPS_IN_FLIGHT: usize = 8;
const POSITIONS_AT_ONCE: usize = 128;
const SORTED_AT_ONCE: usize = 4096;

pub type Position = (PartitionId, Offset);

pub async fn fill_in(shard: &Rc<Shard>, groups: &mut [GroupReading]) {
    shares::fill_in_starts(shard, groups).await;
    let mut offsets: Vec<_> = groups.iter_mut().flat_map(|group| &mut group.offsets).collect();
    let positions: Vec<_> = offsets.iter().map(|it| (it.partition, it.committed)).collect();
    let standings = of_positions(shard, &positions).await;
    for (offset, found) in offsets.iter_mut().zip(standings) {
        let left = |it: Standing| it.records.saturating_sub(offset.done_records);
        offset.standing = found.map(|it| Standing { records: left(it), ..it });
    }
}

/// In the order of the positions. `None` where no leader answers.
pub async fn of_positions(shard: &Rc<Shard>, positions: &[Position]) -> Vec<Option<Standing>> {
    let (image, node) = (shard.image(), shard.config().node_id);
    let leader_of = |id| Some(image.partition(id)?.leader);
    ask_each(positions, leader_of, async |leader, positions| match leader == node {
        true => Some(of_led_partitions(shard, &positions).await),
        false => inquiry::ask_for_standings(shard, leader, &positions).await,
    })
    .await
}

/// In the order of the positions. `None` where this broker does not lead.
pub async fn of_led_partitions(shard: &Rc<Shard>, positions: &[Position]) -> Vec<Option<Standing>> {
    let owner_of = |id: PartitionId| Some(shard.locate(&TopicKey::Id(id.topic), id.index).ok()?.1);
    ask_each(positions, owner_of, async |owner, positions| {
        // What piles up in the mailbox of a stuck shard must be small.
        let positions = Arc::new(positions);
        let lent = Arc::downgrade(&positions);
        let finding = shard.call(owner, async move |shard: Rc<Shard>| {
            Some(of_owned_partitions(&shard, &lent.upgrade()?).await)
        });
        runtime::timeout(INNER_PATIENCE, finding).await?
    })
    .await
}

/// Asks each holder once, and puts the answers in the order of the positions.
async fn ask_each<Holder: Ord>(
    positions: &[Position],
    holder_of: impl Fn(PartitionId) -> Option<Holder>,
    ask: impl AsyncFn(Holder, Vec<Position>) -> Option<Vec<Option<Standing>>>,
) -> Vec<Option<Standing>> {
    let mut sorted = BTreeMap::<Holder, (Vec<usize>, Vec<Position>)>::new();
    for (place, &position) in positions.iter().enumerate() {
        if let Some(holder) = holder_of(position.0) {
            sorted.entry(holder).or_default().extend([(place, position)]);
        }
        if (place + 1).is_multiple_of(SORTED_AT_ONCE) {
            runtime::yield_now().await;
        }
    }
    let asking = sorted.into_iter().map(async |(holder, (places, positions))| {
        places.into_iter().zip(ask(holder, positions).await.unwrap_or_default())
    });
    let mut standings = vec![None; positions.len()];
    join_all(asking).await.into_iter().flatten().for_each(|(at, found)| standings[at] = found);
    standings
}

async fn of_owned_partitions(shard: &Shard, positions: &[Position]) -> Vec<Option<Standing>> {
    let (mut standings, deadline) = (Vec::new(), runtime::now() + LOOKUP_TIME);
    for positions in positions.chunks(POSITIONS_AT_ONCE) {
        let now_ms = runtime::wall_clock_ms();
        let finding = stream::iter(positions).map(|&it| standing(shard, it, now_ms, deadline));
        standings.extend(finding.buffered(LOOKUPS_IN_FLIGHT).collect::<Vec<_>>().await);
        runtime::yield_now().await;
    }
    standings
}

async fn standing(
    shard: &Shard,
    (partition, offset): Position,
    now_ms: i64,
    deadline: Instant,
) -> Option<Standing> {
    let replica = shard.replica(partition).ok().filter(|it| it.leads() && offset >= Offset(0))?;
    let log = &replica.log;
    let records_before = |end: Offset| (end - offset).max(0) as u64;
    let mut standing = Standing {
        records: records_before(log.high_watermark()),
        lost_records: records_before(log.start_offset()),
        ..Standing::default()
    };
    let backlog = match runtime::round_start() < deadline {
        true => log.backlog(offset).await.unwrap_or_else(|_| log.estimate_backlog(offset)),
        false => log.estimate_backlog(offset),
    };
    if let Some(backlog) = backlog {
        standing.age_ms = now_ms.saturating_sub(backlog.oldest_ms).max(0) as u64;
        let config = replica.config();
        let permille = |used: u64, limit: u64| used.saturating_mul(1000) / limit.max(1);
        let by_age = config.retention_ms.map(|limit| permille(standing.age_ms, limit as u64));
        let by_size = config.retention_bytes.map(|limit| permille(backlog.bytes, limit));
        standing.retention_permille = by_age.max(by_size).filter(|_| config.deletes).unwrap_or(0);
    }
    Some(standing)
}

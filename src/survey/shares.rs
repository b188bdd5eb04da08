//! Where share-partitions stand, and how far they are behind.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::join_all;
use kafka_protocol::ResponseError;

use super::{INNER_PATIENCE, standings};
use crate::coordinator::InternalTopic;
use crate::coordinator::share::{self, SharePartitionKey, Summary};
use crate::metrics::{GroupReading, OffsetReading};
use crate::runtime;
use crate::shard::Shard;
use crate::types::{Offset, PartitionId};

const PARTITIONS_AT_ONCE: usize = 1024;

#[derive(Clone, Copy)]
pub struct ShareStanding {
    pub summary: Summary,
    /// The offsets that are still to be delivered or acknowledged. `None` if there is no start
    /// offset yet, or no word from the partition's leader.
    pub lag: Option<u64>,
}

/// In the order of the partitions. `None` for one that has no state.
pub async fn share_standings(
    shard: &Rc<Shard>,
    group: &str,
    partitions: &[PartitionId],
) -> Result<Vec<Option<ShareStanding>>, ResponseError> {
    let mut found = Vec::new();
    for partitions in partitions.chunks(PARTITIONS_AT_ONCE) {
        let summaries = partitions.iter().map(|&partition| summary_of(shard, group, partition));
        let summaries: Vec<_> = Result::from_iter(join_all(summaries).await)?;
        let starts = summaries.iter().map(|it| it.map_or(Offset::NONE, |it| it.start_offset));
        let positions = Vec::from_iter(partitions.iter().copied().zip(starts));
        let standings = standings::of_positions(shard, &positions).await;
        found.extend(summaries.into_iter().zip(standings).map(|(summary, standing)| {
            let done = done_records(&summary?);
            let lag = standing.map(|standing| standing.records.saturating_sub(done));
            Some(ShareStanding { summary: summary?, lag })
        }));
        runtime::yield_now().await;
    }
    Ok(found)
}

/// A partition that a group has not begun on is left out, like one without a commit.
pub(super) async fn fill_in_starts(shard: &Rc<Shard>, groups: &mut [GroupReading]) {
    let shared = groups.iter_mut().filter_map(|it| Some((it.share_id.as_ref()?, &mut it.offsets)));
    let wanted = shared.flat_map(|(id, offsets)| offsets.iter_mut().map(move |it| (id, it)));
    let unbegun = RefCell::new(BTreeSet::new());
    // Each answer is noted as it comes, so that a silent coordinator hides only its own.
    let fill_in = async |(group, offset): (&Arc<str>, &mut OffsetReading)| {
        let Ok(summary) = summary_of(shard, group, offset.partition).await else { return };
        match summary.filter(|summary| summary.start_offset != Offset::NONE) {
            Some(it) => {
                (offset.committed, offset.done_records) = (it.start_offset, done_records(&it))
            }
            None => drop(unbegun.borrow_mut().insert((group.clone(), offset.partition))),
        }
    };
    let asking = async {
        let mut wanted = wanted.peekable();
        while wanted.peek().is_some() {
            join_all(wanted.by_ref().take(PARTITIONS_AT_ONCE).map(&fill_in)).await;
            runtime::yield_now().await;
        }
    };
    runtime::timeout(INNER_PATIENCE, asking).await;
    let unbegun = unbegun.into_inner();
    for GroupReading { share_id, offsets, .. } in groups {
        if let Some(id) = share_id {
            offsets.retain(|offset| !unbegun.contains(&(id.clone(), offset.partition)));
        }
    }
}

/// `None` if the share-partition has no state.
async fn summary_of(
    shard: &Rc<Shard>,
    group: &str,
    partition: PartitionId,
) -> Result<Option<Summary>, ResponseError> {
    if InternalTopic::ShareState.route(shard).is_none() {
        return Ok(None);
    }
    match share::summarize(shard, SharePartitionKey::new(group, partition)).await {
        Err(error) if share::is_retriable(error) => Err(error),
        summary => Ok(summary.ok()),
    }
}

/// The count is negative while it is unknown.
fn done_records(summary: &Summary) -> u64 {
    summary.delivery_complete_count.max(0) as u64
}

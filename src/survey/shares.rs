//! Where share-partitions stand, and how far they are behind.

use std::rc::Rc;

use futures::future::join_all;
use kafka_protocol::ResponseError;

use super::standings;
use crate::coordinator::InternalTopic;
use crate::coordinator::share::{self, SharePartitionKey, Summary};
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
    if InternalTopic::ShareState.route(shard).is_none() {
        return Ok(vec![None; partitions.len()]);
    }
    let mut found = Vec::new();
    for partitions in partitions.chunks(PARTITIONS_AT_ONCE) {
        let summaries = partitions.iter().map(async |&partition| {
            match share::summarize(shard, SharePartitionKey::new(group, partition)).await {
                Err(error) if share::is_retriable(error) => Err(error),
                summary => Ok(summary.ok()),
            }
        });
        let summaries: Vec<_> = Result::from_iter(join_all(summaries).await)?;
        let starts = summaries.iter().map(|it| it.map_or(Offset::NONE, |it| it.start_offset));
        let positions = Vec::from_iter(partitions.iter().copied().zip(starts));
        let standings = standings::of_positions(shard, &positions).await;
        found.extend(summaries.into_iter().zip(standings).map(|(summary, standing)| {
            let complete = summary?.delivery_complete_count.max(0) as u64;
            let lag = standing.map(|standing| standing.records.saturating_sub(complete));
            Some(ShareStanding { summary: summary?, lag })
        }));
        runtime::yield_now().await;
    }
    Ok(found)
}

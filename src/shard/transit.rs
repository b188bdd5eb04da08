//! Holding batches back, on their connections' shards, while their partition changes shards.
//!
//! A refusal would lose a batch with `acks=0`, and let a later one overtake a retry. A connection that
//! waits reads no further request, so its batches stay in order. Reads are not held back, since the
//! followers' fetches are what drains the partition; one that comes too late is passed on.

use std::cell::Cell;

use super::{PerShard, Shard};
use crate::runtime::Changes;
use crate::types::{PartitionId, ShardId};

#[derive(Default)]
pub(super) struct Transit {
    partition: Cell<Option<PartitionId>>,
    ended: Cell<u32>,
    changes: Changes,
}

/// Taken before a request looks up the owners of its partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OwnersAsOf(u32);

impl Transit {
    pub fn begin(&self, partition: PartitionId) {
        self.partition.set(Some(partition));
    }

    pub fn end(&self) {
        self.partition.set(None);
        self.ended.update(|count| count.wrapping_add(1));
        self.changes.announce();
    }
}

impl Shard {
    #[inline]
    pub fn owners_as_of(&self) -> OwnersAsOf {
        OwnersAsOf(self.transit.ended.get())
    }

    /// Sorts the work by its present owners. It has to be sent before anything else is awaited.
    #[inline]
    pub async fn await_owners<T: Send + 'static>(
        &self,
        looked_up: OwnersAsOf,
        work: &mut PerShard<T>,
        partition_of: fn(&T) -> PartitionId,
    ) {
        if self.transit.partition.get().is_some() || looked_up != self.owners_as_of() {
            Box::pin(self.sort_again(work, partition_of)).await;
        }
    }

    /// Asks until no handover has come between, in which two shards or none would have a partition.
    pub async fn between_handovers<T>(&self, ask: impl AsyncFn() -> T) -> T {
        let at_rest = || self.transit.partition.get().is_none().then(|| self.owners_as_of());
        loop {
            let before = self.transit.changes.until(at_rest).await;
            let answer = ask().await;
            if at_rest() == Some(before) {
                return answer;
            }
        }
    }

    /// The shard that has taken the partition over, for a read that has come here too late.
    pub async fn next_owner(&self, id: PartitionId) -> Option<ShardId> {
        if self.any_replica(id).is_some() {
            return None;
        }
        let has_arrived = || (self.transit.partition.get() != Some(id)).then_some(());
        self.transit.changes.until(has_arrived).await;
        self.owner(id).filter(|&owner| owner != self.id)
    }

    fn owner(&self, id: PartitionId) -> Option<ShardId> {
        Some(self.view.borrow().routes.get(&id.topic)?.locate(id.index).ok()?.1)
    }

    async fn sort_again<T: Send + 'static>(
        &self,
        work: &mut PerShard<T>,
        partition_of: fn(&T) -> PartitionId,
    ) {
        let items: Vec<_> = std::mem::take(work).into_items().collect();
        let is_held = |moving| items.iter().any(|(_, item)| partition_of(item) == moving);
        let is_free = || (!self.transit.partition.get().is_some_and(is_held)).then_some(());
        self.transit.changes.until(is_free).await;
        let count = items.len();
        for (former, item) in items {
            work.push(self.owner(partition_of(&item)).unwrap_or(former), item, count);
        }
    }
}

//! The queues of one shard.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;

use super::queue::{QUEUE_BYTES, Queue};
use crate::coordinator::share::SharePartitionKey;
use crate::coordinator::{Share, Tenant};
use crate::runtime::{self, HashMap};
use crate::shard::Shard;
use crate::types::PartitionId;

type GroupAndPartition = (Arc<str>, PartitionId);

/// A group may have this many times as many queues as there is still room for, so that it leaves some
/// to the others.
const OWN_QUEUES_PER_SPARE_ONE: usize = 4;

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// An attachment of the shard. A queue is in it until it closes.
#[derive(Default)]
pub struct Queues {
    open: RefCell<HashMap<GroupAndPartition, Rc<Queue>>>,
    counts_by_group: RefCell<HashMap<Arc<str>, usize>>,
    next_warning: Cell<Option<Instant>>,
}

impl Queues {
    fn check_room(&self, group: &str, spare_bytes: usize) -> Result<(), ResponseError> {
        let own = self.counts_by_group.borrow().get(group).copied().unwrap_or(0);
        if own < spare_bytes / QUEUE_BYTES * OWN_QUEUES_PER_SPARE_ONE {
            return Ok(());
        }
        let now = runtime::now();
        if self.next_warning.get().is_none_or(|due| due <= now) {
            self.next_warning.set(Some(now + WARNING_INTERVAL));
            tracing::warn!(
                "A shard that serves {} share-partitions has no memory for another of the group \
                 {group:?}, whose records there wait. Raise hotspool.memory.bytes",
                self.open.borrow().len()
            );
        }
        Err(ResponseError::UnknownServerError)
    }

    fn insert(&self, group: &Arc<str>, queue: Rc<Queue>) {
        *self.counts_by_group.borrow_mut().entry(group.clone()).or_default() += 1;
        self.open.borrow_mut().insert((group.clone(), queue.key.partition), queue);
    }

    pub fn remove(&self, group: &Arc<str>, partition: PartitionId) {
        self.open.borrow_mut().remove(&(group.clone(), partition));
        let mut counts = self.counts_by_group.borrow_mut();
        if let Some(others @ 1..) = counts.remove(group).map(|count| count - 1) {
            counts.insert(group.clone(), others);
        }
    }
}

/// `None` if this shard leads the partition, but has no queue for the group.
pub fn find(
    shard: &Shard,
    group: &Arc<str>,
    partition: PartitionId,
) -> Result<Option<Rc<Queue>>, ResponseError> {
    let queues = &shard.attachment::<Queues>().open;
    let found = queues.borrow().get(&(group.clone(), partition)).cloned();
    match found.filter(|queue| queue.check_open().is_ok()) {
        Some(queue) => Ok(Some(queue)),
        None => shard.replica(partition)?.check_leads().map(|()| None),
    }
}

/// Begins to load the queue if need be.
pub fn open(
    shard: &Rc<Shard>,
    group: &Arc<str>,
    partition: PartitionId,
) -> Result<Rc<Queue>, ResponseError> {
    if let Some(queue) = find(shard, group, partition)? {
        return Ok(queue);
    }
    let queues = shard.attachment::<Queues>();
    let usage = shard.attachment::<Share>().join(Tenant::ShareQueues);
    queues.check_room(group, usage.spare_bytes())?;
    let queue = Rc::new(Queue::new(shard.clone(), group, shard.replica(partition)?, usage));
    queues.insert(group, queue.clone());
    runtime::spawn(queue.clone().run());
    Ok(queue)
}

/// For a share-partition that has been reset or deleted.
pub fn drop_queue(shard: &Rc<Shard>, key: &SharePartitionKey) {
    if let Ok(Some(queue)) = find(shard, &key.group().into(), key.partition) {
        queue.close(ResponseError::FencedStateEpoch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_leaves_room_for_others() {
        runtime::simulated::run(0, async || {
            let (queues, mut spare) = (Queues::default(), 1_000);
            let taken = ["first", "second", "third"].map(|group| {
                let before = spare;
                while queues.check_room(group, spare * QUEUE_BYTES).is_ok() {
                    *queues.counts_by_group.borrow_mut().entry(group.into()).or_default() += 1;
                    spare -= 1;
                }
                before - spare
            });
            assert_eq!(taken, [800, 160, 32]);
        });
    }
}

//! The queues of one shard.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::queue::Queue;
use crate::coordinator::Share;
use crate::coordinator::share::SharePartitionKey;
use crate::runtime::{self, HashMap};
use crate::shard::Shard;
use crate::types::PartitionId;

type GroupAndPartition = (Arc<str>, PartitionId);

/// An attachment of the shard. A queue is in it until it closes.
#[derive(Default)]
pub struct Queues(pub RefCell<HashMap<GroupAndPartition, Rc<Queue>>>);

/// `None` if this shard leads the partition, but has no queue for the group.
pub fn find(
    shard: &Shard,
    group: &Arc<str>,
    partition: PartitionId,
) -> Result<Option<Rc<Queue>>, ResponseError> {
    let queues = &shard.attachment::<Queues>().0;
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
    let usage = shard.attachment::<Share>().join();
    if !usage.room().takes_replacement() {
        return Err(ResponseError::UnknownServerError);
    }
    let queue = Rc::new(Queue::new(shard.clone(), group, shard.replica(partition)?, usage));
    shard.attachment::<Queues>().0.borrow_mut().insert((group.clone(), partition), queue.clone());
    runtime::spawn(queue.clone().run());
    Ok(queue)
}

/// For a share-partition that has been reset or deleted.
pub fn drop_queue(shard: &Rc<Shard>, key: &SharePartitionKey) {
    if let Ok(Some(queue)) = find(shard, &key.group().into(), key.partition) {
        queue.close(ResponseError::FencedStateEpoch);
    }
}

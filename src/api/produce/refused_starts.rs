//! The log start offsets that Produce gives with batches that never reached their partitions.

use std::rc::Rc;

use crate::protocol::produce::{PartitionResponse, ProduceRequest};
use crate::shard::{PerShard, Shard};
use crate::types::Offset;

/// `responses` are in the order of the request's partitions.
pub async fn fill_in(
    shard: &Rc<Shard>,
    produce: &ProduceRequest,
    responses: &mut [PartitionResponse],
) {
    let mut sorted = PerShard::default();
    for topic in &produce.topics {
        for place in topic.partitions.clone() {
            if responses[place].rejection.as_ref().is_some_and(|it| it.reports_log_start)
                && let Ok((partition, owner)) =
                    shard.locate(&topic.topic, produce.partitions[place].index)
            {
                sorted.push(owner, (place, partition), 0);
            }
        }
    }
    let starts = sorted.send(shard, async |shard: Rc<Shard>, asked: Vec<_>| {
        let start = |id| shard.replica(id).map_or(Offset::NONE, |it| it.log.start_offset());
        asked.into_iter().map(|(place, partition)| (place, start(partition))).collect()
    });
    for (place, start) in starts.await {
        responses[place].log_start_offset = start;
    }
}

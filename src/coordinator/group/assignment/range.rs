//! Cuts each topic into one run of partitions for each subscriber, so that topics of equal size and
//! subscribers have their equally numbered partitions on one member.

use super::Partitions;
use super::assignor::{Pool, Subscriber};
use crate::types::PartitionId;

pub fn assign(pools: &[Pool], class_count: usize, members: &[Subscriber]) -> Vec<Partitions> {
    // Static members go first and by instance id, which a restart does not change.
    let mut in_order = Vec::from_iter(0..members.len());
    in_order.sort_by_key(|&member| {
        let instance_id = members[member].instance_id;
        (instance_id.is_none(), instance_id)
    });
    let mut ranks_by_class = vec![Vec::new(); class_count];
    for (rank, &member) in in_order.iter().enumerate() {
        ranks_by_class[members[member].class].push(rank);
    }
    let mut assigned = vec![Vec::new(); members.len()];
    for pool in pools {
        let ranks = pool.classes.iter().flat_map(|&class| &ranks_by_class[class]);
        let mut ranks = Vec::from_iter(ranks.copied());
        ranks.sort_unstable();
        for &(topic, partition_count) in &pool.topics {
            let count = partition_count as usize;
            let (each, extra) = (count / ranks.len(), count % ranks.len());
            let mut partitions = (0..partition_count).map(|index| PartitionId { topic, index });
            for (place, &rank) in ranks.iter().enumerate().take(count) {
                let run = partitions.by_ref().take(each + usize::from(place < extra));
                assigned[in_order[rank]].extend(run);
            }
        }
    }
    assigned.into_iter().map(Partitions::from_iter).collect()
}

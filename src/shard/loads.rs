//! Pure: which partitions should change shards, by what was appended to them.

use crate::types::{PartitionId, ShardId};

/// A shard passes partitions on only if it has this fraction more to do than the idlest.
const TOLERANCE_DIVISOR: u64 = 4;
const HANDOVERS_PER_ROUND: usize = 16;

/// What one shard has done in one interval, in bytes.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub total: u64,
    /// The part of each partition that could leave.
    pub movable: Vec<(PartitionId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handover {
    pub partition: PartitionId,
    pub from: ShardId,
    pub to: ShardId,
}

/// Each handover narrows the gap between its two shards by a good part, so under a steady load they
/// come to an end. No shard with less than `busy` gives anything up.
pub fn plan(mut loads: Vec<Load>, busy: u64) -> Vec<Handover> {
    let mut handovers = Vec::new();
    while handovers.len() < HANDOVERS_PER_ROUND {
        let mut ranked: Vec<_> = (0..loads.len()).collect();
        ranked.sort_by_key(|&shard| loads[shard].total);
        let to = ranked[0];
        // The busiest may have a single partition, which would be no better off elsewhere.
        let choice = ranked.iter().rev().find_map(|&from| {
            let place = best_to_pass(&loads[from], loads[to].total, busy)?;
            Some((from, place))
        });
        let Some((from, place)) = choice else { break };
        let (partition, bytes) = loads[from].movable.swap_remove(place);
        loads[from].total -= bytes;
        loads[to].total += bytes;
        handovers.push(Handover { partition, from: ShardId(from), to: ShardId(to) });
    }
    handovers
}

fn best_to_pass(giver: &Load, takers_total: u64, busy: u64) -> Option<usize> {
    let gap = giver.total - takers_total;
    if giver.total < busy || gap <= giver.total / TOLERANCE_DIVISOR {
        return None;
    }
    // A partition of half the gap would close it.
    let helps = |bytes: u64| bytes > gap / 1024 && bytes <= gap - gap / 4;
    let candidates = giver.movable.iter().enumerate().filter(|(_, it)| helps(it.1));
    candidates.min_by_key(|(_, it)| it.1.abs_diff(gap / 2)).map(|(place, _)| place)
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::types::TopicId;

    /// Each partition's shard and bytes.
    fn loads_of(partitions: &[(usize, u64)], shards: usize) -> Vec<Load> {
        let mut loads = vec![Load::default(); shards];
        for (&(shard, bytes), index) in partitions.iter().zip(0..) {
            loads[shard].total += bytes;
            loads[shard].movable.push((PartitionId { topic: TopicId(Uuid::nil()), index }, bytes));
        }
        loads
    }

    #[test]
    fn nothing_moves_that_would_not_help() {
        let stays = |partitions: &[_], busy| plan(loads_of(partitions, 2), busy).is_empty();
        assert!(!stays(&[(0, 50), (0, 50)], 100));
        assert!(stays(&[(0, 50), (0, 50)], 101), "the shard is not busy");
        assert!(stays(&[(0, 100), (1, 10)], 0), "the other shard would be as busy");
        assert!(stays(&[(0, 90), (0, 10), (1, 80)], 0), "the two are about even");
    }

    #[test]
    fn a_steady_load_spreads_and_comes_to_rest() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (shards, count) = (random.usize(2..9), random.usize(1..100));
            let draw = |_| (random.usize(..shards.div_ceil(2)), random.u64(100..1000));
            let mut partitions: Vec<_> = (0..count).map(draw).collect();
            let rests = (0..20).any(|_| {
                let handovers = plan(loads_of(&partitions, shards), 0);
                for Handover { partition, from, to } in &handovers {
                    let (shard, _) = &mut partitions[partition.index as usize];
                    assert_eq!(std::mem::replace(shard, to.0), from.0, "seed {seed}");
                }
                handovers.is_empty()
            });
            assert!(rests, "seed {seed}");
            let totals = loads_of(&partitions, shards).into_iter().map(|load| load.total);
            let (least, most) = (totals.clone().min().unwrap(), totals.max().unwrap());
            assert!(most - least <= (most / 4).max(1400), "seed {seed}: {least} to {most}");
        }
    }
}

//! The assignor of share groups. Every member reads at least one partition of each pool that it
//! wants, all of a pool's partitions have equally many readers, and readers stay where they can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::Partitions;
use super::assignor::{Class, Subscriber, pools};
use crate::types::PartitionId;

/// A member, as one pool sees it.
struct Reader {
    member: usize,
    /// Places among the pool's partitions.
    places: Vec<usize>,
    quota: usize,
}

/// The partitions of each member, out of those that are ready.
pub fn share_out(
    classes: &[Class],
    members: &[Subscriber],
    is_ready: impl Fn(PartitionId) -> bool,
) -> Vec<Partitions> {
    let mut of_class = vec![Vec::new(); classes.len()];
    members.iter().enumerate().for_each(|(member, it)| of_class[it.class].push(member));
    let pools = pools(classes);
    let pool_of = pools.iter().enumerate();
    let pool_of = pool_of.flat_map(|(pool, it)| it.topics.iter().map(move |&(id, _)| (id, pool)));
    let pool_of = BTreeMap::from_iter(pool_of);
    let mut former = BTreeMap::<_, Vec<_>>::new();
    for (member, subscriber) in members.iter().enumerate() {
        for partition in subscriber.partitions.iter() {
            if let Some(&pool) = pool_of.get(&partition.topic) {
                former.entry((pool, member)).or_default().push(partition);
            }
        }
    }

    let mut assigned = vec![Vec::new(); members.len()];
    for (number, pool) in pools.iter().enumerate() {
        let partitions = pool
            .topics
            .iter()
            .flat_map(|&(topic, count)| (0..count).map(move |index| PartitionId { topic, index }));
        let partitions = Vec::from_iter(partitions.filter(|&partition| is_ready(partition)));
        let readers = pool.classes.iter().flat_map(|&class| &of_class[class]).map(|&member| {
            let had = former.get(&(number, member)).into_iter().flatten();
            let places = had.filter_map(|it| partitions.binary_search(it).ok()).collect();
            Reader { member, places, quota: 0 }
        });
        let mut readers = Vec::from_iter(readers);
        // Those that come first get the larger quotas.
        readers.sort_by_key(|it| (Reverse(it.places.len()), assigned[it.member].len()));
        if !partitions.is_empty() {
            spread(&mut readers, partitions.len());
        }
        for Reader { member, places, .. } in readers {
            assigned[member].extend(places.into_iter().map(|place| partitions[place]));
        }
    }
    assigned.into_iter().map(Partitions::from_iter).collect()
}

fn spread(readers: &mut [Reader], partition_count: usize) {
    let (reader_count, sharing) = (readers.len(), readers.len().div_ceil(partition_count));
    let (mut openings, total) = (vec![sharing; partition_count], sharing * partition_count);
    for (rank, reader) in readers.iter_mut().enumerate() {
        reader.quota = total / reader_count + usize::from(rank < total % reader_count);
    }
    // Those with the least to choose from go first.
    for reader in readers.iter_mut().rev() {
        let mut former = std::mem::take(&mut reader.places);
        former.sort_by_key(|&place| Reverse(openings[place]));
        reader.places.extend(former.into_iter().filter(|&it| openings[it] > 0).take(reader.quota));
        reader.places.iter().for_each(|&place| openings[place] -= 1);
    }

    // Only shared partitions can clash, and then no quota is above two.
    let lacks = |reader: &Reader, place| sharing == 1 || !reader.places.contains(&place);
    let is_short = |reader: &Reader| reader.places.len() < reader.quota;
    let mut short = VecDeque::from_iter((0..reader_count).filter(|&it| is_short(&readers[it])));
    for (place, &count) in openings.iter().enumerate() {
        for _ in 0..count {
            let next = short.iter().position(|&it| lacks(&readers[it], place));
            let taker = short.remove(next.unwrap_or(0)).expect("the quotas cover the openings");
            let taken = match next {
                Some(_) => place,
                // All who are short have it, so the taker trades with one who does not.
                None => {
                    let other = readers.iter_mut().find(|it| lacks(it, place));
                    std::mem::replace(&mut other.expect("it has an opening").places[0], place)
                }
            };
            readers[taker].places.push(taken);
            if is_short(&readers[taker]) {
                short.push_back(taker);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use uuid::Uuid;

    use super::*;
    use crate::types::TopicId;

    fn class(sizes: &[i32]) -> Class {
        let topics = sizes.iter().zip(1..).map(|(&size, id)| (TopicId(Uuid::from_u128(id)), size));
        topics.filter(|&(_, size)| size > 0).collect()
    }

    /// The third partition of each topic is never ready.
    fn reassigned(classes: &[Class], had: &[Partitions]) -> Vec<Partitions> {
        let members = had.iter().enumerate().map(|(member, partitions)| Subscriber {
            class: member % classes.len(),
            instance_id: None,
            partitions,
        });
        share_out(classes, &Vec::from_iter(members), |partition| partition.index != 2)
    }

    fn readers(assigned: &[Partitions]) -> BTreeMap<PartitionId, usize> {
        let mut readers = BTreeMap::new();
        assigned
            .iter()
            .flat_map(Partitions::iter)
            .for_each(|it| *readers.entry(it).or_default() += 1);
        readers
    }

    fn ready(class: &Class) -> Vec<PartitionId> {
        let all = class
            .iter()
            .flat_map(|(&topic, &count)| (0..count).map(move |index| PartitionId { topic, index }));
        all.filter(|partition| partition.index != 2).collect()
    }

    #[test]
    fn equal_subscriptions_are_even_and_members_keep_what_they_can() {
        for seed in 0..300 {
            let mut random = Rng::with_seed(seed);
            let classes = [class(&[random.i32(1..12), random.i32(0..4)])];
            let (partitions, mut had) = (ready(&classes[0]), Vec::new());
            for _ in 0..12 {
                had.retain(|_| random.u8(..5) > 0);
                had.resize(had.len() + random.usize(1..5), Partitions::default());
                let has = reassigned(&classes, &had);
                let sharing = has.len().div_ceil(partitions.len());
                assert_eq!(readers(&has), partitions.iter().map(|&it| (it, sharing)).collect());
                let least = sharing * partitions.len() / has.len();
                assert!(
                    has.iter().all(|it| (least..=least + 1).contains(&it.len())),
                    "seed {seed}"
                );
                assert_eq!(reassigned(&classes, &has), has, "seed {seed}");
                if sharing == 1 && readers(&had).values().all(|&count| count == 1) {
                    // Nobody both loses a partition and gains one.
                    let is_within =
                        |a: &Partitions, b: &Partitions| a.iter().all(|it| b.contains(&it));
                    let mut pairs = had.iter().zip(&has);
                    assert!(pairs.all(|(had, has)| is_within(had, has) || is_within(has, had)));
                }
                had = has;
            }
        }
    }

    #[test]
    fn with_unequal_subscriptions_each_member_and_each_partition_is_served() {
        for seed in 0..300 {
            let mut random = Rng::with_seed(seed);
            let sizes = [(); 4].map(|()| random.i32(1..7));
            let classes = [(); 3].map(|()| class(&sizes.map(|it| it * random.i32(0..2))));
            let mut had = Vec::new();
            for _ in 0..6 {
                had.resize(random.usize(3..12), Partitions::default());
                random.shuffle(&mut had);
                had = reassigned(&classes, &had);
                for (has, class) in had.iter().zip(classes.iter().cycle()) {
                    assert_eq!(has.is_empty(), class.is_empty(), "seed {seed}");
                    assert!(has.iter().all(|it| class.contains_key(&it.topic)), "seed {seed}");
                }
                let wanted = Partitions::from_iter(classes.iter().flat_map(ready));
                assert_eq!(Partitions::from_iter(readers(&had).into_keys()), wanted);
            }
        }
    }
}

//! Spreads partitions as evenly as the subscriptions allow, and moves few of them.
//!
//! Members keep what they have, and loose partitions go to the lightest subscriber. Then the
//! heaviest member passes a partition to one that has at least two fewer, through others if their
//! subscriptions do not meet. Once no such chain is left, no assignment is more even.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use super::Partitions;
use super::assignor::{Pool, Subscriber};
use crate::types::PartitionId;
use crate::types::limits::MAX_BALANCING_STEPS;

pub fn assign(pools: &[Pool], class_count: usize, members: &[Subscriber]) -> Vec<Partitions> {
    let mut spread = Spread {
        pools,
        members: members.iter().map(|member| Holder::new(member.class)).collect(),
        by_load: BTreeSet::new(),
        classes: vec![BTreeSet::new(); class_count],
        steps: 0,
    };
    let loose = spread.keep(members);
    (0..members.len()).for_each(|member| spread.enlist(member));
    spread.deal(loose);
    spread.level();
    let partitions = |member: Holder| member.piles.into_values().flatten().collect();
    spread.members.into_iter().map(partitions).collect()
}

/// Partitions of one pool that one member holds. Those that it did not have before sort first, and
/// so are passed on first: that costs nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pile {
    kept: bool,
    pool: usize,
}

struct Holder {
    class: usize,
    load: usize,
    /// None is empty.
    piles: BTreeMap<Pile, Vec<PartitionId>>,
}

impl Holder {
    fn new(class: usize) -> Self {
        Self { class, load: 0, piles: BTreeMap::new() }
    }

    fn add(&mut self, pile: Pile, partition: PartitionId) {
        self.piles.entry(pile).or_default().push(partition);
        self.load += 1;
    }

    fn take(&mut self, pile: Pile) -> PartitionId {
        let partitions = self.piles.get_mut(&pile).expect("a chain names piles that exist");
        let partition = partitions.pop().expect("no pile is empty");
        if partitions.is_empty() {
            self.piles.remove(&pile);
        }
        self.load -= 1;
        partition
    }
}

/// For each member that a search has reached, who can pass it a partition, and from which pile.
type Givers = BTreeMap<usize, (usize, Pile)>;

struct Spread<'a> {
    pools: &'a [Pool],
    members: Vec<Holder>,
    /// The load and the place of each member whose load may still change.
    by_load: BTreeSet<(usize, usize)>,
    /// The same for each class.
    classes: Vec<BTreeSet<(usize, usize)>>,
    steps: usize,
}

impl Spread<'_> {
    /// Leaves members what they have and still want. Returns the rest of each pool.
    fn keep(&mut self, subscribers: &[Subscriber]) -> Vec<Vec<PartitionId>> {
        let mut topics = BTreeMap::new();
        for (place, pool) in self.pools.iter().enumerate() {
            for &(topic, partition_count) in &pool.topics {
                topics.insert(topic, (place, vec![false; partition_count as usize]));
            }
        }
        for (member, subscriber) in self.members.iter_mut().zip(subscribers) {
            for partition in subscriber.partitions.iter() {
                if let Some((pool, taken)) = topics.get_mut(&partition.topic)
                    && self.pools[*pool].classes.binary_search(&member.class).is_ok()
                    && let Some(taken @ false) = taken.get_mut(partition.index as usize)
                {
                    *taken = true;
                    member.add(Pile { kept: true, pool: *pool }, partition);
                }
            }
        }
        let mut loose = vec![Vec::new(); self.pools.len()];
        for (topic, (pool, taken)) in topics {
            let free = (0..).zip(taken).filter(|(_, taken)| !taken);
            loose[pool].extend(free.map(|(index, _)| PartitionId { topic, index }));
        }
        loose
    }

    /// Begins with the pools that have the fewest takers.
    fn deal(&mut self, loose: Vec<Vec<PartitionId>>) {
        let mut loose = Vec::from_iter(loose.into_iter().enumerate());
        loose.sort_by_cached_key(|&(pool, _)| {
            self.pools[pool].classes.iter().map(|&class| self.classes[class].len()).sum::<usize>()
        });
        for (pool, partitions) in loose {
            let classes = self.pools[pool].classes.iter();
            let mut lightest: BinaryHeap<_> =
                classes.filter_map(|&class| self.lightest_of(class)).map(Reverse).collect();
            for partition in partitions {
                let Reverse((_, member)) = lightest.pop().expect("every class has a member");
                self.change(member, |holder| holder.add(Pile { kept: false, pool }, partition));
                lightest.extend(self.lightest_of(self.members[member].class).map(Reverse));
            }
        }
    }

    fn level(&mut self) {
        while let (Some(&(least, _)), Some(&(most, heaviest))) =
            (self.by_load.first(), self.by_load.last())
            && most > least + 1
            && self.steps < MAX_BALANCING_STEPS
        {
            let mut givers = Givers::new();
            let Some(mut taker) = self.find_taker(heaviest, &mut givers) else {
                // These can pass partitions only to each other, and are within one of the heaviest.
                givers.into_keys().chain([heaviest]).for_each(|member| self.delist(member));
                continue;
            };
            while let Some(&(giver, pile)) = givers.get(&taker) {
                let partition = self.change(giver, |holder| holder.take(pile));
                self.change(taker, |holder| holder.add(Pile { kept: false, ..pile }, partition));
                taker = giver;
            }
        }
    }

    /// The end of a shortest chain from `heaviest` to a member with at least two partitions fewer.
    fn find_taker(&mut self, heaviest: usize, givers: &mut Givers) -> Option<usize> {
        let most = self.members[heaviest].load;
        let (mut seen_pools, mut seen_classes) = (BTreeSet::new(), BTreeSet::new());
        let mut waiting = VecDeque::from([heaviest]);
        while let Some(giver) = waiting.pop_front() {
            let piles = self.members[giver].piles.keys().copied();
            let mut fruitless = Vec::new();
            for pile in piles {
                self.steps += 1;
                if !seen_pools.insert(pile.pool) {
                    continue;
                }
                let classes = &self.pools[pile.pool].classes;
                self.steps += classes.len();
                let lightest = classes.iter().filter_map(|&class| self.lightest_of(class)).min();
                if let Some((_, taker)) = lightest.filter(|&(load, _)| load + 1 < most) {
                    givers.insert(taker, (giver, pile));
                    return Some(taker);
                }
                fruitless.push(pile);
            }
            for pile in fruitless {
                let classes = self.pools[pile.pool].classes.iter();
                let classes = classes.filter(|&&class| seen_classes.insert(class));
                let reached = classes.flat_map(|&class| &self.classes[class]);
                for &(_, member) in reached.filter(|&&(_, member)| member != heaviest) {
                    self.steps += 1;
                    givers.insert(member, (giver, pile));
                    waiting.push_back(member);
                }
            }
        }
        None
    }

    fn lightest_of(&self, class: usize) -> Option<(usize, usize)> {
        self.classes[class].first().copied()
    }

    fn change<T>(&mut self, member: usize, change: impl FnOnce(&mut Holder) -> T) -> T {
        self.delist(member);
        let outcome = change(&mut self.members[member]);
        self.enlist(member);
        outcome
    }

    fn enlist(&mut self, member: usize) {
        let Holder { class, load, .. } = self.members[member];
        self.by_load.insert((load, member));
        self.classes[class].insert((load, member));
    }

    fn delist(&mut self, member: usize) {
        let Holder { class, load, .. } = self.members[member];
        self.by_load.remove(&(load, member));
        self.classes[class].remove(&(load, member));
    }
}

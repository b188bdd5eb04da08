//! Members come, go, crash and restart while topics change, the log refuses and the machine reloads.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::clients::{Consumer, Phase};
use super::*;

const TOPICS: [&str; 3] = ["a", "b", "c"];

struct Churn {
    seed: u64,
    random: Rng,
    stage: Stage,
    consumers: Vec<Consumer>,
    /// Whether classic members come too. They would not notice changes of topics, so there are none.
    mixed: bool,
    kinds_seen: Vec<&'static str>,
}

impl Churn {
    fn new(seed: u64, mixed: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let settings = [
            ("group.consumer.assignment.interval.ms", random.choice(["0", "1000"]).unwrap()),
            ("group.consumer.assignors", random.choice(["uniform", "range"]).unwrap()),
        ];
        let stage = Stage::new(&settings, &TOPICS.map(|name| (name, random.usize(1..7))));
        Self { seed, random, stage, consumers: Vec::new(), mixed, kinds_seen: Vec::new() }
    }

    fn some_topics(&mut self) -> Vec<&'static str> {
        TOPICS.into_iter().filter(|_| self.random.u8(..3) > 0).collect()
    }

    fn start(&mut self, instance_id: Option<String>) {
        let is_classic = self.mixed && self.random.u8(..3) > 0;
        let id = if is_classic { String::new() } else { self.random.u64(..).to_string() };
        let consumer = Consumer {
            is_classic,
            id: id.into(),
            // A classic group does not rebalance for a static member's new subscription.
            topics: if instance_id.is_some() { TOPICS.into() } else { self.some_topics() },
            instance_id: instance_id.map(Into::into),
            matches: self.random.bool(),
            ..Consumer::default()
        };
        self.consumers.push(consumer);
    }

    fn disturb(&mut self) {
        let place = self.random.choice(0..self.consumers.len());
        match (self.random.u8(..24), place) {
            (0..=2, _) if self.consumers.len() < 6 => {
                let instance_id =
                    (self.random.u8(..3) == 0).then(|| self.random.u64(..).to_string());
                self.start(instance_id);
            }
            (fate @ 3..=5, Some(place)) => {
                let gone = self.consumers.swap_remove(place);
                if fate > 3 {
                    gone.leave(&mut self.stage);
                }
                if let Some(instance_id) = gone.instance_id.filter(|_| self.random.u8(..4) > 0) {
                    self.start(Some(instance_id.to_string()));
                }
            }
            (6, Some(place)) if !self.mixed => self.consumers[place].topics = self.some_topics(),
            (7, _) if !self.mixed => self.stage.grow(TOPICS[self.random.usize(..3)], 2),
            (8, _) if !self.mixed => self.stage.delete(TOPICS[self.random.usize(..3)]),
            (9, _) => self.stage.reload(),
            (10, _) => self.stage.rehearsal.refusal = Some(ResponseError::CoordinatorNotAvailable),
            _ => {}
        }
    }

    fn round(&mut self, faults: bool) {
        for place in 0..self.consumers.len() {
            if !faults || self.random.u8(..4) > 0 {
                self.consumers[place].act(&mut self.stage, faults.then_some(&mut self.random));
            }
            let owned = Vec::from_iter(self.consumers.iter().flat_map(|it| it.owned.iter()));
            assert_eq!(
                BTreeSet::from_iter(&owned).len(),
                owned.len(),
                "two owners, seed {}",
                self.seed
            );
            let live = self.stage.rehearsal.machine.group(GROUP).filter(|group| !group.is_empty());
            self.kinds_seen.push(live.map_or("none", |group| group.listing().group_type));
        }
        self.stage.wait_ms(if faults { 400 } else { 2_000 });
        self.stage.rehearsal.refusal = None;
    }

    fn run(&mut self) {
        for _ in 0..150 {
            self.disturb();
            self.round(true);
        }
        (0..90).for_each(|_| self.round(false));
        self.stage.reload();
        let wanted = BTreeSet::from_iter(self.consumers.iter().flat_map(|it| &it.topics));
        let wanted = wanted.into_iter().filter_map(|name| self.stage.image.topic(name));
        let owned: usize = self.consumers.iter().map(|consumer| consumer.owned.len()).sum();
        assert_eq!(
            owned,
            wanted.map(|topic| topic.partitions.len()).sum::<usize>(),
            "seed {}",
            self.seed
        );
        for consumer in &self.consumers {
            assert!(
                consumer.epoch > 0
                    && (!consumer.is_classic || matches!(consumer.phase, Phase::Inside))
            );
            let name = |topic| &*self.stage.image.topic_by_id(topic).unwrap().name;
            assert!(consumer.owned.iter().all(|id| consumer.topics.contains(&name(id.topic))));
        }
        if let Some(group) = self.stage.rehearsal.machine.consumer.groups.get(GROUP) {
            assert!(group.is_stable(), "seed {}", self.seed);
            assert_eq!(
                (group.members.len(), group.own.held.iter().len()),
                (self.consumers.len(), owned)
            );
        }
    }
}

#[test]
fn no_partition_has_two_owners_and_in_the_end_each_has_one() {
    seeds().for_each(|seed| Churn::new(seed, false).run());
}

#[test]
fn the_same_holds_while_a_group_moves_between_the_protocols() {
    let mut moves = BTreeSet::new();
    for seed in seeds() {
        let mut churn = Churn::new(seed, true);
        churn.run();
        moves.extend(churn.kinds_seen.windows(2).map(|pair| (pair[0], pair[1])));
    }
    assert!(moves.contains(&("classic", "consumer")) && moves.contains(&("consumer", "classic")));
}

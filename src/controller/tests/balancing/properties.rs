//! Random clusters grow, shrink and fail while the balancer works.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::config::{DECOMMISSIONED_BROKERS, DRAINED_BROKERS};
use crate::controller::{Active, obstacles};
use crate::metadata::{Image, Placement};

const MAX_MOVES: usize = 3;

struct Story {
    cluster: Cluster,
    random: Rng,
    /// Brokers are dealt to them in turn. With none, brokers have no rack.
    racks: i32,
    brokers: i32,
    moves_begun: usize,
}

fn racks_of(image: &Image, replicas: impl Iterator<Item = NodeId>) -> usize {
    BTreeSet::from_iter(replicas.map(|id| &image.broker(id).unwrap().rack)).len()
}

impl Story {
    fn start(&mut self, id: i32) {
        let rack = id.checked_rem(self.racks).map(|rack| rack.to_string());
        self.cluster.add_broker(id, rack.as_deref());
    }

    fn disturb(&mut self) {
        let (id, random) = (self.random.i32(1..=self.brokers), &mut self.random);
        let cluster = &mut self.cluster;
        match random.u8(..12) {
            0..2 if self.brokers < 8 => {
                self.brokers += 1;
                self.start(self.brokers);
            }
            2 => cluster.kill(&[id]),
            3..6 => self.start(id),
            6 => cluster.active = Active::new(&cluster.image, cluster.now),
            7 => cluster.set_on_cluster(DECOMMISSIONED_BROKERS, &id.to_string()),
            8 => cluster.set_on_cluster(DRAINED_BROKERS, &id.to_string()),
            9 => {
                let replicas = random.i16(1..=3);
                cluster.add_topic(&format!("t{}", random.u8(..4)), random.i32(1..20), replicas);
            }
            10 => drop(cluster.reassign(Some(&[id]))),
            _ => cluster.set_on_cluster(
                "hotspool.balancing.enable",
                ["false", "true", "true"][random.usize(..3)],
            ),
        }
    }

    fn balance_safely(&mut self) {
        let before = self.cluster.partitions();
        self.cluster.balance();
        let image = &self.cluster.image;
        for (id, new) in self.cluster.partitions() {
            let old = &before[&id];
            assert!(old.isr.iter().all(|id| new.isr.contains(id)), "{old:?} became {new:?}");
            if !new.is_reassigning() || old.is_reassigning() {
                continue;
            }
            self.moves_begun += 1;
            assert!(new.target().count() == old.replicas.len() && new.leader == old.leader);
            for &id in &new.adding {
                assert!(image.broker(id).unwrap().is_active() && !image.is_drained(id));
            }
            if !new.removing.iter().all(|&id| image.is_decommissioned(id)) {
                assert!(old.placement != Placement::Pinned && old.isr.len() == old.replicas.len());
                assert!(image.brokers().all(|it| it.is_active() || image.is_decommissioned(it.id)));
                let old_racks = racks_of(image, old.replicas.iter().copied());
                assert!(racks_of(image, new.target()) >= old_racks, "{old:?} became {new:?}");
            }
        }
        let incoming = self.cluster.count(|it, id| it.is_balancing && it.adding.contains(&id));
        assert!(incoming.iter().all(|&count| count <= MAX_MOVES), "{incoming:?}");
    }

    fn check_rest(&self) {
        let (image, cluster) = (&self.cluster.image, &self.cluster);
        let (replicas, leaders) =
            (cluster.replica_counts(), cluster.count(|it, id| it.replicas[0] == id));
        let staying: Vec<_> =
            image.brokers().filter(|it| !image.is_decommissioned(it.id)).collect();
        let at = |id: NodeId| id.0 as usize - 1;
        for broker in image.brokers().filter(|it| image.is_decommissioned(it.id)) {
            assert_eq!(replicas[at(broker.id)] > 0, obstacles(image).contains_key(&broker.id));
        }
        let racks = racks_of(image, staying.iter().map(|broker| broker.id));
        for partition in cluster.partitions().into_values() {
            assert!(!partition.is_reassigning(), "{partition:?}");
            if partition.replicas.iter().any(|&id| image.is_decommissioned(id)) {
                assert!(partition.replicas.len() > staying.len(), "{partition:?}");
                continue;
            } else if partition.placement == Placement::Pinned {
                continue;
            }
            assert_eq!(racks_of(image, partition.target()), racks.min(partition.replicas.len()));
            // No single step is left that would narrow a gap.
            for &id in &partition.replicas {
                assert!(leaders[at(partition.replicas[0])] <= leaders[at(id)] + 1, "{leaders:?}");
                let rack = &image.broker(id).unwrap().rack;
                let mut takers = staying
                    .iter()
                    .filter(|it| it.rack == *rack && !partition.replicas.contains(&it.id));
                assert!(
                    takers.all(|it| replicas[at(id)] <= replicas[at(it.id)] + 1),
                    "{replicas:?}"
                );
            }
        }
    }
}

#[test]
fn the_balancer_is_safe_through_any_history_and_then_comes_to_an_even_rest() {
    let seeds = crate::runtime::simulated::seed_count("HOTSPOOL_SEEDS", 40);
    let mut moves_begun = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let limit = ("hotspool.balancing.max.moves", &*MAX_MOVES.to_string());
        let cluster = Cluster::of(0, &[("hotspool.balancing.delay.ms", "500"), limit]);
        let (racks, brokers) = (random.i32(0..=4), random.i32(2..=4));
        let mut story = Story { cluster, random, racks, brokers, moves_begun: 0 };
        (1..=brokers).for_each(|id| story.start(id));
        story.cluster.add_topic("t", 12, 2);
        for _ in 0..100 {
            if story.random.u8(..4) == 0 {
                story.disturb();
            }
            story.balance_safely();
            story.cluster.copy(|| story.random.bool());
        }
        (1..=story.brokers).for_each(|id| story.start(id));
        story.cluster.set_on_cluster("hotspool.balancing.enable", "true");
        story.cluster.set_on_cluster(DRAINED_BROKERS, "");
        story.cluster.settle();
        story.check_rest();
        moves_begun += story.moves_begun;
    }
    assert!(moves_begun > 5 * seeds as usize, "{moves_begun}");
}

//! Three voters whose ticks, messages and disks the test moves by hand.

use super::*;
use crate::runtime::simulated;
use crate::types::NodeId;

struct Voter {
    node: Node<Vec<u8>>,
    is_cut_off: bool,
    is_disk_stuck: bool,
}

/// A voter's Raft id is one more than its place.
struct Group(Vec<Voter>);

impl Group {
    fn elected() -> Self {
        let founder = |id| Identity { id, node: NodeId(id as i32), directory: 0, listener: None };
        let charter = Charter { cluster_id: "c".into(), founders: (1..=3).map(founder).collect() };
        let voter = |id| {
            let mut store = Store::default();
            store.replay(Update::founding(id, charter.clone(), &[])).unwrap();
            Voter { node: Node::new(store).unwrap(), is_cut_off: false, is_disk_stuck: false }
        };
        let mut group = Self((1..=3).map(voter).collect());
        group.tick(1);
        assert_eq!(group.active(), [(0, 2)]);
        group
    }

    fn settle(&mut self) {
        let mut is_busy = true;
        while std::mem::take(&mut is_busy) {
            for from in 0..self.0.len() {
                let voter = &mut self.0[from];
                let mut messages = voter.node.advance().unwrap();
                while !voter.is_disk_stuck && voter.node.has_write_due() {
                    voter.node.begin_write();
                    voter.node.finish_write();
                    messages.extend(voter.node.advance().unwrap());
                }
                for (to, message) in messages {
                    is_busy = true;
                    if !self.0[from].is_cut_off && !self.0[to as usize - 1].is_cut_off {
                        let node = &mut self.0[to as usize - 1].node;
                        node.receive(from as u64 + 1, message).unwrap();
                    }
                }
            }
        }
    }

    fn tick(&mut self, ticks: usize) {
        for place in (0..3).cycle().take(3 * ticks) {
            self.0[place].node.tick();
            self.settle();
        }
    }

    /// The place and term of each that takes itself for the leader.
    fn active(&self) -> Vec<(usize, u64)> {
        let voters = self.0.iter().enumerate();
        voters.filter_map(|(place, voter)| Some((place, voter.node.active_term()?))).collect()
    }
}

fn for_seeds(test: fn(Group)) {
    (0..20).for_each(|seed| simulated::run(seed, async move || test(Group::elected())));
}

#[test]
fn stuck_disks_hold_up_a_commit_but_start_no_election() {
    for_seeds(|mut group| {
        group.0[1..].iter_mut().for_each(|voter| voter.is_disk_stuck = true);
        let entry = group.0[0].node.propose(b"entry".into()).unwrap();
        group.tick(20 * ELECTION_TICKS);
        assert_eq!(group.active(), [(0, 2)]);
        assert_eq!(group.0[0].node.fate(entry), None);
        group.0[2].is_disk_stuck = false;
        group.tick(1);
        assert_eq!(group.0[0].node.fate(entry), Some(Fate::Committed));
    });
}

#[test]
fn a_leader_whose_write_hangs_makes_way() {
    for_seeds(|mut group| {
        group.0[0].node.propose(b"entry".into()).unwrap();
        group.0[0].is_disk_stuck = true;
        group.settle();
        group.0[0].node.begin_write();
        group.tick(5 * ELECTION_TICKS);
        assert_eq!(group.active(), [(0, 2)]);
        group.tick(6 * ELECTION_TICKS);
        assert!(matches!(group.active()[..], [(1 | 2, 3)]));
    });
}

#[test]
fn a_voter_that_was_cut_off_does_not_depose_the_leader() {
    for_seeds(|mut group| {
        group.0[2].is_cut_off = true;
        group.tick(10 * ELECTION_TICKS);
        group.0[2].is_cut_off = false;
        group.0[2].node.note_gone(1);
        group.tick(10 * ELECTION_TICKS);
        assert_eq!(group.active(), [(0, 2)]);
    });
}

#[test]
fn a_leader_that_is_cut_off_steps_down_and_learns_that_its_entry_is_lost() {
    for_seeds(|mut group| {
        group.0[0].is_cut_off = true;
        let entry = group.0[0].node.propose(b"entry".into()).unwrap();
        group.tick(2 * ELECTION_TICKS);
        assert!(matches!(group.active()[..], [(1 | 2, 3)]));
        assert_eq!(group.0[0].node.fate(entry), None);
        group.0[0].is_cut_off = false;
        group.tick(2);
        assert_eq!(group.0[0].node.fate(entry), Some(Fate::Lost));
        assert!(group.0.iter().all(|voter| voter.node.state().is_empty()));
    });
}

#[test]
fn a_leader_known_to_be_gone_is_replaced_without_a_tick() {
    for_seeds(|mut group| {
        group.0[0].is_cut_off = true;
        group.0[1..].iter_mut().for_each(|voter| voter.node.note_gone(1));
        group.settle();
        assert_eq!(group.0[1].node.active_term(), Some(3));
    });
}

//! Standby tasks. They stay where their state is, unless a move makes the members' loads more even.

use std::collections::BTreeSet;

use super::{Processes, Slot};
use crate::types::limits::MAX_STANDBY_BALANCING_PASSES;

/// The members that get each task as a standby: each in another process than any other copy.
pub fn assign(
    slots: &[Slot],
    processes: &Processes,
    owners: &[usize],
    replicas: usize,
) -> Vec<Vec<usize>> {
    let replicas = replicas.min(processes.members.len() - 1);
    let mut standbys = vec![Vec::new(); slots.len()];
    if replicas == 0 {
        return standbys;
    }
    let stateful = || (0..slots.len()).filter(|&place| slots[place].is_stateful);
    let has_copy = |process, place: usize, standbys: &[usize]| {
        standbys
            .iter()
            .chain([&owners[place]])
            .any(|&member| processes.of_member[member] == process)
    };
    for place in stateful() {
        let kept = &mut standbys[place];
        for &member in &slots[place].warm {
            if kept.len() < replicas && !has_copy(processes.of_member[member], place, kept) {
                kept.push(member);
            }
        }
    }
    let mut loads = Loads::new(processes, owners.iter().chain(standbys.iter().flatten()));
    for place in stateful() {
        while standbys[place].len() < replicas {
            let taker = loads.lightest(|process| !has_copy(process, place, &standbys[place]));
            loads.change(taker, 1);
            standbys[place].push(taker);
        }
    }
    for _ in 0..MAX_STANDBY_BALANCING_PASSES {
        let mut has_moved = false;
        for place in stateful() {
            for copy in 0..replicas {
                let giver = standbys[place][copy];
                let taker = loads.lightest(|process| {
                    process == processes.of_member[giver]
                        || !has_copy(process, place, &standbys[place])
                });
                if loads.of_member[taker] + 1 < loads.of_member[giver] {
                    loads.change(giver, -1);
                    loads.change(taker, 1);
                    (standbys[place][copy], has_moved) = (taker, true);
                }
            }
        }
        if !has_moved {
            break;
        }
    }
    standbys
}

/// How many tasks each member has, in any role.
struct Loads<'a> {
    processes: &'a Processes,
    of_member: Vec<isize>,
    /// For each process, its members' loads and places.
    within: Vec<BTreeSet<(isize, usize)>>,
    /// The first of each of those.
    lightest_first: BTreeSet<(isize, usize)>,
}

impl<'a> Loads<'a> {
    fn new<'b>(processes: &'a Processes, holders: impl Iterator<Item = &'b usize>) -> Self {
        let mut of_member = vec![0; processes.of_member.len()];
        holders.for_each(|&member| of_member[member] += 1);
        let sorted = |members: &Vec<usize>| members.iter().map(|&it| (of_member[it], it)).collect();
        let within: Vec<BTreeSet<_>> = processes.members.iter().map(sorted).collect();
        let lightest_first = within.iter().filter_map(BTreeSet::first).copied().collect();
        Self { processes, of_member, within, lightest_first }
    }

    fn lightest(&self, is_allowed: impl Fn(usize) -> bool) -> usize {
        let mut members = self.lightest_first.iter().map(|&(_, member)| member);
        let found = members.find(|&member| is_allowed(self.processes.of_member[member]));
        found.expect("a task has no more copies than there are processes")
    }

    fn change(&mut self, member: usize, tasks: isize) {
        let within = &mut self.within[self.processes.of_member[member]];
        within.first().into_iter().for_each(|first| _ = self.lightest_first.remove(first));
        within.remove(&(self.of_member[member], member));
        self.of_member[member] += tasks;
        within.insert((self.of_member[member], member));
        self.lightest_first.extend(within.first());
    }
}

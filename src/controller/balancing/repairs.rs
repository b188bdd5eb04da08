//! The moves that safety or the operator calls for, whatever they do to the balance.

use std::collections::BTreeSet;

use super::layout::{Entry, Layout, Members, Step};
use crate::types::NodeId;

/// How many partitions with a crowded rack one plan looks at. Each costs a look at every broker.
const CROWDED_PER_PLAN: usize = 1024;

impl Layout<'_> {
    /// A broker that merely restarts keeps its moves, and goes on copying when it is back.
    pub fn call_off_moves(&mut self, is_enabled: bool, is_steady: bool) {
        let is_pointless = |entry: &&Entry| {
            let partition = entry.partition;
            let is_lost = |id: &NodeId| {
                let member = self.member(*id).expect("every replica is a member");
                !member.stays
                    || member.is_low_on_room
                    || is_steady && (!member.is_up || partition.offline.contains(id))
            };
            let was_ordered =
                || partition.removing.iter().any(|&id| self.image.is_decommissioned(id));
            partition.is_balancing
                && (partition.adding.iter().any(is_lost) || !is_enabled && !was_ordered())
                // Otherwise the move has to finish, or wait for the old replicas.
                && !partition.adding.iter().any(|&id| partition.may_hold_commits(id))
        };
        let pointless = self.entries.iter().filter(is_pointless);
        self.steps = pointless.map(|entry| (entry.id, Step::CallOff)).collect();
    }

    /// Pinned partitions leave only a broker that has been decommissioned.
    pub fn empty_brokers(&mut self, also_unregistered: bool) {
        for place in 0..self.members.len() {
            let member = &self.members[place];
            let is_ordered = self.image.is_decommissioned(member.id);
            if member.stays || !(is_ordered || also_unregistered) {
                continue;
            }
            for holding in member.held.clone() {
                let entry = &self.entries[holding.entry as usize];
                if (is_ordered || !entry.is_pinned)
                    && self.can_send(entry)
                    && let Some(target) = self.without_leavers(&entry.replicas)
                {
                    self.plan_move(holding.entry as usize, target);
                    if !self.staying().any(|place| self.can_receive(place)) {
                        return;
                    }
                }
            }
        }
    }

    /// All are replaced at once: while one that is dead remains, the ISR may never meet its minimum.
    fn without_leavers(&self, replicas: &Members) -> Option<Members> {
        let mut target = replicas.clone();
        for turn in (0..replicas.len()).filter(|&turn| !self.members[replicas[turn]].stays) {
            target[turn] = self.choose_receiver(&target)?;
        }
        Some(target)
    }

    pub fn spread_over_racks(&mut self) {
        let racks = BTreeSet::from_iter(self.staying().map(|place| self.members[place].rack)).len();
        let mut budget = CROWDED_PER_PLAN;
        for number in 0..self.entries.len() {
            let entry = &self.entries[number];
            let crowding = |&place: &usize| self.in_rack_of(place, &entry.replicas);
            if budget == 0 {
                return;
            } else if !entry.is_free || !self.is_crowded(&entry.replicas, racks) {
                continue;
            }
            let by_need = |place: &&usize| (crowding(place), self.members[**place].held.len());
            let from = *entry.replicas.iter().max_by_key(by_need).expect("there is a replica");
            let is_better = |to: &usize| crowding(to) + 1 < crowding(&from);
            // The other racks may have no broker left that lacks the partition.
            if !self.best_spread(&entry.replicas).first().is_some_and(is_better) {
                continue;
            }
            budget -= 1;
            if self.can_send(entry)
                && let Some(to) = self.choose_receiver(&entry.replicas)
                && !self.members[to].is_behind
            {
                self.plan_replacement(number, from, to);
            }
        }
    }

    /// Whether one rack has two more of the replicas than another.
    fn is_crowded(&self, replicas: &[usize], racks: usize) -> bool {
        let counts = || replicas.iter().map(|&place| self.in_rack_of(place, replicas));
        let is_first_of_rack =
            |turn: &usize| self.in_rack_of(replicas[*turn], &replicas[..*turn]) == 0;
        let uses_every_rack = || (0..replicas.len()).filter(is_first_of_rack).count() == racks;
        let most = counts().max().unwrap_or(0);
        most > 1 && (!uses_every_rack() || counts().any(|count| count + 1 < most))
    }
}

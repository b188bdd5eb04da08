//! Evening out how many replicas, and how many preferred leaderships, each broker has.
//!
//! Each step takes from the topic of which the giver has the most more than the taker, so every topic
//! spreads too, and with it its traffic.

use std::collections::BTreeSet;

use super::layout::{Entry, Holding, Layout};

/// Brokers may differ by one, or by this fraction of the mean, so that new and deleted topics do not
/// set old data moving.
const TOLERANCE_DIVISOR: usize = 50;
/// Clients have to find each new leader.
const LEADERS_PER_PLAN: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Share {
    Replicas,
    Leaders,
}

/// What a giver has been found to have nothing for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Taker {
    Member(usize),
    Rack(usize),
}

struct Shift {
    entry: usize,
    from: usize,
    to: usize,
}

impl Layout<'_> {
    /// Counts mean little while a broker is missing, or an operator's own plan is being carried out.
    pub fn is_ready_for_evening(&self) -> bool {
        let is_manual =
            |entry: &Entry| entry.partition.is_reassigning() && !entry.partition.is_balancing;
        self.staying().all(|place| self.members[place].is_up) && !self.entries.iter().any(is_manual)
    }

    pub fn even_out_replicas(&mut self) {
        let mut barren = BTreeSet::new();
        while let Some(Shift { entry, from, to }) = self.next_shift(Share::Replicas, &mut barren) {
            self.plan_replacement(entry, from, to);
        }
    }

    pub fn even_out_leaders(&mut self) {
        let mut barren = BTreeSet::new();
        for _ in 0..LEADERS_PER_PLAN {
            let Some(Shift { entry, to, .. }) = self.next_shift(Share::Leaders, &mut barren) else {
                return;
            };
            self.plan_leader(entry, to);
        }
    }

    /// Even totals may hide a topic that is led by a few brokers. Each step here narrows a topic's
    /// gap, and is paid back from another topic if it would widen that of the totals.
    pub fn even_out_leaders_of_each_topic(&mut self) {
        let mut unrepayable = BTreeSet::new();
        for entry in 0..self.entries.len() {
            if self.steps.len() >= LEADERS_PER_PLAN {
                return;
            }
            let Entry { ref replicas, is_free, holding: Holding { topic, .. }, .. } =
                self.entries[entry];
            let (from, leaders) = (replicas[0], |place| self.leaders_of(topic, place));
            if !is_free || leaders(from) < 2 {
                continue;
            }
            let able = replicas.iter().copied().filter(|&place| !self.members[place].is_behind);
            let to = able.min_by_key(|&place| leaders(place));
            let Some(to) = to.filter(|&to| leaders(from) > leaders(to) + 1) else { continue };
            if self.members[from].led.len() <= self.members[to].led.len() {
                if unrepayable.contains(&(from, to)) {
                    continue;
                }
                let Ok((1.., repayment)) = self.pick(Share::Leaders, to, from) else {
                    unrepayable.insert((from, to));
                    continue;
                };
                self.plan_leader(repayment, from);
            }
            self.plan_leader(entry, to);
        }
    }

    fn share(&self, share: Share, place: usize) -> &[Holding] {
        let member = &self.members[place];
        if share == Share::Replicas { &member.held } else { &member.led }
    }

    fn next_shift(&self, share: Share, barren: &mut BTreeSet<(usize, Taker)>) -> Option<Shift> {
        let count = |place: usize| self.share(share, place).len();
        let mut ranked: Vec<_> = self.staying().collect();
        ranked.sort_by_key(|&place| count(place));
        let mean = ranked.iter().map(|&it| count(it)).sum::<usize>().checked_div(ranked.len())?;
        let tolerance = (mean / TOLERANCE_DIVISOR).max(1);
        let mut is_one_waiting = false;
        for &to in ranked
            .iter()
            .filter(|&&it| share == Share::Leaders || self.members[it].takes_replicas())
        {
            if self.members[to].is_behind || share == Share::Replicas && !self.can_receive(to) {
                is_one_waiting = true;
                continue;
            }
            // What it got now it might have to pass on to the one that waits.
            if is_one_waiting && count(to) >= mean {
                return None;
            }
            for &from in ranked.iter().rev().take_while(|&&it| count(it) > count(to) + tolerance) {
                let takers = [Taker::Member(to), Taker::Rack(self.members[to].rack)];
                if takers.into_iter().any(|taker| barren.contains(&(from, taker))) {
                    continue;
                }
                match self.pick(share, from, to) {
                    Ok((_, entry)) => return Some(Shift { entry, from, to }),
                    Err(taker) => barren.insert((from, taker)),
                };
            }
        }
        None
    }

    /// The entry to pass on, after how many more of its topic the giver has than the taker.
    fn pick(&self, share: Share, from: usize, to: usize) -> Result<(isize, usize), Taker> {
        let (mut best, mut any_fits_rack) = (None, share == Share::Leaders);
        let mut is_allowed = |holding: &&Holding| {
            let entry = &self.entries[holding.entry as usize];
            if share == Share::Leaders {
                return entry.is_free && entry.replicas.contains(&to);
            }
            let fits_rack =
                entry.is_free && self.keeps_spread(entry, from, to) && self.can_send(entry);
            any_fits_rack |= fits_rack;
            fits_rack && !entry.replicas.contains(&to)
        };
        let mut takers_share = self.share(share, to).iter().map(|it| it.topic).peekable();
        for givers in self.share(share, from).chunk_by(|one, other| one.topic == other.topic) {
            let (topic, mut excess) = (givers[0].topic, givers.len() as isize);
            while let Some(takers) = takers_share.next_if(|&takers| takers <= topic) {
                excess -= isize::from(takers == topic);
            }
            if best.is_some_and(|(most, _)| most >= excess) {
                continue;
            }
            // A leadership goes with its replica, which saves changing it later.
            let passes_lead = share == Share::Leaders
                || self.leaders_of(topic, from) > self.leaders_of(topic, to) + 1;
            let is_led = |it: &&Holding| self.entries[it.entry as usize].replicas[0] == from;
            let fitting = givers.iter().filter(|it| is_led(it) == passes_lead);
            let others = givers.iter().filter(|it| is_led(it) != passes_lead);
            best =
                fitting.chain(others).find(&mut is_allowed).map(|it| (excess, it.entry)).or(best);
        }
        let taker =
            if any_fits_rack { Taker::Member(to) } else { Taker::Rack(self.members[to].rack) };
        best.map(|(excess, entry)| (excess, entry as usize)).ok_or(taker)
    }

    fn leaders_of(&self, topic: u32, place: usize) -> usize {
        let led = &self.members[place].led;
        led.partition_point(|it| it.topic <= topic) - led.partition_point(|it| it.topic < topic)
    }

    fn keeps_spread(&self, entry: &Entry, from: usize, to: usize) -> bool {
        self.members[from].rack == self.members[to].rack
            || self.in_rack_of(to, &entry.replicas) < self.in_rack_of(from, &entry.replicas)
    }
}

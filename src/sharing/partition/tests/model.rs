//! Random histories, against a model that keeps an entry for each offset.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::config::DeadLetterConfig;
use crate::coordinator::share::DeliveryState;

const SEEDS: u64 = 150;
const STEPS: usize = 200;
const VERDICTS: [Verdict; 5] =
    [Verdict::Gap, Verdict::Accept, Verdict::Release, Verdict::Reject, Verdict::Renew];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Open,
    Held(Holder, Instant),
    Dead,
    Done,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    fate: Fate,
    deliveries: i16,
    is_aborted: bool,
    /// Compaction has left no batch here.
    is_gap: bool,
}

struct World {
    rng: Rng,
    now: Instant,
    config: DeliveryConfig,
    partition: SharePartition,
    batches: Vec<Range<Offset>>,
    log_start: Offset,
    /// By offset.
    entries: Vec<Entry>,
    stored_start: Offset,
    stored: BTreeMap<Offset, (DeliveryState, i16)>,
}

fn places(offsets: &Range<Offset>) -> Range<usize> {
    offsets.start.0 as usize..offsets.end.0 as usize
}

impl Entry {
    fn release(&mut self, config: &DeliveryConfig) {
        self.fate = Fate::Open;
        if self.deliveries >= config.delivery_limit {
            self.give_up(config);
        }
    }

    fn give_up(&mut self, config: &DeliveryConfig) {
        self.fate = if config.dead_letters.is_some() { Fate::Dead } else { Fate::Done };
    }

    fn is_held_by(&self, member: Holder) -> bool {
        matches!(self.fate, Fate::Held(holder, _) if holder == member)
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let config = DeliveryConfig { max_locks: 30, ..config(5) };
        Self {
            rng: Rng::with_seed(seed),
            now: Instant::now(),
            partition: blank(&config),
            config,
            batches: Vec::new(),
            log_start: Offset(0),
            entries: Vec::new(),
            stored_start: Offset::NONE,
            stored: BTreeMap::new(),
        }
    }

    fn log_end(&self) -> Offset {
        Offset(self.entries.len() as i64)
    }

    fn step(&mut self) {
        let member = Holder(self.rng.u64(..3));
        match self.rng.u8(..40) {
            0..5 => self.produce(),
            5..17 => drop(self.acquire(member)),
            17..29 => self.acknowledge(member),
            29..32 => self.now += self.config.lock_duration / self.rng.u32(1..4),
            32 => {
                self.partition.release_all_of(member, &self.config);
                let held = self.entries.iter_mut().filter(|it| it.is_held_by(member));
                held.for_each(|it| it.release(&self.config));
            }
            33 => self.log_start = self.log_end().min(self.log_start + self.rng.i64(0..12)),
            34 => self.change_settings(),
            35 => self.post_dead_letters(),
            36 => {
                let acquired = self.acquire(member);
                self.partition.take_back(member, &acquired);
                for place in acquired.iter().flat_map(|it| places(&it.offsets)) {
                    let entry = &mut self.entries[place];
                    (entry.fate, entry.deliveries) = (Fate::Open, entry.deliveries - 1);
                }
            }
            37 => self.fail_over(),
            _ => self.store(),
        }
        self.review();
        self.compare();
    }

    fn produce(&mut self) {
        let entry = Entry { fate: Fate::Open, deliveries: 0, is_aborted: false, is_gap: false };
        let gap = if self.rng.u8(..6) == 0 { self.rng.usize(1..40) } else { 0 };
        self.entries.extend(std::iter::repeat_n(Entry { is_gap: true, ..entry }, gap));
        let (first, is_aborted) = (self.log_end(), self.rng.u8(..6) == 0);
        let count = self.rng.usize(1..12);
        self.entries.extend(std::iter::repeat_n(Entry { is_aborted, ..entry }, count));
        self.batches.push(first..self.log_end());
    }

    fn change_settings(&mut self) {
        let (topic, required_prefix, copies_records, creates_topic) = Default::default();
        let letters = DeadLetterConfig { topic, copies_records, required_prefix, creates_topic };
        self.config.dead_letters = self.rng.bool().then_some(letters);
        self.config.delivery_limit = self.rng.i16(2..7);
        self.config.max_locks = self.rng.i64(5..60);
        self.config.allows_renewal = self.rng.bool();
    }

    /// As the log would, with a limit on bytes that lets some number of batches through.
    fn read(&mut self, wanted: &Range<Offset>) -> StretchBounds {
        let overlap = |it: &&Range<Offset>| it.end > wanted.start && it.start < wanted.end;
        let read = Vec::from_iter(self.batches.iter().filter(overlap).take(self.rng.usize(1..6)));
        let ends = read.first().zip(read.last());
        let is_aborted = |it: &&Range<Offset>| self.entries[it.start.0 as usize].is_aborted;
        StretchBounds {
            offsets: ends.map_or(wanted.end..wanted.end, |(first, last)| first.start..last.end),
            batch_starts: read.iter().map(|it| it.start).collect(),
            aborted: read.iter().copied().filter(is_aborted).cloned().collect(),
        }
    }

    fn acquire(&mut self, member: Holder) -> Vec<Acquired> {
        let (records, range_records) = (self.rng.i64(1..25), self.rng.i64(0..25));
        let appetite =
            Appetite { records, is_exact: self.rng.bool(), range_records, has_records: false };
        let (start, end) = (self.partition.start, self.partition.end());
        let reach = end.max(start + self.config.max_locks).min(self.log_end());
        let first_open = places(&(start..reach)).find(|&at| self.entries[at].fate == Fate::Open);
        let wanted = self.partition.wanted(appetite, self.log_end(), &self.config);
        assert_eq!(wanted.as_ref().map(|it| it.start.0 as usize), first_open);
        assert_eq!(self.partition.available(self.log_end(), &self.config) > 0, wanted.is_some());
        let Some(wanted) = wanted else { return Vec::new() };
        assert!(wanted.end <= reach);

        let found = self.read(&wanted);
        let acquired =
            self.partition.acquire((member, appetite), (&wanted, &found), self.now, &self.config);
        let gap = std::iter::once(wanted.start..found.offsets.start);
        let passed = found.aborted.iter().cloned().chain(gap);
        for place in passed.flat_map(|it| places(&it)) {
            if self.entries[place].fate == Fate::Open {
                self.entries[place].fate = Fate::Done;
            }
        }
        let first_open = places(&found.offsets).find(|&at| self.entries[at].fate == Fate::Open);
        assert_eq!(acquired.first().map(|it| it.offsets.start.0 as usize), first_open);
        assert!(acquired.is_sorted_by(|one, next| one.offsets.end <= next.offsets.start));
        let count: i64 = acquired.iter().map(|it| it.offsets.end - it.offsets.start).sum();
        assert!(count <= records || !appetite.is_exact);
        for Acquired { offsets, deliveries } in &acquired {
            let limit = self.config.delivery_limit;
            assert!(*deliveries < limit || (*deliveries == limit && (count == 1 || limit == 2)));
            assert!(offsets.end <= found.offsets.end);
            for entry in &mut self.entries[places(offsets)] {
                assert_eq!((entry.fate, entry.deliveries + 1), (Fate::Open, *deliveries));
                assert!(!entry.is_aborted);
                entry.fate = Fate::Held(member, self.now + self.config.lock_duration);
                entry.deliveries = *deliveries;
            }
        }
        acquired
    }

    /// Mostly of what the member holds.
    fn acknowledge(&mut self, member: Holder) {
        let (mut said, mut next) = (Vec::new(), (self.partition.start.0 - 3).max(0));
        while next < self.log_end().0 {
            let offsets = Offset(next)..self.log_end().min(Offset(next + self.rng.i64(1..5)));
            next = offsets.end.0;
            let holds = self.entries[places(&offsets)].iter().all(|it| it.is_held_by(member));
            if self.rng.u8(..100) < if holds { 80 } else { 1 } {
                let verdict = self.rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 4]).map(|it| VERDICTS[it]);
                said.push(Acknowledgement { offsets, verdict: verdict.unwrap() });
            }
        }
        let start = self.partition.start;
        let verdicts = said.iter().flat_map(|it| {
            places(&(it.offsets.start.max(start)..it.offsets.end)).map(|at| (at, it.verdict))
        });
        let is_sound = verdicts.clone().all(|(at, verdict)| {
            self.entries[at].is_held_by(member)
                && (verdict != Verdict::Renew || self.config.allows_renewal)
        });
        let outcome = self.partition.acknowledge(member, &said, self.now, &self.config);
        assert_eq!(outcome.is_ok(), is_sound, "{said:?}");
        for (at, verdict) in verdicts.filter(|_| is_sound) {
            let entry = &mut self.entries[at];
            match verdict {
                Verdict::Gap | Verdict::Accept => entry.fate = Fate::Done,
                Verdict::Release => entry.release(&self.config),
                Verdict::Reject => entry.give_up(&self.config),
                Verdict::Renew => {
                    entry.fate = Fate::Held(member, self.now + self.config.lock_duration);
                }
            }
        }
    }

    fn post_dead_letters(&mut self) {
        let posted = Vec::from_iter(self.partition.dead_letters().take(2).map(|it| it.offsets));
        for place in posted.iter().flat_map(places) {
            assert_eq!(std::mem::replace(&mut self.entries[place].fate, Fate::Done), Fate::Dead);
        }
        self.partition.archive(posted.into_iter());
    }

    fn store(&mut self) {
        let Some(change) = self.partition.take_change() else { return };
        assert!(change.start_offset >= self.stored_start);
        self.stored_start = change.start_offset;
        for batch in change.batches {
            let offsets = (batch.first.0..=batch.last.0).map(Offset);
            self.stored.extend(offsets.map(|at| (at, (batch.state, batch.delivery_count))));
        }
    }

    /// All but the locks must come back.
    fn fail_over(&mut self) {
        self.store();
        let mut batches = Vec::<StateBatch>::new();
        for (&at, &(state, delivery_count)) in self.stored.range(self.stored_start..) {
            let is_alike = |it: &&mut StateBatch| {
                (it.last + 1, it.state, it.delivery_count) == (at, state, delivery_count)
            };
            match batches.last_mut().filter(is_alike) {
                Some(batch) => batch.last = at,
                None => batches.push(StateBatch { first: at, last: at, state, delivery_count }),
            }
        }
        let stored = ShareState { state_epoch: 0, start_offset: self.stored_start, batches };
        self.partition = SharePartition::new(&stored, self.stored_start, &self.config);
        let held = self.entries.iter_mut().filter(|it| matches!(it.fate, Fate::Held(..)));
        held.for_each(|it| it.release(&self.config));
    }

    fn review(&mut self) {
        self.partition.review(self.now, self.log_start, &self.config);
        for (at, entry) in self.entries.iter_mut().enumerate() {
            match entry.fate {
                Fate::Dead => entry.give_up(&self.config),
                _ if (at as i64) < self.log_start.0 => entry.fate = Fate::Done,
                Fate::Held(_, until) if until <= self.now => entry.release(&self.config),
                Fate::Open => entry.release(&self.config),
                _ => {}
            }
        }
    }

    fn compare(&self) {
        let SharePartition { start, spans, .. } = &self.partition;
        let undone = self.entries.iter().position(|it| it.fate != Fate::Done);
        assert_eq!(start.0 as usize, undone.unwrap_or(self.entries.len()));
        let mut next = *start;
        for span in spans {
            assert!(std::mem::replace(&mut next, span.end) == span.first && span.first < span.end);
            let fate = match span.state {
                State::Available => Fate::Open,
                State::Acquired { holder, until } => Fate::Held(holder, until),
                State::Archiving(_) => Fate::Dead,
                State::Acknowledged | State::Archived => Fate::Done,
            };
            for entry in &self.entries[places(&span.offsets())] {
                assert_eq!((entry.fate, entry.deliveries), (fate, span.deliveries), "{span:?}");
            }
        }
        let beyond = &self.entries[next.0 as usize..];
        assert!(beyond.iter().all(|it| (it.fate, it.deliveries) == (Fate::Open, 0)));
    }
}

#[test]
fn every_history_agrees_with_the_model_and_can_be_worked_off() {
    let (mut at_the_limit, mut skipped) = (0, 0);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..STEPS).for_each(|_| world.step());
        // Locks that only ever expire are enough to bring the group to the end.
        for _ in 0..10 * world.entries.len() {
            if world.partition.start == world.log_end() {
                break;
            }
            world.acquire(MEMBER);
            world.now += world.config.lock_duration;
            world.review();
            world.post_dead_letters();
        }
        world.compare();
        assert_eq!(world.partition.start, world.log_end());
        let entries = world.entries.iter();
        at_the_limit += entries.clone().filter(|it| it.deliveries >= 5).count();
        skipped += entries.filter(|it| it.is_gap && it.deliveries == 0).count();
    }
    assert!(at_the_limit > 0 && skipped > 0);
}

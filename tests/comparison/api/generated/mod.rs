//! Sequences of requests that are drawn from a seed. Most are valid, so that they build up state,
//! and the rest are wrong in some way or come at the wrong time.

mod groups;
mod records;
mod transactions;

use fastrand::Rng;

use crate::suite::{Compared, Session};

crate::scenarios![on_records, on_groups, on_transactions];

const DEFAULT_SEEDS: u64 = 4;
const STEPS: usize = 150;

fn on_records(session: &mut Session) {
    for_each_seed(session, records::play);
}

fn on_groups(session: &mut Session) {
    session.start_group_coordinator();
    for_each_seed(session, groups::play);
}

fn on_transactions(session: &mut Session) {
    session.start_group_coordinator();
    session.start_transaction_coordinator();
    for_each_seed(session, transactions::play);
}

fn for_each_seed(session: &mut Session, play: fn(&mut Draw)) {
    let seeds = std::env::var("HOTSPOOL_SEEDS").map_or(DEFAULT_SEEDS, |it| it.parse().unwrap());
    for seed in 0..seeds {
        play(&mut Draw { session, random: Rng::with_seed(seed), seed, step: 0 });
    }
}

/// How many numbers are drawn must not depend on a reply, so that both brokers get one sequence.
struct Draw<'a> {
    session: &'a mut Session,
    random: Rng,
    seed: u64,
    step: usize,
}

impl Draw<'_> {
    fn goes_on(&mut self) -> bool {
        self.step += 1;
        self.step <= STEPS
    }

    /// One that no other seed uses.
    fn name(&self, name: &str) -> String {
        format!("{name}-{}", self.seed)
    }

    fn any<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn mostly<T: Clone>(&mut self, usual: T, odd: &[T]) -> T {
        let odd = self.any(odd);
        if self.random.u8(..7) == 0 { odd } else { usual }
    }

    fn label(&self, what: &str) -> String {
        format!("seed {}, step {}: {what}", self.seed, self.step)
    }

    /// At any version from `oldest` on.
    fn ask<R: Compared>(&mut self, oldest: i16, what: &str, request: &R) -> R::Response {
        let versions = self.session.versions::<R>();
        self.ask_within(oldest.max(*versions.start())..=*versions.end(), what, request)
    }

    fn ask_within<R: Compared>(
        &mut self,
        versions: std::ops::RangeInclusive<i16>,
        what: &str,
        request: &R,
    ) -> R::Response {
        self.session.ask_at(self.random.i16(versions), &self.label(what), request)
    }
}

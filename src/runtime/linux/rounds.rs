//! How long a shard's rounds take. A round runs every task that is ready, between two looks at the
//! ring.

use std::time::{Duration, Instant};

use nix::libc;

use super::reactor::with_rounds;
use crate::metrics::Load;

/// A round that takes longer, or begins that late, has held up every connection and partition of its shard.
const STALL: Duration = Duration::from_millis(50);

pub(super) struct Rounds {
    start: Instant,
    stalls: u64,
    stalled: Duration,
}

impl Rounds {
    pub fn new() -> Self {
        Self { start: Instant::now(), stalls: 0, stalled: Duration::ZERO }
    }

    /// If the shard has slept: since when, and for how long at most it meant to.
    pub fn turn(&mut self, sleep: Option<(Instant, Option<Duration>)>, now: Instant) {
        let start = std::mem::replace(&mut self.start, now);
        self.note(sleep.map_or(now, |(since, _)| since) - start);
        if let Some((since, Some(at_most))) = sleep {
            self.note((now - since).saturating_sub(at_most));
        }
    }

    fn note(&mut self, length: Duration) {
        if length > STALL {
            self.stalls += 1;
            self.stalled += length;
        }
    }
}

/// A coarse clock that costs nothing to read.
#[inline]
pub fn round_start() -> Instant {
    with_rounds(|rounds| rounds.start)
}

/// Of the calling shard, since it began.
pub fn load() -> Load {
    let mut cpu = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a timespec. Every thread has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut cpu) };
    with_rounds(|rounds| Load {
        cpu_micros: cpu.tv_sec as u64 * 1_000_000 + cpu.tv_nsec as u64 / 1000,
        stalls: rounds.stalls,
        stalled_micros: rounds.stalled.as_micros() as u64,
    })
}

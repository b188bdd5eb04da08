//! How long a shard's rounds take. A round runs every task that is ready, between two looks at the
//! ring.

use std::time::{Duration, Instant};

use nix::libc;

use super::reactor::with_rounds;
use crate::metrics::Load;

/// A round that takes longer, or begins that late, has held up every connection and partition of its shard.
const STALL: Duration = Duration::from_millis(50);

/// Enough for a steady ratio, and for the system call not to matter.
const SAMPLE: Duration = Duration::from_millis(10);

pub(super) struct Rounds {
    start: Instant,
    stalls: u64,
    stalled: Duration,
    /// Since `cpu_per_round_time` was measured, at the thread's CPU time `cpu_micros`.
    in_rounds: Duration,
    cpu_micros: u64,
    cpu_per_round_time: f64,
}

impl Rounds {
    pub fn new() -> Self {
        let (stalls, stalled, in_rounds, cpu_micros) = Default::default();
        Self {
            start: Instant::now(),
            stalls,
            stalled,
            in_rounds,
            cpu_micros,
            cpu_per_round_time: 1.0,
        }
    }

    /// If the shard has slept: since when, and for how long at most it meant to.
    pub fn turn(&mut self, sleep: Option<(Instant, Option<Duration>)>, now: Instant) {
        let start = std::mem::replace(&mut self.start, now);
        let length = sleep.map_or(now, |(since, _)| since) - start;
        self.in_rounds += length;
        self.note(length);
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

/// The CPU time that tasks cost, which ran for so long by the clock. The kernel does their I/O between
/// rounds, and may give the core to another thread within one.
pub fn cpu_time_of(running: Duration) -> Duration {
    if with_rounds(|rounds| rounds.in_rounds >= SAMPLE) {
        let cpu_micros = load().cpu_micros;
        with_rounds(|rounds| {
            let used = cpu_micros - std::mem::replace(&mut rounds.cpu_micros, cpu_micros);
            rounds.cpu_per_round_time =
                Duration::from_micros(used).div_duration_f64(std::mem::take(&mut rounds.in_rounds));
        });
    }
    running.mul_f64(with_rounds(|rounds| rounds.cpu_per_round_time))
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

//! The virtual clock and its timers.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::world::{self, World};

pub fn now() -> Instant {
    world::with(|world| world.clock.now())
}

pub fn sleep_until(deadline: Instant) -> impl Future<Output = ()> {
    Sleep { deadline, timer: None }
}

/// Mostly up to `usual`, at times ten times that, and rarely a hundred times.
pub(super) fn latency(random: &mut Rng, usual: Duration) -> Duration {
    let factor = match random.u32(..500) {
        0 => 100,
        1..25 => 10,
        _ => 1,
    };
    Duration::from_nanos(random.u64(..=usual.as_nanos() as u64 * factor))
}

pub(super) async fn delay(usual: Duration) {
    let deadline = |world: &mut World| world.clock.now() + latency(&mut world.random, usual);
    sleep_until(world::with(deadline)).await;
}

/// When it is due, and a serial number.
type Timer = (Duration, u64);

pub(super) struct Clock {
    /// An `Instant` can only be made from the real clock. No difference of two depends on it.
    start: Instant,
    pub elapsed: Duration,
    waiting: BTreeMap<Timer, Waker>,
    timers_set: u64,
}

impl Clock {
    pub fn new() -> Self {
        let (elapsed, waiting, timers_set) = Default::default();
        Self { start: Instant::now(), elapsed, waiting, timers_set }
    }

    pub fn now(&self) -> Instant {
        self.start + self.elapsed
    }

    pub fn wake_at(&mut self, deadline: Instant, waker: Waker) -> Timer {
        self.timers_set += 1;
        let timer = (deadline - self.start, self.timers_set);
        self.waiting.insert(timer, waker);
        timer
    }

    pub fn until_next(&self) -> Option<Duration> {
        let ((due, _), _) = self.waiting.first_key_value()?;
        Some(due.saturating_sub(self.elapsed))
    }

    pub fn advance(&mut self, duration: Duration) {
        self.elapsed += duration;
        let elapsed = self.elapsed;
        while let Some(timer) = self.waiting.first_entry().filter(|due| due.key().0 <= elapsed) {
            timer.remove().wake();
        }
    }
}

struct Sleep {
    deadline: Instant,
    timer: Option<Timer>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        world::with(|World { clock, .. }| {
            match self.timer.map(|timer| clock.waiting.get_mut(&timer)) {
                None => self.timer = Some(clock.wake_at(self.deadline, context.waker().clone())),
                Some(Some(waker)) => waker.clone_from(context.waker()),
                Some(None) => return Poll::Ready(()),
            }
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            world::with(|world| world.clock.waiting.remove(&timer));
        }
    }
}

//! The monotonic clock and a shard's timers.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::reactor::with_timers;

pub fn now() -> Instant {
    Instant::now()
}

pub fn sleep_until(deadline: Instant) -> impl Future<Output = ()> {
    Sleep { deadline, registered: None }
}

#[derive(Default)]
pub(super) struct Timers {
    waiting: BTreeMap<(Instant, u64), Waker>,
    last_id: u64,
    /// No timer with a later deadline has fired.
    fired_until: Option<Instant>,
}

impl Timers {
    pub fn until_next(&self, now: Instant) -> Option<Duration> {
        let ((deadline, _), _) = self.waiting.first_key_value()?;
        Some(deadline.saturating_duration_since(now))
    }

    pub fn fire(&mut self, now: Instant) {
        while let Some(timer) = self.waiting.first_entry().filter(|timer| timer.key().0 <= now) {
            self.fired_until = self.fired_until.max(Some(timer.key().0));
            timer.remove().wake();
        }
    }
}

struct Sleep {
    deadline: Instant,
    registered: Option<(u64, Waker)>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { deadline, registered } = &mut *self;
        with_timers(|timers| {
            let Some((id, known)) = registered else {
                timers.last_id += 1;
                *registered = Some((timers.last_id, context.waker().clone()));
                timers.waiting.insert((*deadline, timers.last_id), context.waker().clone());
                return Poll::Pending;
            };
            // A connection polls its timers with every request, and almost always in vain.
            if timers.fired_until < Some(*deadline) && known.will_wake(context.waker()) {
                return Poll::Pending;
            }
            let Some(waker) = timers.waiting.get_mut(&(*deadline, *id)) else {
                return Poll::Ready(());
            };
            waker.clone_from(context.waker());
            known.clone_from(context.waker());
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((id, _)) = self.registered {
            with_timers(|timers| timers.waiting.remove(&(self.deadline, id)));
        }
    }
}

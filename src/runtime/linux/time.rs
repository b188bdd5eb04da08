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
    Sleep { deadline, id: None }
}

#[derive(Default)]
pub(super) struct Timers {
    waiting: BTreeMap<(Instant, u64), Waker>,
    last_id: u64,
}

impl Timers {
    pub fn until_next(&self) -> Option<Duration> {
        let ((deadline, _), _) = self.waiting.first_key_value()?;
        Some(deadline.saturating_duration_since(now()))
    }

    pub fn fire(&mut self) {
        let now = now();
        while let Some(timer) = self.waiting.first_entry().filter(|timer| timer.key().0 <= now) {
            timer.remove().wake();
        }
    }
}

struct Sleep {
    deadline: Instant,
    id: Option<u64>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        with_timers(|timers| {
            let Some(id) = self.id else {
                timers.last_id += 1;
                self.id = Some(timers.last_id);
                timers.waiting.insert((self.deadline, timers.last_id), context.waker().clone());
                return Poll::Pending;
            };
            let Some(waker) = timers.waiting.get_mut(&(self.deadline, id)) else {
                return Poll::Ready(());
            };
            waker.clone_from(context.waker());
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            with_timers(|timers| timers.waiting.remove(&(self.deadline, id)));
        }
    }
}

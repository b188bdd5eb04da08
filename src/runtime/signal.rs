//! Telling one task on the same shard that there is something to do.

use std::cell::Cell;
use std::task::{Poll, Waker};

use futures::future::poll_fn;

/// Stays raised until its one waiter has seen it.
#[derive(Default)]
pub struct Signal {
    raised: Cell<bool>,
    waiter: Cell<Option<Waker>>,
}

impl Signal {
    #[inline]
    pub fn raise(&self) {
        self.raised.set(true);
        if let Some(waiter) = self.waiter.take() {
            waiter.wake();
        }
    }

    /// For a waiter that the running task is certain to poll before it next sleeps.
    #[inline]
    pub fn raise_without_waking(&self) {
        self.raised.set(true);
    }

    pub fn lower(&self) {
        self.raised.set(false);
    }

    pub async fn wait(&self) {
        poll_fn(|context| {
            if self.raised.take() {
                return Poll::Ready(());
            }
            let known = self.waiter.take().filter(|waiter| waiter.will_wake(context.waker()));
            self.waiter.set(known.or_else(|| Some(context.waker().clone())));
            Poll::Pending
        })
        .await;
    }
}

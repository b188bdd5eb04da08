//! How a reader on any shard learns which of its partitions have changed.

use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

use futures::future::poll_fn;

#[derive(Default)]
pub struct Watcher(Mutex<Changes>);

#[derive(Default)]
struct Changes {
    tokens: Vec<u32>,
    waiters: Vec<Waker>,
}

impl Watcher {
    fn lock(&self) -> std::sync::MutexGuard<'_, Changes> {
        self.0.lock().expect("nothing panics under this lock")
    }

    /// The tokens of the watches that have fired since the last call.
    pub fn take_changes(&self) -> Vec<u32> {
        std::mem::take(&mut self.lock().tokens)
    }

    /// Resolves when there are changes to take.
    pub async fn changed(&self) {
        poll_fn(|context| {
            let mut changes = self.lock();
            if !changes.tokens.is_empty() {
                return Poll::Ready(());
            }
            // A fetch that its client has given up on may still be waiting beside the next one.
            if !changes.waiters.iter().any(|waiter| waiter.will_wake(context.waker())) {
                changes.waiters.truncate(1);
                changes.waiters.insert(0, context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    /// Has whoever waits polled again, though nothing has changed.
    pub fn wake(&self) {
        self.lock().waiters.drain(..).for_each(Waker::wake);
    }

    pub fn notify(&self, token: u32) {
        let mut changes = self.lock();
        changes.tokens.push(token);
        changes.waiters.drain(..).for_each(Waker::wake);
    }
}

/// The watches on one log. Each fires once.
#[derive(Default)]
pub struct Watches(Vec<(Weak<Watcher>, u32)>);

impl Watches {
    pub fn add(&mut self, watcher: &Arc<Watcher>, token: u32) {
        // On a quiet log, the watches of readers that have gone would pile up.
        if self.0.len() == self.0.capacity() {
            let mut seen = std::collections::BTreeSet::new();
            self.0.retain(|(watcher, token)| {
                watcher.strong_count() > 0 && seen.insert((watcher.as_ptr(), *token))
            });
            self.0.reserve(self.0.len());
        }
        self.0.push((Arc::downgrade(watcher), token));
    }

    #[inline]
    pub fn fire(&mut self) {
        if !self.0.is_empty() {
            self.notify_all();
        }
    }

    fn notify_all(&mut self) {
        for (watcher, token) in self.0.drain(..) {
            if let Some(watcher) = watcher.upgrade() {
                watcher.notify(token);
            }
        }
    }
}

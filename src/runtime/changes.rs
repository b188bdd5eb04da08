//! Letting any number of tasks on one shard wait for conditions on the same state.

use std::cell::RefCell;
use std::task::{Poll, Waker};

use futures::future::poll_fn;
use slab::Slab;

#[derive(Default)]
pub struct Changes(RefCell<Slab<Waker>>);

/// Gives up its place when the wait ends or is dropped.
struct Waiter<'a>(&'a Changes, usize);

impl Changes {
    /// Has every waiter look at its condition again.
    pub fn announce(&self) {
        self.0.borrow().iter().for_each(|(_, waker)| waker.wake_by_ref());
    }

    pub async fn until<T>(&self, mut condition: impl FnMut() -> Option<T>) -> T {
        let waiter = Waiter(self, self.0.borrow_mut().insert(Waker::noop().clone()));
        poll_fn(|context| {
            self.0.borrow_mut()[waiter.1].clone_from(context.waker());
            condition().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().remove(self.1);
    }
}

//! A shard's budget for requests that have been read and not yet answered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures::channel::oneshot;

use crate::types::limits::UNRESERVED_REQUEST_BYTES;

/// What a request costs beyond its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

pub struct Admission {
    /// A Produce holds its memory until followers have fetched, so no Fetch may queue behind one.
    pub produce: Lane,
    pub others: Lane,
}

/// Small requests have a share of their own, so that they never queue behind large ones.
pub struct Lane {
    small: Rc<Pool>,
    large: Rc<Pool>,
}

struct Pool {
    capacity: usize,
    /// Above the capacity after a request has turned out to cost more than its frame.
    used: Cell<usize>,
    waiting: RefCell<VecDeque<(usize, oneshot::Sender<Permit>)>>,
}

/// Gives its bytes back when it is dropped.
pub struct Permit {
    pool: Rc<Pool>,
    bytes: usize,
}

impl Admission {
    pub fn new(budget_bytes: usize) -> Self {
        let eighths = |count| {
            Rc::new(Pool {
                capacity: budget_bytes / 8 * count,
                used: Cell::new(0),
                waiting: RefCell::default(),
            })
        };
        Self {
            produce: Lane { small: eighths(2), large: eighths(4) },
            others: Lane { small: eighths(1), large: eighths(1) },
        }
    }
}

impl Lane {
    /// A permit, if one is to be had without waiting.
    pub fn try_admit(&self, frame_bytes: usize) -> Option<Permit> {
        let (pool, bytes) = self.claim(frame_bytes);
        (pool.waiting.borrow().is_empty() && pool.has_room_for(bytes)).then(|| pool.take(bytes))
    }

    /// First come, first served.
    pub async fn admit(&self, frame_bytes: usize) -> Permit {
        if let Some(permit) = self.try_admit(frame_bytes) {
            return permit;
        }
        let (pool, bytes) = self.claim(frame_bytes);
        let (sender, receiver) = oneshot::channel();
        pool.waiting.borrow_mut().push_back((bytes, sender));
        receiver.await.expect("the pool outlives this call")
    }

    /// A request larger than the budget gets all of it.
    fn claim(&self, frame_bytes: usize) -> (&Rc<Pool>, usize) {
        let pool = if frame_bytes <= UNRESERVED_REQUEST_BYTES { &self.small } else { &self.large };
        (pool, (frame_bytes + REQUEST_OVERHEAD_BYTES).min(pool.capacity))
    }
}

impl Pool {
    fn has_room_for(&self, bytes: usize) -> bool {
        self.used.get() + bytes <= self.capacity
    }

    fn take(self: &Rc<Self>, bytes: usize) -> Permit {
        self.used.update(|used| used + bytes);
        Permit { pool: self.clone(), bytes }
    }
}

impl Permit {
    /// Takes more without waiting, since the memory is in use already. Later requests wait instead.
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.pool.used.update(|used| used + bytes);
    }

    pub fn keeps_others_waiting(&self) -> bool {
        !self.pool.waiting.borrow().is_empty()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let pool = &self.pool;
        pool.used.update(|used| used - self.bytes);
        let fits = |(bytes, sender): &mut (usize, oneshot::Sender<_>)| {
            pool.has_room_for(*bytes) || sender.is_canceled()
        };
        loop {
            let Some((bytes, sender)) = pool.waiting.borrow_mut().pop_front_if(fits) else {
                return;
            };
            if !sender.is_canceled() {
                drop(sender.send(pool.take(bytes)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn produces_that_fill_their_lane_hold_up_no_other_request() {
        let admission = Admission::new(1 << 20);
        for frame_bytes in [100, 100 << 10] {
            let held: Vec<_> =
                std::iter::from_fn(|| admission.produce.try_admit(frame_bytes)).collect();
            assert!(!held.is_empty());
            assert!(admission.others.try_admit(frame_bytes).is_some());
        }
    }

    #[test]
    fn a_request_that_grows_keeps_later_ones_out_until_it_ends() {
        let admission = Admission::new(1 << 20);
        let mut permit = admission.produce.try_admit(100).unwrap();
        permit.grow(256 << 20);
        assert!(admission.produce.try_admit(100).is_none());
        drop(permit);
        assert!(admission.produce.try_admit(100).is_some());
    }
}

//! A shard's budget for requests that have been read and not yet answered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures::channel::oneshot;

use crate::types::limits::UNRESERVED_REQUEST_BYTES;

/// What a request costs beyond its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

/// Small requests have a share of their own, so that they never queue behind large ones.
pub struct Admission {
    small: Rc<Pool>,
    large: Rc<Pool>,
}

struct Pool {
    capacity: usize,
    free: Cell<usize>,
    waiting: RefCell<VecDeque<(usize, oneshot::Sender<Permit>)>>,
}

/// Gives its bytes back when it is dropped.
pub struct Permit {
    pool: Rc<Pool>,
    bytes: usize,
}

impl Admission {
    pub fn new(budget_bytes: usize) -> Self {
        let pool = |capacity| {
            Rc::new(Pool { capacity, free: Cell::new(capacity), waiting: RefCell::default() })
        };
        Self { small: pool(budget_bytes / 3), large: pool(budget_bytes - budget_bytes / 3) }
    }

    /// A permit, if one is to be had without waiting.
    pub fn try_admit(&self, frame_bytes: usize) -> Option<Permit> {
        let (pool, bytes) = self.claim(frame_bytes);
        (pool.waiting.borrow().is_empty() && bytes <= pool.free.get()).then(|| pool.take(bytes))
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
    fn take(self: &Rc<Self>, bytes: usize) -> Permit {
        self.free.update(|free| free - bytes);
        Permit { pool: self.clone(), bytes }
    }
}

impl Permit {
    pub fn keeps_others_waiting(&self) -> bool {
        !self.pool.waiting.borrow().is_empty()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let pool = &self.pool;
        pool.free.update(|free| free + self.bytes);
        let fits = |(bytes, sender): &mut (usize, oneshot::Sender<_>)| {
            *bytes <= pool.free.get() || sender.is_canceled()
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

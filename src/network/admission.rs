//! Pools of memory, and a shard's for requests that have been read and not yet answered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures::channel::oneshot;

use crate::types::limits::SMALL_REQUEST_BYTES;

/// What a request costs beyond its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

pub struct Admission {
    /// A Produce holds its memory until followers have fetched, so no Fetch may queue behind one.
    pub produce: Lane,
    pub others: Lane,
}

pub struct Lane {
    /// So that small requests never queue behind large ones.
    small: Rc<Pool>,
    large: Rc<Pool>,
    /// Holds a frame while it arrives, if its connection has yet to deliver one of about that size.
    /// So clients that only ever send half a frame keep no established client waiting.
    pub trial: Rc<Pool>,
}

pub struct Pool {
    capacity: usize,
    /// Above the capacity after a request has turned out to cost more than its frame.
    used: Cell<usize>,
    waiting: RefCell<VecDeque<(usize, oneshot::Sender<Permit>)>>,
    /// The oldest and the newest take turns: nobody starves, and nobody waits out a whole flood.
    is_newests_turn: Cell<bool>,
}

/// Gives its bytes back when it is dropped.
pub struct Permit {
    pool: Rc<Pool>,
    bytes: usize,
}

impl Admission {
    pub fn new(budget_bytes: usize) -> Self {
        let sixteenths = |count| Pool::new(budget_bytes / 16 * count);
        Self {
            produce: Lane { small: sixteenths(3), large: sixteenths(6), trial: sixteenths(2) },
            others: Lane { small: sixteenths(2), large: sixteenths(2), trial: sixteenths(1) },
        }
    }
}

impl Lane {
    pub fn pool_for(&self, frame_bytes: usize) -> &Rc<Pool> {
        if frame_bytes <= SMALL_REQUEST_BYTES { &self.small } else { &self.large }
    }
}

impl Pool {
    pub fn new(capacity: usize) -> Rc<Self> {
        let (used, waiting, is_newests_turn) = Default::default();
        Rc::new(Self { capacity, used, waiting, is_newests_turn })
    }

    /// A permit, if one is to be had without waiting.
    fn try_admit(self: &Rc<Self>, frame_bytes: usize) -> Option<Permit> {
        let bytes = self.claim(frame_bytes);
        (self.waiting_count() == 0 && self.has_room_for(bytes)).then(|| self.take(bytes))
    }

    pub async fn admit(self: &Rc<Self>, frame_bytes: usize) -> Permit {
        if let Some(permit) = self.try_admit(frame_bytes) {
            return permit;
        }
        let (sender, receiver) = oneshot::channel();
        self.waiting.borrow_mut().push_back((self.claim(frame_bytes), sender));
        self.serve_waiting();
        receiver.await.expect("the pool outlives this call")
    }

    /// A request larger than the pool gets all of it.
    fn claim(&self, frame_bytes: usize) -> usize {
        (frame_bytes + REQUEST_OVERHEAD_BYTES).min(self.capacity)
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.borrow().len()
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used.get() + bytes <= self.capacity
    }

    /// Without waiting, for memory that is in use already.
    pub fn take(self: &Rc<Self>, bytes: usize) -> Permit {
        self.used.update(|used| used + bytes);
        Permit { pool: self.clone(), bytes }
    }

    fn serve_waiting(self: &Rc<Self>) {
        let fits = |(bytes, sender): &mut (usize, oneshot::Sender<_>)| {
            self.has_room_for(*bytes) || sender.is_canceled()
        };
        loop {
            let next = match self.is_newests_turn.get() {
                true => self.waiting.borrow_mut().pop_back_if(fits),
                false => self.waiting.borrow_mut().pop_front_if(fits),
            };
            let Some((bytes, sender)) = next else { return };
            if !sender.is_canceled() {
                self.is_newests_turn.update(|turn| !turn);
                drop(sender.send(self.take(bytes)));
            }
        }
    }
}

impl Permit {
    /// Takes more without waiting, since the memory is in use already. Later requests wait instead.
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.pool.used.update(|used| used + bytes);
    }

    pub fn keeps_others_waiting(&self) -> bool {
        self.pool.waiting_count() > 0
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pool.used.update(|used| used - self.bytes);
        self.pool.serve_waiting();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn produces_that_fill_their_lane_hold_up_no_other_request() {
        let admission = Admission::new(1 << 20);
        for frame_bytes in [100, 100 << 10] {
            let held: Vec<_> = std::iter::from_fn(|| {
                admission.produce.pool_for(frame_bytes).try_admit(frame_bytes)
            })
            .collect();
            assert!(!held.is_empty());
            assert!(admission.others.pool_for(frame_bytes).try_admit(frame_bytes).is_some());
        }
    }

    #[test]
    fn a_request_that_grows_keeps_later_ones_out_until_it_ends() {
        let admission = Admission::new(1 << 20);
        let mut permit = admission.produce.small.try_admit(100).unwrap();
        permit.grow(256 << 20);
        assert!(admission.produce.small.try_admit(100).is_none());
        drop(permit);
        assert!(admission.produce.small.try_admit(100).is_some());
    }

    #[test]
    fn the_oldest_and_the_newest_of_those_waiting_take_turns() {
        use futures::FutureExt;
        let pool = Admission::new(1 << 20).produce.large;
        let mut permit = pool.try_admit(1 << 20);
        let mut waiting = Vec::from_iter((0..4).map(|_| Box::pin(pool.admit(1 << 20))));
        assert!(waiting.iter_mut().all(|admission| admission.now_or_never().is_none()));
        for next in [0, 3, 1, 2] {
            drop(permit.take());
            permit = (&mut waiting[next]).now_or_never();
            assert!(permit.is_some(), "{next}");
        }
    }
}

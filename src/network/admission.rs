//! Pools of memory, and a shard's for requests that have been read and not yet answered.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures::channel::oneshot;
use kafka_protocol::messages::ApiKey;

use crate::types::limits::SMALL_REQUEST_BYTES;

/// What a request costs beyond its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

/// Requests hold their memory while they wait for followers, so no Fetch may queue behind another kind.
pub struct Admission {
    produce: Lane,
    fetch: Lane,
    coordination: Lane,
    others: Lane,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Produce,
    Fetch,
    /// What clients need to go on working. A reply is about as large as its request, or its group.
    Coordination,
    /// A reply may be of any size.
    Other,
}

impl Kind {
    pub fn of(api_key: i16) -> Self {
        use ApiKey::*;
        match ApiKey::try_from(api_key) {
            Ok(Produce) => Self::Produce,
            Ok(Fetch) => Self::Fetch,
            Ok(
                ListOffsets
                | OffsetForLeaderEpoch
                | ApiVersions
                | FindCoordinator
                | JoinGroup
                | SyncGroup
                | Heartbeat
                | LeaveGroup
                | ConsumerGroupHeartbeat
                | ShareFetch
                | ShareAcknowledge
                | StreamsGroupHeartbeat
                | OffsetCommit
                | TxnOffsetCommit
                | InitProducerId
                | AddPartitionsToTxn
                | AddOffsetsToTxn
                | EndTxn
                | ShareGroupHeartbeat
                | InitializeShareGroupState
                | WriteShareGroupState
                | DeleteShareGroupState
                | ReadShareGroupStateSummary
                | WriteTxnMarkers,
            ) => Self::Coordination,
            _ => Self::Other,
        }
    }
}

pub struct Lane {
    /// So that small requests never queue behind large ones.
    small: Rc<Pool>,
    large: Rc<Pool>,
    /// Holds a frame while it arrives, if its connection has yet to deliver one of about that size.
    /// So clients that only ever send half a frame delay no request like those that went before it.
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
        let lane = |shares: [usize; 3]| {
            let [small, large, trial] = shares.map(|count| Pool::new(budget_bytes / 32 * count));
            Lane { small, large, trial }
        };
        Self {
            produce: lane([6, 10, 3]),
            fetch: lane([2, 1, 1]),
            coordination: lane([2, 1, 1]),
            others: lane([2, 2, 1]),
        }
    }

    pub fn lane(&self, kind: Kind) -> &Lane {
        match kind {
            Kind::Produce => &self.produce,
            Kind::Fetch => &self.fetch,
            Kind::Coordination => &self.coordination,
            Kind::Other => &self.others,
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

    pub fn free_bytes(&self) -> usize {
        self.capacity.saturating_sub(self.used.get())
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
    fn requests_that_wait_for_followers_hold_up_no_fetch() {
        let admission = Admission::new(1 << 24);
        for frame_bytes in [100, 100 << 10] {
            let admit = |api: ApiKey| {
                admission.lane(Kind::of(api as i16)).pool_for(frame_bytes).try_admit(frame_bytes)
            };
            let held = [ApiKey::Produce, ApiKey::OffsetCommit, ApiKey::DeleteRecords]
                .map(|api| Vec::from_iter(std::iter::from_fn(|| admit(api))));
            assert!(held.iter().all(|permits| !permits.is_empty()));
            assert!(admit(ApiKey::Fetch).is_some());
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

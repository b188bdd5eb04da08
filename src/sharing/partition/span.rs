//! Consecutive records in the same state.

use std::ops::Range;
use std::time::Instant;

use crate::config::DeliveryConfig;
use crate::coordinator::share::{DeliveryState, StateBatch};
use crate::types::Offset;

/// Stands for a member, for as long as it has a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder(pub u64);

/// Why a record was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Rejected,
    DeliveryLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Available,
    Acquired {
        holder: Holder,
        until: Instant,
    },
    Acknowledged,
    /// On its way to the dead-letter topic.
    Archiving(Cause),
    Archived,
}

/// Records that were first handed out as one range. What is left of them is handed out together
/// again, and in ever smaller parts if they keep coming back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parcel {
    first: Offset,
    pub records: i64,
}

impl Parcel {
    pub fn of(offsets: &Range<Offset>) -> Self {
        Self { first: offsets.start, records: offsets.end - offsets.start }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: Offset,
    pub end: Offset,
    pub state: State,
    pub deliveries: i16,
    /// `None` until the records have been read.
    pub parcel: Option<Parcel>,
    /// Since it was last taken to be stored.
    pub is_changed: bool,
}

impl Span {
    pub fn untried(Range { start: first, end }: Range<Offset>) -> Self {
        Self { first, end, state: State::Available, deliveries: 0, parcel: None, is_changed: false }
    }

    pub fn stored(batch: &StateBatch, config: &DeliveryConfig) -> Self {
        let (offsets, deliveries) = (batch.first..batch.last + 1, batch.delivery_count.max(0));
        let state = match batch.state {
            DeliveryState::Available => State::Available,
            DeliveryState::Acknowledged => State::Acknowledged,
            // The cause is not stored.
            DeliveryState::Archiving if deliveries >= config.delivery_limit => {
                State::Archiving(Cause::DeliveryLimit)
            }
            DeliveryState::Archiving => State::Archiving(Cause::Rejected),
            DeliveryState::Archived => State::Archived,
        };
        let parcel = (deliveries > 0).then(|| Parcel::of(&offsets));
        Self { state, deliveries, parcel, ..Self::untried(offsets) }
    }

    /// A lock is not stored, but the delivery that it stands for is.
    pub fn as_stored(&self) -> (DeliveryState, i16) {
        let state = match self.state {
            State::Available | State::Acquired { .. } => DeliveryState::Available,
            State::Acknowledged => DeliveryState::Acknowledged,
            State::Archiving(_) => DeliveryState::Archiving,
            State::Archived => DeliveryState::Archived,
        };
        (state, self.deliveries)
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.first..self.end
    }

    /// The part of it within `range`, if that can be acquired.
    pub fn available_in(&self, range: &Range<Offset>) -> Option<Range<Offset>> {
        let shared = self.first.max(range.start)..self.end.min(range.end);
        (self.state == State::Available && !shared.is_empty()).then_some(shared)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Acknowledged | State::Archived)
    }

    pub fn is_archiving(&self) -> bool {
        matches!(self.state, State::Archiving(_))
    }

    pub fn is_held_by(&self, member: Holder) -> bool {
        matches!(self.state, State::Acquired { holder, .. } if holder == member)
    }

    pub fn expiry(&self) -> Option<Instant> {
        if let State::Acquired { until, .. } = self.state { Some(until) } else { None }
    }

    pub fn release(&mut self, config: &DeliveryConfig) {
        self.state = State::Available;
        if self.deliveries >= config.delivery_limit {
            self.give_up(Cause::DeliveryLimit, config);
        }
    }

    pub fn give_up(&mut self, cause: Cause, config: &DeliveryConfig) {
        let has_topic = config.dead_letters.is_some();
        self.state = if has_topic { State::Archiving(cause) } else { State::Archived };
    }

    /// Grows by the span after it, if that is alike.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let is_alike = (self.state, self.deliveries) == (next.state, next.deliveries)
            && (self.parcel == next.parcel || self.is_done());
        if is_alike {
            (self.end, self.is_changed) = (next.end, self.is_changed || next.is_changed);
        }
        is_alike
    }
}

//! Ranges of offsets that have the same state, and how two lists of them combine.

use crate::types::Offset;

/// In Kafka's numbers. That a record is acquired is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryState {
    Available = 0,
    Acknowledged = 2,
    /// On its way to the dead-letter topic.
    Archiving = 3,
    Archived = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateBatch {
    pub first: Offset,
    /// Inclusive.
    pub last: Offset,
    pub state: DeliveryState,
    pub delivery_count: i16,
}

impl DeliveryState {
    fn is_final(self) -> bool {
        matches!(self, Self::Acknowledged | Self::Archived)
    }
}

impl StateBatch {
    /// `None` if the numbers make no sense.
    pub(super) fn from_numbers(first: i64, last: i64, state: i8, count: i16) -> Option<Self> {
        use DeliveryState::*;
        let mut states = [Available, Acknowledged, Archiving, Archived].into_iter();
        let state = states.find(|&it| it as i8 == state)?;
        Some(Self { first: Offset(first), last: Offset(last), state, delivery_count: count })
            .filter(Self::is_sound)
    }

    pub(super) fn is_sound(&self) -> bool {
        (0..=self.last.0).contains(&self.first.0) && self.last.0 < i64::MAX
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.state, self.delivery_count) == (other.state, other.delivery_count)
    }

    /// Of two states of one offset, the one that has come further stands.
    fn progress(&self) -> (bool, bool, i16, i8) {
        let is_given_up = self.state == DeliveryState::Archiving;
        (self.state.is_final(), is_given_up, self.delivery_count, self.state as i8)
    }
}

/// Sorted and disjoint, as the other functions want their lists.
pub(super) fn in_order(batches: &[StateBatch]) -> Vec<StateBatch> {
    if batches.is_sorted_by(|one, next| one.last < next.first) {
        return batches.to_vec();
    }
    let (left, right) = batches.split_at(batches.len() / 2);
    combine(&in_order(left), &in_order(right), Offset(0))
}

/// Leaves out what lies before `start`, and joins neighbours that are alike.
pub(super) fn combine<'a>(
    mut one: &'a [StateBatch],
    mut other: &'a [StateBatch],
    start: Offset,
) -> Vec<StateBatch> {
    let (mut combined, mut next) = (Vec::<StateBatch>::new(), start);
    loop {
        for list in [&mut one, &mut other] {
            while list.first().is_some_and(|batch| batch.last < next) {
                *list = &list[1..];
            }
        }
        let heads = || one.first().into_iter().chain(other.first());
        let Some(first) = heads().map(|batch| batch.first.max(next)).min() else { return combined };
        let until = |it: &StateBatch| if it.first <= first { it.last } else { it.first + -1 };
        let last = heads().map(until).min().expect("there is a head");
        let covering = heads().filter(|batch| batch.first <= first);
        let furthest = *covering.max_by_key(|&it| it.progress()).expect("one of them begins here");
        match combined.last_mut() {
            Some(it) if it.last + 1 == first && it.is_like(&furthest) => it.last = last,
            _ => combined.push(StateBatch { first, last, ..furthest }),
        }
        next = last + 1;
    }
}

/// Leaves out what lies at `end` or after it.
pub(super) fn cut(batches: &mut Vec<StateBatch>, end: Offset) {
    batches.retain(|batch| batch.first < end);
    batches.last_mut().into_iter().for_each(|batch| batch.last = batch.last.min(end + -1));
}

/// How many offsets will never be delivered again.
pub(super) fn count_final(batches: &[StateBatch]) -> i32 {
    let lengths = batches.iter().filter(|it| it.state.is_final()).map(|it| it.last - it.first + 1);
    lengths.sum::<i64>().try_into().unwrap_or(i32::MAX)
}

//! One group's view of one partition: which records are taken, by whom, and how often they were.
//!
//! It is pure. The window runs from the first record that is not done with to the last that was
//! looked at, as spans of records that are alike.

mod acknowledgement;
mod acquisition;
mod span;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Instant;

pub use self::acknowledgement::{Acknowledgement, Verdict};
pub use self::acquisition::Appetite;
pub use self::span::{Cause, Holder};

use self::span::{Span, State};
use crate::config::DeliveryConfig;
use crate::coordinator::share::{ShareState, StateBatch};
use crate::types::Offset;

/// A window may have so many even when memory is short, so that its consumers go on.
pub const SPANS_ALWAYS_TAKEN: usize = 16;

#[derive(Clone, Default)]
pub struct SharePartition {
    state_epoch: i32,
    start: Offset,
    /// They follow each other from `start` without a hole. The first is not done with.
    spans: Vec<Span>,
    /// Rises with each change of what is stored.
    version: u64,
    taken_version: u64,
}

/// Records that wait to be put in the dead-letter topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetters {
    pub offsets: Range<Offset>,
    pub deliveries: i16,
    pub cause: Cause,
}

impl SharePartition {
    /// `start` is the stored one, unless there is none.
    pub fn new(stored: &ShareState, start: Offset, config: &DeliveryConfig) -> Self {
        let mut partition = Self { state_epoch: stored.state_epoch, start, ..Self::default() };
        for batch in stored.batches.iter().filter(|batch| batch.first >= start) {
            partition.extend_to(batch.first);
            partition.spans.push(Span::stored(batch, config));
        }
        partition.drop_what_is_done();
        partition.version = u64::from(partition.start != stored.start_offset);
        partition
    }

    fn end(&self) -> Offset {
        self.spans.last().map_or(self.start, |span| span.end)
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn memory_bytes(&self) -> usize {
        self.spans.capacity() * size_of::<Span>()
    }

    /// Whether deliveries should wait, while memory is short, for answers that may join its spans.
    pub fn is_splintered_and_in_use(&self) -> bool {
        self.spans.len() > SPANS_ALWAYS_TAKEN && self.next_expiry().is_some()
    }

    pub fn has_change(&self) -> bool {
        self.version > self.taken_version
    }

    /// What has to be stored for all up to the present version to last.
    pub fn take_change(&mut self) -> Option<ShareState> {
        if std::mem::replace(&mut self.taken_version, self.version) == self.version {
            return None;
        }
        let changed = self.spans.iter_mut().filter_map(|span| {
            let (state, delivery_count) = span.as_stored();
            let batch =
                StateBatch { first: span.first, last: span.end + -1, state, delivery_count };
            std::mem::take(&mut span.is_changed).then_some(batch)
        });
        let batches = changed.collect();
        Some(ShareState { state_epoch: self.state_epoch, start_offset: self.start, batches })
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.spans.iter().filter_map(Span::expiry).min()
    }

    /// Follows the clock, the start of the log and the settings.
    pub fn review(&mut self, now: Instant, log_start: Offset, config: &DeliveryConfig) {
        if log_start > self.start {
            self.extend_to(log_start);
            self.revise([(self.start..log_start, ())], |span, ()| {
                if !span.is_done() && !span.is_archiving() {
                    span.state = State::Archived;
                }
            });
        }
        let is_due = |span: &Span| match span.state {
            State::Acquired { until, .. } => until <= now,
            State::Available => span.deliveries >= config.delivery_limit,
            State::Archiving(_) => config.dead_letters.is_none(),
            State::Acknowledged | State::Archived => false,
        };
        self.revise_where(is_due, |span| match span.state {
            State::Archiving(_) => span.state = State::Archived,
            _ => span.release(config),
        });
    }

    pub fn release_all_of(&mut self, holder: Holder, config: &DeliveryConfig) {
        self.revise_where(|span| span.is_held_by(holder), |span| span.release(config));
    }

    pub fn dead_letters(&self) -> impl Iterator<Item = DeadLetters> {
        self.spans.iter().filter_map(|span| match span.state {
            State::Archiving(cause) => {
                Some(DeadLetters { offsets: span.offsets(), deliveries: span.deliveries, cause })
            }
            _ => None,
        })
    }

    /// These are in the dead-letter topic now.
    pub fn archive(&mut self, posted: impl Iterator<Item = Range<Offset>>) {
        self.revise(posted.map(|offsets| (offsets, ())), |span, ()| span.state = State::Archived);
    }

    fn extend_to(&mut self, end: Offset) {
        if end > self.end() {
            self.spans.push(Span::untried(self.end()..end));
        }
    }

    fn revise_where(&mut self, is_due: impl Fn(&Span) -> bool, revise: impl Fn(&mut Span)) {
        if self.spans.iter().any(&is_due) {
            self.revise([(self.start..self.end(), ())], |span, ()| {
                if is_due(span) {
                    revise(span);
                }
            });
        }
    }

    /// Changes what the window has of `ranges`, which are in order and disjoint, in one pass.
    fn revise<T: Copy>(
        &mut self,
        ranges: impl IntoIterator<Item = (Range<Offset>, T)>,
        mut revise: impl FnMut(&mut Span, T),
    ) {
        let mut ranges = ranges.into_iter().peekable();
        if ranges.peek().is_none() {
            return;
        }
        let revised = Vec::with_capacity(self.spans.len() + 2);
        for mut rest in std::mem::replace(&mut self.spans, revised) {
            while rest.first < rest.end {
                while ranges.next_if(|(range, _)| range.end <= rest.first).is_some() {}
                let mut part = rest;
                match ranges.peek() {
                    Some((range, _)) if range.start > part.first => {
                        part.end = part.end.min(range.start);
                    }
                    Some((range, how)) => {
                        part.end = part.end.min(range.end);
                        revise(&mut part, *how);
                    }
                    None => {}
                }
                if part.as_stored() != rest.as_stored() {
                    (part.is_changed, self.version) = (true, self.version + 1);
                }
                rest.first = part.end;
                if !self.spans.last_mut().is_some_and(|last| last.absorb(&part)) {
                    self.spans.push(part);
                }
            }
        }
        self.drop_what_is_done();
    }

    fn drop_what_is_done(&mut self) {
        let done = self.spans.iter().take_while(|span| span.is_done()).count();
        if let Some(last) = self.spans.drain(..done).next_back() {
            self.start = last.end;
        }
    }
}

//! Choosing the records that a member gets.
//!
//! The choice is made twice: to learn which batches to read, and again among those that were read,
//! whose bounds are known by then.

use std::ops::Range;
use std::time::Instant;

use super::span::Parcel;
use super::{Holder, SharePartition, Span, State};
use crate::config::DeliveryConfig;
use crate::protocol::share_fetch::Acquired;
use crate::storage::StretchBounds;
use crate::types::Offset;
use crate::types::limits::MAX_SHARE_WINDOW_RECORDS;

#[derive(Clone, Copy, Debug, Default)]
pub struct Appetite {
    pub records: i64,
    /// Otherwise a batch is never cut short of the number.
    pub is_exact: bool,
    /// New records are reported in ranges of whole batches, of this many records or just over.
    pub range_records: i64,
    /// Whether the reply has some of another partition.
    pub has_records: bool,
}

impl Appetite {
    /// Whether the choice depends on where the batches between the first and the last begin.
    pub fn splits(&self, offsets: &Range<Offset>) -> bool {
        !self.is_exact && offsets.end - offsets.start > self.range_records
    }

    /// What is left for other partitions. Records that keep failing have a reply to themselves.
    pub fn after(self, acquired: &[Acquired], config: &DeliveryConfig) -> Self {
        let is_suspect = acquired.iter().any(|it| it.deliveries > suspect_from(config));
        let taken: i64 = acquired.iter().map(|it| it.offsets.end - it.offsets.start).sum();
        let records = if is_suspect { 0 } else { self.records - taken };
        Self { records, has_records: true, ..self }
    }
}

impl SharePartition {
    /// About how many records before `visible_end` could be acquired.
    pub fn available(&self, visible_end: Offset, config: &DeliveryConfig) -> i64 {
        let visible = self.start..visible_end;
        let inside = self.spans.iter().filter_map(|span| span.available_in(&visible));
        inside.map(|offsets| offsets.end - offsets.start).sum::<i64>()
            + self.room(visible_end, config)
    }

    /// How many records may yet join the window.
    fn room(&self, visible_end: Offset, config: &DeliveryConfig) -> i64 {
        (config.max_locks - (self.end() - self.start)).min(visible_end - self.end()).max(0)
    }

    /// The offsets whose batches have to be read for an acquisition.
    pub fn wanted(
        &self,
        appetite: Appetite,
        visible_end: Offset,
        config: &DeliveryConfig,
    ) -> Option<Range<Offset>> {
        let (chosen, left) = self.choose(appetite, &(self.start..visible_end), config);
        let first = chosen.first().map_or(self.end(), |it| it.offsets.start);
        match left.min(self.room(visible_end, config)) {
            new @ 1.. => Some(first..self.end() + new),
            _ => Some(first..chosen.last()?.offsets.end),
        }
    }

    /// `found` is what the log had of `wanted`. It may yield nothing, and yet bring the window on.
    pub fn acquire(
        &mut self,
        (holder, appetite): (Holder, Appetite),
        (wanted, found): (&Range<Offset>, &StretchBounds),
        now: Instant,
        config: &DeliveryConfig,
    ) -> Vec<Acquired> {
        if wanted.start < found.offsets.start {
            self.extend_to(found.offsets.start);
            self.pass_over([wanted.start..found.offsets.start]);
        }
        let most = Offset(self.start.0.saturating_add(MAX_SHARE_WINDOW_RECORDS)).max(self.end());
        let read = found.offsets.start..found.offsets.end.min(most);
        self.extend_to(read.end);
        self.form_parcels(appetite, &read, &found.batch_starts);
        self.pass_over(found.aborted.iter().cloned());

        let (chosen, _) = self.choose(appetite, &read, config);
        let state = State::Acquired { holder, until: now + config.lock_duration };
        self.revise(chosen.iter().map(|it| (it.offsets.clone(), it.deliveries)), |span, count| {
            (span.state, span.deliveries) = (state, count);
        });
        chosen
    }

    /// Undoes an acquisition that its member will never hear of.
    pub fn take_back(&mut self, holder: Holder, acquired: &[Acquired]) {
        self.revise(
            acquired.iter().map(|it| (it.offsets.clone(), it.deliveries)),
            |span, count| {
                // The member may have lost the records meanwhile, and got them again.
                if span.is_held_by(holder) && span.deliveries == count {
                    (span.state, span.deliveries) = (State::Available, span.deliveries - 1);
                }
            },
        );
    }

    fn pass_over(&mut self, ranges: impl IntoIterator<Item = Range<Offset>>) {
        self.revise(ranges.into_iter().map(|offsets| (offsets, ())), |span, ()| {
            if span.state == State::Available {
                span.state = State::Archived;
            }
        });
    }

    fn form_parcels(&mut self, appetite: Appetite, read: &Range<Offset>, batch_starts: &[Offset]) {
        let untried = self.spans.iter().filter(|span| span.parcel.is_none());
        let mut cuts = batch_starts.iter().filter(|_| !appetite.is_exact).copied().peekable();
        let mut parcels = smallvec::SmallVec::<[_; 2]>::new();
        for mut rest in untried.filter_map(|span| span.available_in(read)) {
            while let Some(cut) = cuts.next_if(|&cut| cut < rest.end) {
                if cut - rest.start >= appetite.range_records.max(1) {
                    parcels.push(std::mem::replace(&mut rest.start, cut)..cut);
                }
            }
            parcels.push(rest);
        }
        let parcels = parcels.iter().map(|offsets| (offsets.clone(), Parcel::of(offsets)));
        self.revise(parcels, |span, parcel| span.parcel = Some(parcel));
    }

    /// Among the window's records in `range`. Also returns how many more the member would take.
    fn choose(
        &self,
        appetite: Appetite,
        range: &Range<Offset>,
        config: &DeliveryConfig,
    ) -> (Vec<Acquired>, i64) {
        let (mut chosen, mut left) = (Vec::new(), appetite.records);
        let open = self.spans.iter().filter_map(|span| Some((span, span.available_in(range)?)));
        let mut open = open.peekable();
        while let Some(&(&Span { parcel, .. }, _)) = open.peek().filter(|_| left > 0) {
            let parts = std::iter::from_fn(|| open.next_if(|(span, _)| span.parcel == parcel));
            let parts = smallvec::SmallVec::<[_; 4]>::from_iter(parts);
            let is_suspect = parts.iter().any(|(span, _)| span.deliveries >= suspect_from(config));
            if is_suspect && (appetite.has_records || !chosen.is_empty()) {
                return (chosen, 0);
            }
            let mut most = if appetite.is_exact || parcel.is_none() { left } else { i64::MAX };
            let mut taken = 0;
            for (span, offsets) in parts {
                most = most.min(most_together(span, config));
                let count = (offsets.end - offsets.start).min(most - taken);
                if count <= 0 {
                    break;
                }
                let offsets = offsets.start..offsets.start + count;
                chosen.push(Acquired { offsets, deliveries: span.deliveries + 1 });
                taken += count;
            }
            left = if is_suspect { 0 } else { left - taken };
        }
        (chosen, left)
    }
}

/// After this many deliveries, records may be failing because of one among them.
fn suspect_from(config: &DeliveryConfig) -> i16 {
    ((config.delivery_limit + 1) / 2).max(2)
}

/// With how many of its parcel a record may be delivered. Each failure halves that, and the last try
/// is made alone, so that a record which kills its consumers takes no other with it.
fn most_together(span: &Span, config: &DeliveryConfig) -> i64 {
    match (span.parcel, span.deliveries - suspect_from(config)) {
        (None, _) | (_, ..0) => i64::MAX,
        _ if span.deliveries + 1 >= config.delivery_limit => 1,
        (Some(parcel), failures) => (parcel.records >> (failures + 1)).max(1),
    }
}

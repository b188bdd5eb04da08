//! The transactions that hold a log's last stable offset back.
//!
//! One is open from its first batch to its marker. It is decided only once that marker is below the
//! high watermark, since until then a change of leader can take the marker back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use borsh::{BorshDeserialize, BorshSerialize};
use kafka_protocol::ResponseError;

use super::Log;
use super::aborted::AbortedTransaction;
use super::producers::Verdict;
use super::reader::{Goal, SegmentReader};
use super::state::State;
use crate::protocol::ApiError;
use crate::record::{BatchHeader, Marker};
use crate::types::{Offset, ProducerId};

/// Part of the checkpoint's format, like the two below.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Transactions {
    open: OpenTransactions,
    /// In the order of their markers.
    undecided: VecDeque<Undecided>,
    /// Where each of both kinds begins.
    first_offsets: BTreeSet<Offset>,
    /// The markers of all others lie before this.
    decided_end: Offset,
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct OpenTransaction {
    pub first_offset: Offset,
    /// Of its last batch. A marker that has been cut may have left the producer with a later one.
    pub epoch: i16,
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
struct Undecided {
    producer_id: ProducerId,
    transaction: OpenTransaction,
    marker_offset: Offset,
}

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct OpenTransactions {
    by_producer: BTreeMap<ProducerId, OpenTransaction>,
    first_offsets: BTreeSet<Offset>,
}

impl OpenTransactions {
    /// Takes account of a transactional batch. Returns the transaction that it ends, if any.
    fn note(&mut self, header: &BatchHeader) -> Option<OpenTransaction> {
        if header.is_control() {
            let ended = self.by_producer.remove(&header.producer_id)?;
            self.first_offsets.remove(&ended.first_offset);
            return Some(ended);
        }
        let (first_offset, epoch) = (header.base_offset, header.producer_epoch);
        self.extend(header.producer_id, OpenTransaction { first_offset, epoch });
        None
    }

    fn extend(&mut self, producer_id: ProducerId, later: OpenTransaction) {
        let transaction = self.by_producer.entry(producer_id).or_insert_with(|| {
            self.first_offsets.insert(later.first_offset);
            later
        });
        transaction.epoch = later.epoch;
    }

    pub fn iter(&self) -> impl Iterator<Item = (ProducerId, OpenTransaction)> {
        self.by_producer.iter().map(|(&id, &transaction)| (id, transaction))
    }
}

impl Transactions {
    pub fn decide(&mut self, high_watermark: Offset) {
        let is_decided = |undecided: &mut Undecided| undecided.marker_offset < high_watermark;
        while let Some(decided) = self.undecided.pop_front_if(is_decided) {
            self.first_offsets.remove(&decided.transaction.first_offset);
            self.decided_end = decided.marker_offset + 1;
        }
    }

    /// Those that were open at `end`. `None` if one that has been decided may be among them.
    fn open_at(&self, end: Offset) -> Option<OpenTransactions> {
        let cut = self.undecided.iter().filter(|undecided| undecided.marker_offset >= end);
        let all = cut.map(|it| (it.producer_id, it.transaction)).chain(self.open.iter());
        let mut open = OpenTransactions::default();
        all.filter(|(_, it)| it.first_offset < end).for_each(|(id, it)| open.extend(id, it));
        (self.decided_end <= end).then_some(open)
    }
}

impl State {
    pub fn open_transaction(&self, producer_id: ProducerId) -> Option<OpenTransaction> {
        self.transactions.as_ref()?.open.by_producer.get(&producer_id).copied()
    }

    /// Every transaction that begins before this has its marker in the log.
    pub fn oldest_open_offset(&self) -> Offset {
        let first = self.transactions.as_ref().and_then(|all| all.open.first_offsets.first());
        first.copied().unwrap_or(self.next_offset)
    }

    /// The part of [`Self::note`] that is for a transaction's batch or its marker.
    #[inline(never)]
    pub fn note_transactional(&mut self, header: &BatchHeader, body: &[u8], now_ms: i64) {
        let marker = Marker::parse(header, body);
        match header.is_control() {
            true => self.producers.note_marker(header, marker),
            false => self.producers.note_in_transaction(header, now_ms),
        }
        let transactions = self.transactions.get_or_insert_default();
        let (producer_id, offset) = (header.producer_id, header.base_offset);
        let Some(transaction) = transactions.open.note(header) else {
            let open = transactions.open.by_producer.get(&producer_id);
            return transactions.first_offsets.extend(open.map(|open| open.first_offset));
        };
        let undecided = Undecided { producer_id, transaction, marker_offset: offset };
        transactions.undecided.push_back(undecided);
        if marker.is_some_and(|marker| !marker.commit) {
            let oldest_open = transactions.open.first_offsets.first();
            self.active.aborted.push(AbortedTransaction {
                producer_id,
                first_offset: transaction.first_offset,
                last_offset: offset,
                stable_offset: oldest_open.copied().unwrap_or(offset + 1),
            });
        }
    }

    /// Follows the producers' own truncation. `open` is what [`Log::open_transactions_at`] found.
    pub fn truncate_transactions(&mut self, end: Offset, open: OpenTransactions, now_ms: i64) {
        let Some(transactions) = &mut self.transactions else { return };
        self.producers.reopen(&open, now_ms);
        transactions.undecided.retain(|undecided| undecided.marker_offset < end);
        let undecided = transactions.undecided.iter().map(|it| it.transaction.first_offset);
        transactions.first_offsets = undecided.chain(open.first_offsets.iter().copied()).collect();
        transactions.decided_end = transactions.decided_end.min(end);
        transactions.open = open;
    }
}

impl Log {
    /// `read_committed` consumers see nothing from here on.
    #[inline]
    pub fn last_stable_offset(&self) -> Offset {
        let (state, high_watermark) = (&mut *self.state.borrow_mut(), self.high_watermark());
        let Some(transactions) = &mut state.transactions else { return high_watermark };
        transactions.decide(high_watermark);
        let first = transactions.first_offsets.first().copied();
        first.map_or(high_watermark, |first| first.max(state.start_offset).min(high_watermark))
    }

    pub fn epoch_of_transaction(&self, producer_id: ProducerId) -> Option<i16> {
        self.state.borrow().open_transaction(producer_id).map(|open| open.epoch)
    }

    pub fn check_producer_epoch(&self, id: ProducerId, epoch: i16) -> Result<Verdict, ApiError> {
        self.state.borrow().producers.check_epoch(id, epoch)
    }

    pub fn check_coordinator(&self, marker: &Marker) -> Result<(), ResponseError> {
        self.state.borrow().producers.check_coordinator(marker)
    }

    /// A verification of the producer's counts if the log ended here or later when it began.
    pub fn verified_from(&self, producer_id: ProducerId) -> Offset {
        self.state.borrow().producers.verified_from(producer_id)
    }

    /// For a marker that has just been appended.
    pub fn void_verifications(&self, marker: &Marker) {
        let end = self.end_offset();
        self.state.borrow_mut().producers.void_verifications(marker, end);
    }

    /// Compaction keeps such a batch, if only empty, for a new replica to know the producer by.
    pub fn is_last_batch_of_live_producer(&self, header: &BatchHeader) -> bool {
        self.state.borrow().producers.is_last_batch(header)
    }

    /// The transactions that are open once the log has been cut to `end`. Only after an unclean
    /// election does that take any reading.
    pub(super) async fn open_transactions_at(
        &self,
        end: Offset,
    ) -> Result<OpenTransactions, ResponseError> {
        let mut from = {
            let state = self.state.borrow();
            let Some(transactions) = &state.transactions else { return Ok(Default::default()) };
            if let Some(open) = transactions.open_at(end) {
                return Ok(open);
            }
            state.segment_at(end).0.aborted.oldest_open_offset
        };
        let mut open = OpenTransactions::default();
        while from < end {
            let found = (self.state.borrow().segments_from(from).next())
                .map(|segment| (SegmentReader::new(self, segment), segment.end_offset()));
            let Some((mut reader, segment_end)) = found else { break };
            let scanning = async {
                let start = reader.seek(Goal::Offset(from)).await?.start;
                let is_last = |header: &BatchHeader, _: &_| {
                    if header.is_in_transaction() && header.base_offset < end {
                        open.note(header);
                    }
                    header.last_offset() + 1 >= end.min(segment_end)
                };
                reader.scan(start, is_last).await
            };
            let scanned = scanning.await;
            self.judge(&reader, scanned)?;
            from = segment_end;
        }
        Ok(open)
    }
}

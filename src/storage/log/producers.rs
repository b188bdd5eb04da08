//! What a partition remembers of its idempotent producers, to tell a retry from a new batch.

use borsh::{BorshDeserialize, BorshSerialize};
use kafka_protocol::ResponseError;

use super::places::Places;
use super::transactions::OpenTransactions;
use crate::protocol::ApiError;
use crate::record::{BatchHeader, Marker};
use crate::runtime::prefetch;
use crate::types::{Offset, ProducerId};

/// A producer has at most this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Default)]
pub struct Producers {
    places: Places,
    all: Vec<(ProducerId, Producer)>,
}

/// Part of the checkpoint's format.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Producer {
    epoch: i16,
    /// By the broker's clock, since a producer's timestamps may be years old.
    last_write_ms: i64,
    count: u8,
    last_write: LastWrite,
    /// Of its last marker.
    coordinator_epoch: i32,
    /// The newest first.
    batches: [RecentBatch; REMEMBERED_BATCHES],
    /// A verification that began while the log ended before this has been overtaken by a marker.
    verified_from: Offset,
}

/// Part of the checkpoint's format.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
enum LastWrite {
    Plain,
    InTransaction,
    Marker,
}

impl Producer {
    fn new(epoch: i16) -> Self {
        let none = RecentBatch { last_sequence: -1, ..RecentBatch::default() };
        Self {
            epoch,
            last_write_ms: 0,
            count: 0,
            last_write: LastWrite::Plain,
            coordinator_epoch: -1,
            batches: [none; REMEMBERED_BATCHES],
            verified_from: Offset(0),
        }
    }

    #[inline]
    fn check_epoch(&self, id: ProducerId, epoch: i16) -> Result<(), ApiError> {
        if epoch < self.epoch {
            let message = format!("Producer {id} has moved on to epoch {}.", self.epoch);
            return Err(ApiError::new(ResponseError::InvalidProducerEpoch, message));
        }
        Ok(())
    }
}

/// Part of the checkpoint's format.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct RecentBatch {
    first_sequence: i32,
    last_sequence: i32,
    pub base_offset: Offset,
    pub max_timestamp: i64,
}

pub enum Verdict {
    NewProducer,
    Next,
    Duplicate(RecentBatch),
}

pub struct ProducerSummary {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: i64,
    pub coordinator_epoch: i32,
    /// Of its open transaction.
    pub first_offset: Option<Offset>,
}

impl Producers {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    #[inline]
    fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.place(id).map(|place| &self.all[place as usize].1)
    }

    #[inline]
    fn place(&self, id: ProducerId) -> Option<u32> {
        self.places.candidates(id).find(|&place| self.all[place as usize].0 == id)
    }

    #[inline]
    pub fn warm_place(&self, id: ProducerId) {
        self.places.warm(id);
    }

    /// Follows [`Self::warm_place`].
    #[inline]
    pub fn warm(&self, id: ProducerId) {
        if let Some(place) = self.places.candidates(id).next() {
            prefetch(&self.all[place as usize]);
        }
    }

    fn add(&mut self, id: ProducerId, producer: Producer) -> u32 {
        let place = self.all.len() as u32;
        self.all.push((id, producer));
        self.places.add(id, place);
        place
    }

    #[inline]
    pub fn check(&self, header: &BatchHeader) -> Result<Verdict, ApiError> {
        if !header.has_producer_id() {
            return Ok(Verdict::Next);
        }
        // Its state may have expired, so a stranger can start at any sequence.
        let Some(producer) = self.get(header.producer_id) else {
            return Ok(Verdict::NewProducer);
        };
        producer.check_epoch(header.producer_id, header.producer_epoch)?;
        let same_epoch = header.producer_epoch == producer.epoch;
        let expected = if same_epoch {
            producer.batches[0].last_sequence.wrapping_add(1) & i32::MAX
        } else {
            0
        };
        let sequences = (header.base_sequence, header.last_sequence());
        let original = producer.batches[..producer.count.into()]
            .iter()
            .find(|batch| same_epoch && (batch.first_sequence, batch.last_sequence) == sequences);
        match original {
            Some(&original) => Ok(Verdict::Duplicate(original)),
            None if header.base_sequence != expected => Err(ApiError::new(
                ResponseError::OutOfOrderSequenceNumber,
                format!(
                    "Producer {} sent sequence {} where {expected} comes next.",
                    header.producer_id, header.base_sequence
                ),
            )),
            None if producer.last_write == LastWrite::InTransaction
                && !header.is_transactional() =>
            {
                let message = format!("Producer {} has an open transaction.", header.producer_id);
                Err(ApiError::new(ResponseError::InvalidTxnState, message))
            }
            None => Ok(Verdict::Next),
        }
    }

    /// For what a broker writes in a producer's name, which has no sequence.
    pub fn check_epoch(&self, id: ProducerId, epoch: i16) -> Result<Verdict, ApiError> {
        let Some(producer) = self.get(id) else { return Ok(Verdict::NewProducer) };
        producer.check_epoch(id, epoch).map(|()| Verdict::Next)
    }

    pub fn check_coordinator(&self, marker: &Marker) -> Result<(), ResponseError> {
        let known = self.get(marker.producer_id).map_or(-1, |producer| producer.coordinator_epoch);
        let is_current = marker.coordinator_epoch >= known;
        is_current.then_some(()).ok_or(ResponseError::TransactionCoordinatorFenced)
    }

    pub fn verified_from(&self, id: ProducerId) -> Offset {
        self.get(id).map_or(Offset(0), |producer| producer.verified_from)
    }

    pub fn void_verifications(&mut self, marker: &Marker, end: Offset) {
        if let Some(place) = self.place(marker.producer_id) {
            self.all[place as usize].1.verified_from = end;
        }
    }

    /// Its last batch of data or, if its epoch has none, a marker of that epoch.
    pub fn is_last_batch(&self, header: &BatchHeader) -> bool {
        self.get(header.producer_id).is_some_and(|producer| match producer.count {
            0 => header.is_control() && header.producer_epoch == producer.epoch,
            _ => header.base_offset == producer.batches[0].base_offset,
        })
    }

    #[inline]
    fn in_epoch(&mut self, id: ProducerId, epoch: i16) -> &mut Producer {
        let place = self.place(id).unwrap_or_else(|| self.add(id, Producer::new(epoch)));
        let producer = &mut self.all[place as usize].1;
        if producer.epoch != epoch {
            let Producer { coordinator_epoch, verified_from, .. } = *producer;
            *producer = Producer { coordinator_epoch, verified_from, ..Producer::new(epoch) };
        }
        producer
    }

    #[inline]
    pub fn note(&mut self, header: &BatchHeader, now_ms: i64) {
        if header.has_producer_id() {
            self.note_batch(header, LastWrite::Plain, now_ms);
        }
    }

    pub fn note_in_transaction(&mut self, header: &BatchHeader, now_ms: i64) {
        self.note_batch(header, LastWrite::InTransaction, now_ms);
    }

    /// A marker's timestamp is by a broker's clock.
    pub fn note_marker(&mut self, header: &BatchHeader, marker: Option<Marker>) {
        let producer = self.in_epoch(header.producer_id, header.producer_epoch);
        (producer.last_write, producer.last_write_ms) = (LastWrite::Marker, header.max_timestamp);
        if let Some(marker) = marker {
            producer.coordinator_epoch = marker.coordinator_epoch;
        }
    }

    #[inline]
    fn note_batch(&mut self, header: &BatchHeader, write: LastWrite, now_ms: i64) {
        let producer = self.in_epoch(header.producer_id, header.producer_epoch);
        producer.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
        producer.batches[0] = RecentBatch {
            first_sequence: header.base_sequence,
            last_sequence: header.last_sequence(),
            base_offset: header.base_offset,
            max_timestamp: header.max_timestamp,
        };
        producer.count = (producer.count + 1).min(REMEMBERED_BATCHES as u8);
        (producer.last_write, producer.last_write_ms) = (write, now_ms);
    }

    /// Forgets the batches from `end` on. No producer retries a batch older than those that are
    /// left, since it has at most five in flight. Epochs stay, for they were given out.
    pub fn truncate(&mut self, end: Offset) {
        for (_, producer) in &mut self.all {
            producer.verified_from = producer.verified_from.min(end);
            let known = &producer.batches[..producer.count.into()];
            let cut = known.iter().take_while(|batch| batch.base_offset >= end).count();
            let Some(&oldest_cut) = known[..cut].last() else { continue };
            producer.batches.copy_within(cut.., 0);
            producer.count -= cut as u8;
            producer.batches[0].last_sequence =
                oldest_cut.first_sequence.wrapping_sub(1) & i32::MAX;
        }
    }

    /// After a cut, which may have taken markers and the first batches of transactions.
    pub fn reopen(&mut self, open: &OpenTransactions, now_ms: i64) {
        for (_, producer) in &mut self.all {
            if producer.last_write == LastWrite::InTransaction {
                producer.last_write = LastWrite::Plain;
            }
        }
        for (id, transaction) in open.iter() {
            let epoch = self.get(id).map_or(transaction.epoch, |producer| producer.epoch);
            let producer = self.in_epoch(id, epoch);
            (producer.last_write, producer.last_write_ms) = (LastWrite::InTransaction, now_ms);
        }
    }

    /// One with an open transaction stays.
    pub fn forget_idle_since(&mut self, time_ms: i64) {
        let count = self.len();
        self.all.retain(|(_, producer)| {
            producer.last_write_ms > time_ms || producer.last_write == LastWrite::InTransaction
        });
        if self.len() < count {
            self.all.shrink_to_fit();
            *self = Self::restore(std::mem::take(&mut self.all));
        }
    }

    /// In the order of their ids.
    pub fn summaries(
        &self,
        first_offset: impl Fn(ProducerId) -> Option<Offset>,
    ) -> Vec<ProducerSummary> {
        let summarize = |&(id, ref producer): &(_, Producer)| ProducerSummary {
            id,
            epoch: producer.epoch,
            last_sequence: producer.batches[0].last_sequence,
            last_timestamp: match producer.last_write {
                LastWrite::Marker => producer.last_write_ms,
                _ => producer.batches[0].max_timestamp,
            },
            coordinator_epoch: producer.coordinator_epoch,
            first_offset: first_offset(id),
        };
        let mut summaries: Vec<_> = self.all.iter().map(summarize).collect();
        summaries.sort_by_key(|summary| summary.id);
        summaries
    }

    pub fn save(&self) -> Vec<(ProducerId, Producer)> {
        self.all.clone()
    }

    pub fn restore(all: Vec<(ProducerId, Producer)>) -> Self {
        let mut places = Places::default();
        all.iter().zip(0..).for_each(|(&(id, _), place)| places.add(id, place));
        Self { places, all }
    }
}

#[test]
fn producers_whose_hashes_collide_stay_apart() {
    crate::runtime::simulated::run(1, async || {
        let (mut producers, mut random) = (Producers::default(), fastrand::Rng::with_seed(1));
        let mut ids = std::iter::repeat_with(|| ProducerId(random.i64(0..)));
        let (stranger, known) = loop {
            let id = ids.next().unwrap();
            if let Some(place) = producers.places.candidates(id).next() {
                break (id, producers.all[place as usize].0);
            }
            producers.in_epoch(id, 1);
        };
        assert!(producers.get(stranger).is_none());
        producers.in_epoch(stranger, 2);
        assert_eq!([known, stranger].map(|id| producers.get(id).unwrap().epoch), [1, 2]);
    });
}

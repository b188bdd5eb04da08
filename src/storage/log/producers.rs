//! What a partition remembers of its idempotent producers, to tell a retry from a new batch.

use borsh::{BorshDeserialize, BorshSerialize};
use kafka_protocol::ResponseError;

use crate::protocol::ApiError;
use crate::record::BatchHeader;
use crate::runtime::{HashMap, prefetch};
use crate::types::{Offset, ProducerId};

/// A producer has at most this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;

/// The table holds only places, so that it is small enough to stay in the CPU's cache, and a
/// producer can be prefetched without being read.
#[derive(Default)]
pub struct Producers {
    places: HashMap<ProducerId, u32>,
    all: Vec<(ProducerId, Producer)>,
}

/// Part of the checkpoint's format.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Producer {
    epoch: i16,
    /// By the broker's clock, since a producer's timestamps may be years old.
    last_write_ms: i64,
    count: u8,
    /// The newest first.
    batches: [RecentBatch; REMEMBERED_BATCHES],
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
}

impl Producers {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    #[inline]
    fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.places.get(&id).map(|&place| &self.all[place as usize].1)
    }

    #[inline]
    pub fn warm(&self, header: &BatchHeader) {
        self.get(header.producer_id).into_iter().for_each(prefetch);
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
        if header.producer_epoch < producer.epoch {
            return Err(ApiError::new(
                ResponseError::InvalidProducerEpoch,
                format!(
                    "Producer {} has moved on to epoch {}.",
                    header.producer_id, producer.epoch
                ),
            ));
        }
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
            None if header.base_sequence == expected => Ok(Verdict::Next),
            None => Err(ApiError::new(
                ResponseError::OutOfOrderSequenceNumber,
                format!(
                    "Producer {} sent sequence {} where {expected} comes next.",
                    header.producer_id, header.base_sequence
                ),
            )),
        }
    }

    #[inline]
    pub fn note(&mut self, header: &BatchHeader, now_ms: i64) {
        if !header.has_producer_id() {
            return;
        }
        let epoch = header.producer_epoch;
        let fresh = || Producer { epoch, last_write_ms: 0, count: 0, batches: Default::default() };
        let place = *self.places.entry(header.producer_id).or_insert_with(|| {
            self.all.push((header.producer_id, fresh()));
            self.all.len() as u32 - 1
        });
        let producer = &mut self.all[place as usize].1;
        if producer.epoch != epoch {
            *producer = fresh();
        }
        producer.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
        producer.batches[0] = RecentBatch {
            first_sequence: header.base_sequence,
            last_sequence: header.last_sequence(),
            base_offset: header.base_offset,
            max_timestamp: header.max_timestamp,
        };
        producer.count = (producer.count + 1).min(REMEMBERED_BATCHES as u8);
        producer.last_write_ms = now_ms;
    }

    /// Forgets the batches from `end` on. No producer retries a batch older than those that are
    /// left, since it has at most five in flight.
    pub fn truncate(&mut self, end: Offset) {
        for (_, producer) in &mut self.all {
            let known = &producer.batches[..producer.count.into()];
            let cut = known.iter().take_while(|batch| batch.base_offset >= end).count();
            let Some(&oldest_cut) = known[..cut].last() else { continue };
            producer.batches.copy_within(cut.., 0);
            producer.count -= cut as u8;
            producer.batches[0].last_sequence =
                oldest_cut.first_sequence.wrapping_sub(1) & i32::MAX;
        }
    }

    pub fn forget_idle_since(&mut self, time_ms: i64) {
        let count = self.len();
        self.all.retain(|(_, producer)| producer.last_write_ms > time_ms);
        if self.len() < count {
            self.all.shrink_to_fit();
            *self = Self::restore(std::mem::take(&mut self.all));
        }
    }

    /// In the order of their ids.
    pub fn summaries(&self) -> Vec<ProducerSummary> {
        let summarize = |&(id, ref producer): &(_, Producer)| ProducerSummary {
            id,
            epoch: producer.epoch,
            last_sequence: producer.batches[0].last_sequence,
            last_timestamp: producer.batches[0].max_timestamp,
        };
        let mut summaries: Vec<_> = self.all.iter().map(summarize).collect();
        summaries.sort_by_key(|summary| summary.id);
        summaries
    }

    pub fn save(&self) -> Vec<(ProducerId, Producer)> {
        self.all.clone()
    }

    pub fn restore(all: Vec<(ProducerId, Producer)>) -> Self {
        Self { places: all.iter().map(|&(id, _)| id).zip(0..).collect(), all }
    }
}

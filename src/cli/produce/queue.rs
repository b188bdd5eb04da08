//! One partition's records, from when they are read until they are acknowledged.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::record::{BatchHeader, Expander, HEADER_BYTES, PlainBatch, ValidBatch};
use crate::runtime;
use crate::types::ProducerId;

/// How many of a producer's batches a broker remembers, and so can tell from their retries.
const MAX_BATCHES_IN_FLIGHT: usize = 5;

pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone, Copy)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

pub struct Batch {
    pub header: BatchHeader,
    bytes: Bytes,
}

impl Batch {
    fn seal(records: PlainBatch, timestamp: i64, producer: Producer, base_sequence: i32) -> Self {
        let ValidBatch { mut header, body } = records.finish(timestamp, None);
        (header.producer_id, header.producer_epoch) = (producer.id, producer.epoch);
        header.base_sequence = base_sequence;
        header.seal(&body);
        Self { header, bytes: [&header.to_bytes()[..], &body].concat().into() }
    }

    fn next_sequence(&self) -> i32 {
        self.header.last_sequence().wrapping_add(1) & i32::MAX
    }
}

pub struct Queue {
    producer: Producer,
    /// With the time of its first record.
    open: Option<(PlainBatch, i64)>,
    sealed: VecDeque<Batch>,
    /// How many of the sealed batches are on their way.
    sent: usize,
    next_sequence: i32,
    /// A broker that knows nothing of a producer takes any sequence, so a second batch could get
    /// past a first that is refused.
    is_known_to_broker: bool,
}

impl Queue {
    pub fn new(producer: Producer) -> Self {
        let sealed = VecDeque::new();
        Self { producer, open: None, sealed, sent: 0, next_sequence: 0, is_known_to_broker: false }
    }

    /// Returns by how many bytes the queue has grown, the batch's header included.
    #[inline]
    pub fn add(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
        batch_bytes: usize,
    ) -> usize {
        let mut old_size = self.open.as_ref().map_or(0, |(open, _)| open.size());
        if old_size + key.map_or(0, <[_]>::len) + value.map_or(0, <[_]>::len) > batch_bytes {
            self.seal();
            old_size = 0;
        }
        let begin = || (PlainBatch::with_capacity(0), runtime::wall_clock_ms());
        let (open, _) = self.open.get_or_insert_with(begin);
        open.push_any(key, value, headers.iter().copied());
        open.size() - old_size
    }

    fn seal(&mut self) {
        if let Some((records, timestamp)) = self.open.take() {
            let batch = Batch::seal(records, timestamp, self.producer, self.next_sequence);
            self.next_sequence = batch.next_sequence();
            self.sealed.push_back(batch);
        }
    }

    pub fn oldest_batch_bytes(&self) -> usize {
        self.sealed.front().map_or(0, |batch| batch.header.size())
    }

    pub fn can_send(&self) -> bool {
        let window = if self.is_known_to_broker { MAX_BATCHES_IN_FLIGHT } else { 1 };
        self.sent < window && (self.sent < self.sealed.len() || self.open.is_some())
    }

    /// Only if it [can](Self::can_send).
    pub fn send(&mut self) -> Bytes {
        if self.sent == self.sealed.len() {
            self.seal();
        }
        self.sent += 1;
        self.sealed[self.sent - 1].bytes.clone()
    }

    /// Takes out the oldest batch that was sent.
    pub fn acknowledge(&mut self) -> Batch {
        (self.sent, self.is_known_to_broker) = (self.sent - 1, true);
        self.sealed.pop_front().expect("it was sent")
    }

    /// All that is unacknowledged will be sent again, with the sequences that it had.
    pub fn rewind(&mut self) {
        self.sent = 0;
    }

    /// Makes two of the oldest batch, which the broker has refused as too large, and returns the
    /// size that it had and the sizes that they have together. `None` if it is a single record.
    pub fn halve_oldest(&mut self) -> Option<(usize, usize)> {
        let Batch { header, bytes } = self.sealed.pop_front_if(|it| it.header.record_count > 1)?;
        let mut expander = Expander::default();
        let mut records = expander.open(&header, &bytes[HEADER_BYTES..]).expect("we made it");
        let mut take = |count, base_sequence| {
            let mut half = PlainBatch::with_capacity(0);
            for _ in 0..count {
                let record = records.next_whole_record().ok().flatten().expect("we made it");
                half.push_any(record.key, record.value, record.headers());
            }
            Batch::seal(half, header.base_timestamp, self.producer, base_sequence)
        };
        let first = take(header.record_count / 2, header.base_sequence);
        let second = take(header.record_count - header.record_count / 2, first.next_sequence());
        let new_bytes = first.header.size() + second.header.size();
        self.sealed.push_front(second);
        self.sealed.push_front(first);
        Some((header.size(), new_bytes))
    }
}

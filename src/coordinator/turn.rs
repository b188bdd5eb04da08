//! Pure: what a machine is given for one step, and the batches that the step makes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::{Machine, Origin, Record, Room};
use crate::config::BrokerConfig;
use crate::metadata::Image;
use crate::protocol::Writer;
use crate::record::{
    HEADER_BYTES, MAX_PLAIN_RECORD_OVERHEAD_BYTES, PlainBatch, plain_header_bytes,
};
use crate::types::{Offset, ProducerId};

/// Buffers that have grown beyond this are freed after their turn.
const RETAINED_BYTES: usize = 16 << 10;

pub struct Turn<'a, M: Machine> {
    /// The time since the machine began to load. It never runs backwards.
    pub now: Duration,
    pub wall_clock_ms: i64,
    pub image: &'a Arc<Image>,
    pub config: &'a BrokerConfig,
    pub room: Room,
    pub random_uuid: &'a dyn Fn() -> Uuid,
    pub(super) output: &'a mut Output<M>,
}

/// The log as a turn finds it.
#[derive(Clone, Copy, Default)]
pub(super) struct Destination {
    pub next_offset: Offset,
    pub max_batch_bytes: usize,
    /// Why it takes no batches.
    pub refusal: Option<ResponseError>,
    pub transaction: Option<ProducerId>,
}

/// Kept from turn to turn, for its buffers.
pub(super) struct Output<M: Machine> {
    pub destination: Destination,
    /// Not yet replayed, with the places of their keys and values in `encoded`.
    written: Vec<(M::Record, Range<usize>, Range<usize>)>,
    encoded: Writer,
    header_bytes: usize,
    pub batches: Vec<PlainBatch>,
}

impl<M: Machine> Default for Output<M> {
    fn default() -> Self {
        let (destination, written, encoded, header_bytes, batches) = Default::default();
        Self { destination, written, encoded, header_bytes, batches }
    }
}

impl<M: Machine> Output<M> {
    fn written_bytes(&self) -> usize {
        self.encoded.buffer.len()
            + self.header_bytes
            + self.written.len() * MAX_PLAIN_RECORD_OVERHEAD_BYTES
    }

    fn is_too_large(&self) -> bool {
        HEADER_BYTES + self.written_bytes() > self.destination.max_batch_bytes
    }

    fn clear(&mut self) {
        if self.written_bytes() > RETAINED_BYTES {
            (self.written, self.encoded) = Default::default();
        }
        self.written.clear();
        self.header_bytes = 0;
        self.encoded.buffer.clear();
    }
}

impl<M: Machine> Turn<'_, M> {
    /// The record takes effect at the next [`Self::replay`], or when the turn ends.
    pub fn write(&mut self, record: M::Record) {
        let output = &mut *self.output;
        if !output.written.is_empty() && output.is_too_large() {
            return;
        }
        let mut encode = |part: fn(&M::Record, &mut Writer)| {
            let start = output.encoded.buffer.len();
            output.encoded.flexible = false;
            part(&record, &mut output.encoded);
            start..output.encoded.buffer.len()
        };
        let (key, value) = (encode(Record::write_key), encode(Record::write_value));
        output.header_bytes += record.header().map_or(0, plain_header_bytes);
        output.written.push((record, key, value));
    }

    /// Replays all that was written since the last call, and puts it into one batch.
    ///
    /// Or none of it, with MESSAGE_TOO_LARGE if it exceeds the topic's `max.message.bytes`, and
    /// with COORDINATOR_NOT_AVAILABLE or NOT_COORDINATOR if the log takes no batches. A machine
    /// that leaves this call to the end of the turn cannot react to that, and is dropped.
    pub fn replay(&mut self, machine: &mut M) -> Result<(), ResponseError> {
        let output = &mut *self.output;
        if output.written.is_empty() {
            return Ok(());
        }
        let too_large = output.is_too_large().then_some(ResponseError::MessageTooLarge);
        if let Some(error) = output.destination.refusal.or(too_large) {
            output.clear();
            return Err(error);
        }
        let bytes = output.written_bytes();
        let Output { destination, written, encoded, batches, .. } = output;
        if batches.last().is_none_or(|last| last.size() + bytes > destination.max_batch_bytes) {
            batches.push(PlainBatch::with_capacity(bytes));
        }
        let batch = batches.last_mut().expect("there is a batch with room");
        for (record, key, value) in written.drain(..) {
            let value = Some(&encoded.buffer[value]).filter(|value| !value.is_empty());
            batch.push(&encoded.buffer[key], value, record.header());
            let offset = destination.next_offset;
            destination.next_offset = offset + 1;
            machine.replay(record, Origin { offset, transaction: destination.transaction });
        }
        output.clear();
        Ok(())
    }
}

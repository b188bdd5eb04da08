//! An idempotent producer, as one broker sees it. Its frames are built once; sending one patches only headers.

use std::io::IoSlice;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};
use kafka_protocol::messages::ApiKey;
use uuid::Uuid;

use super::batches::{Stamp, Template};
use super::connection::Connection;
use super::{Shape, Tally, wire};

/// What the Java client of Kafka 4.4 sends.
const PRODUCE_VERSION: i16 = 13;
const ACKS_ALL: i16 = -1;
const TIMEOUT_MS: i32 = 30_000;
pub const MOST_IN_FLIGHT: usize = 5;

/// Where one partition's entry lies in a frame.
struct Slot {
    partition_at: usize,
    batch_at: usize,
    template: Rc<Template>,
}

struct Request {
    frame: Vec<u8>,
    slots: Vec<Slot>,
    batch_bytes: u64,
    due: Instant,
}

impl Request {
    fn build(topic_id: Uuid, templates: Vec<Rc<Template>>) -> Self {
        let mut frame = wire::start_frame(ApiKey::Produce, PRODUCE_VERSION);
        frame.put_u8(0); // A null transactional id.
        frame.put_i16(ACKS_ALL);
        frame.put_i32(TIMEOUT_MS);
        wire::put_length(&mut frame, 1);
        frame.put_slice(topic_id.as_bytes());
        wire::put_length(&mut frame, templates.len());
        let mut slots = Vec::new();
        let mut batch_bytes = 0;
        for template in templates {
            let partition_at = frame.len();
            frame.put_i32(0);
            wire::put_length(&mut frame, template.bytes().len());
            let batch_at = frame.len();
            frame.put_slice(template.bytes());
            wire::put_no_tags(&mut frame);
            batch_bytes += template.bytes().len() as u64;
            slots.push(Slot { partition_at, batch_at, template });
        }
        wire::put_no_tags(&mut frame);
        wire::put_no_tags(&mut frame);
        wire::finish_frame(&mut frame);
        Self { frame, slots, batch_bytes, due: Instant::now() }
    }
}

pub struct Producer {
    pub connection: Connection,
    pub id: i64,
    shape: Shape,
    /// A ring with a frame for each request that may be in flight.
    requests: Vec<Request>,
    /// Counts of requests: `acknowledged <= sent <= issued`.
    issued: usize,
    sent: usize,
    acknowledged: usize,
    /// How much of request number `sent` the socket has taken.
    sent_bytes: usize,
    /// Each producer walks the partitions in an order of its own.
    partition_order: std::iter::Cycle<std::vec::IntoIter<usize>>,
    next_sequences: Vec<i32>,
    /// At a fixed rate: for each partition, when each of its batches was due.
    due_times: Vec<Vec<Instant>>,
}

impl Producer {
    pub fn new(
        connection: Connection,
        id: i64,
        topic_id: Uuid,
        partitions: &[usize],
        shape: Shape,
        templates: &[Rc<Template>],
        random: &mut fastrand::Rng,
    ) -> Self {
        let mut pick = || templates[random.usize(..templates.len())].clone();
        let requests = (0..shape.requests_in_flight)
            .map(|_| (0..shape.batches_per_request).map(|_| pick()).collect())
            .map(|templates| Request::build(topic_id, templates))
            .collect();
        let mut partitions = partitions.to_vec();
        random.shuffle(&mut partitions);
        Self {
            connection,
            id,
            shape,
            requests,
            issued: 0,
            sent: 0,
            acknowledged: 0,
            sent_bytes: 0,
            partition_order: partitions.into_iter().cycle(),
            next_sequences: vec![0; shape.partitions],
            due_times: vec![Vec::new(); shape.partitions],
        }
    }

    pub fn has_room(&self) -> bool {
        self.issued - self.acknowledged < self.requests.len()
    }

    pub fn due_time(&self, partition: usize, base_sequence: i32) -> Option<Instant> {
        let batch = usize::try_from(base_sequence).ok()? / self.shape.records_per_batch;
        self.due_times[partition].get(batch).copied()
    }

    /// Readies the next request for `flush`, and returns the bytes of its batches.
    pub fn issue(&mut self, due: Instant, timestamp_ms: i64) -> u64 {
        let request = &mut self.requests[self.issued % self.shape.requests_in_flight];
        let frame = &mut request.frame;
        wire::patch(frame, wire::CORRELATION_ID_AT, (self.issued as i32).to_be_bytes());
        for (slot, partition) in request.slots.iter().zip(&mut self.partition_order) {
            let base_sequence = self.next_sequences[partition];
            self.next_sequences[partition] += self.shape.records_per_batch as i32;
            wire::patch(frame, slot.partition_at, (partition as i32).to_be_bytes());
            let stamp = Stamp { timestamp_ms, producer_id: self.id, base_sequence };
            slot.template.stamp(&mut frame[slot.batch_at..], stamp);
            if self.shape.requests_per_second.is_some() {
                self.due_times[partition].push(due);
            }
        }
        request.due = due;
        self.issued += 1;
        request.batch_bytes
    }

    /// Offers the socket everything unsent, in one call.
    pub fn flush(&mut self) -> Result<()> {
        if self.sent == self.issued {
            return Ok(());
        }
        let frame = |number: usize| &self.requests[number % self.requests.len()].frame;
        let mut pieces = [IoSlice::new(&[]); MOST_IN_FLIGHT];
        for (piece, number) in pieces.iter_mut().zip(self.sent..self.issued) {
            *piece = IoSlice::new(frame(number));
        }
        pieces[0].advance(self.sent_bytes);
        self.sent_bytes += self.connection.send(&pieces[..self.issued - self.sent])?;
        while self.sent < self.issued && self.sent_bytes >= frame(self.sent).len() {
            self.sent_bytes -= frame(self.sent).len();
            self.sent += 1;
        }
        Ok(())
    }

    /// Takes the acknowledgements that have arrived, and raises `end_offsets` by them.
    pub fn receive(&mut self, end_offsets: &mut [i64], tally: &mut Tally) -> Result<()> {
        while let Some(mut reply) = self.connection.next_reply()? {
            wire::check_header(&mut reply, self.acknowledged as i32)?;
            read_offsets(reply, &self.shape, end_offsets).context("Produce failed")?;
            let request = &self.requests[self.acknowledged % self.requests.len()];
            self.acknowledged += 1;
            tally.acknowledged_records += self.shape.records_per_request();
            if self.shape.consumers == 0 {
                tally.record_latency(request.due.elapsed());
            }
        }
        Ok(())
    }
}

fn read_offsets(mut body: &[u8], shape: &Shape, end_offsets: &mut [i64]) -> Result<()> {
    let reply = &mut body;
    ensure!(wire::get_length(reply)? == 1, "the reply does not name one topic");
    wire::take(reply, size_of::<Uuid>())?;
    ensure!(wire::get_length(reply)? == shape.batches_per_request, "a batch has no answer");
    for _ in 0..shape.batches_per_request {
        let end_offset = end_offsets.get_mut(reply.try_get_u32()? as usize);
        let end_offset = end_offset.context("the reply names an unknown partition")?;
        wire::check_error_code(reply)?;
        *end_offset = (reply.try_get_i64()? + shape.records_per_batch as i64).max(*end_offset);
        wire::take(reply, 16)?; // Log append time and log start offset.
        ensure!(wire::get_length(reply)? == 0, "the broker refused single records");
        wire::get_bytes(reply)?; // The error message.
        wire::skip_tags(reply)?;
    }
    Ok(())
}

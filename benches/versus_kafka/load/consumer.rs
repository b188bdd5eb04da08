//! A consumer of a whole topic, in a fetch session, that checks every offset and CRC.

use std::io::IoSlice;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::batches::{self, Fetched};
use super::connection::Connection;
use super::producer::Producer;
use super::{Tally, wire};

// The version and the defaults of the Java client of Kafka 4.4.
const FETCH_VERSION: i16 = 18;
const MAX_WAIT_MS: i32 = 500;
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

pub struct Consumer {
    pub connection: Connection,
    session: Session,
    frame: Vec<u8>,
    sent_bytes: usize,
    asked: Instant,
}

struct Session {
    topic_id: Uuid,
    id: i32,
    /// Serves as the correlation id too.
    epoch: i32,
    next_offsets: Vec<i64>,
    /// The partitions whose offset the broker has yet to hear.
    moved: Vec<usize>,
}

impl Consumer {
    /// The first fetch goes out with the first `flush`.
    pub fn new(connection: Connection, topic_id: Uuid, partitions: usize) -> Result<Self> {
        let moved = (0..partitions).collect();
        let mut session =
            Session { topic_id, id: 0, epoch: 0, next_offsets: vec![0; partitions], moved };
        let frame = session.next_request()?;
        Ok(Self { connection, session, frame, sent_bytes: 0, asked: Instant::now() })
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.sent_bytes == 0 {
            self.asked = Instant::now();
        }
        if self.sent_bytes < self.frame.len() {
            let unsent = IoSlice::new(&self.frame[self.sent_bytes..]);
            self.sent_bytes += self.connection.send(&[unsent])?;
        }
        Ok(())
    }

    /// Takes the reply, if it has arrived, and readies the next fetch. Latency counts from when
    /// a batch was due at one of `producers`; with no producers it is the fetch's own.
    pub fn receive(&mut self, producers: &[Producer], tally: &mut Tally) -> Result<()> {
        let Some(reply) = self.connection.next_reply()? else { return Ok(()) };
        let arrived = Instant::now();
        if producers.is_empty() {
            tally.record_latency(arrived - self.asked);
        }
        let deliver = |partition, batch: &Fetched| {
            tally.delivered_records += batch.records as u64;
            tally.delivered_bytes += batch.bytes as u64;
            if !producers.is_empty() {
                let due = (producers.iter().find(|producer| producer.id == batch.producer_id))
                    .and_then(|producer| producer.due_time(partition, batch.base_sequence))
                    .context("a batch arrived that was never sent")?;
                tally.record_latency(arrived - due);
            }
            Ok(())
        };
        self.session.read_reply(reply, deliver).context("Fetch failed")?;
        self.frame = self.session.next_request()?;
        self.sent_bytes = 0;
        Ok(())
    }
}

impl Session {
    fn next_request(&mut self) -> Result<Vec<u8>> {
        let mut request = FetchRequest::default()
            .with_max_wait_ms(MAX_WAIT_MS)
            .with_min_bytes(1)
            .with_max_bytes(MAX_BYTES)
            .with_session_id(self.id)
            .with_session_epoch(self.epoch);
        if !self.moved.is_empty() {
            let partitions = self.moved.drain(..).map(|partition| {
                FetchPartition::default()
                    .with_partition(partition as i32)
                    .with_fetch_offset(self.next_offsets[partition])
                    .with_partition_max_bytes(PARTITION_MAX_BYTES)
            });
            let topic = FetchTopic::default().with_topic_id(self.topic_id);
            request.topics.push(topic.with_partitions(partitions.collect()));
        }
        let mut frame = wire::start_frame(ApiKey::Fetch, FETCH_VERSION);
        wire::patch(&mut frame, wire::CORRELATION_ID_AT, self.epoch.to_be_bytes());
        request.encode(&mut frame, FETCH_VERSION)?;
        wire::finish_frame(&mut frame);
        Ok(frame)
    }

    fn read_reply(
        &mut self,
        mut reply: &[u8],
        mut deliver: impl FnMut(usize, &Fetched) -> Result<()>,
    ) -> Result<()> {
        let reply = &mut reply;
        wire::check_header(reply, self.epoch)?;
        reply.try_get_i32()?; // Throttle time.
        wire::check_error_code(reply)?;
        self.id = reply.try_get_i32()?;
        ensure!(self.id != 0, "the broker granted no fetch session");
        self.epoch += 1;
        for _ in 0..wire::get_length(reply)? {
            wire::take(reply, size_of::<Uuid>())?;
            for _ in 0..wire::get_length(reply)? {
                self.read_partition(reply, &mut deliver)?;
            }
            wire::skip_tags(reply)?;
        }
        Ok(())
    }

    fn read_partition(
        &mut self,
        reply: &mut &[u8],
        deliver: &mut impl FnMut(usize, &Fetched) -> Result<()>,
    ) -> Result<()> {
        let partition = reply.try_get_u32()? as usize;
        let next_offset = self.next_offsets.get_mut(partition);
        let next_offset = next_offset.context("the reply names an unknown partition")?;
        wire::check_error_code(reply)?;
        wire::take(reply, 24)?; // High watermark, last stable offset and log start offset.
        ensure!(wire::get_length(reply)? == 0, "the reply lists aborted transactions");
        reply.try_get_i32()?; // Preferred read replica.
        let mut records = wire::get_bytes(reply)?;
        let asked_offset = *next_offset;
        while let Some(batch) = batches::take_checked(&mut records)? {
            ensure!(
                batch.base_offset == *next_offset,
                "partition {partition} gave offset {} where {next_offset} was due",
                batch.base_offset
            );
            *next_offset += i64::from(batch.records);
            deliver(partition, &batch)?;
        }
        if *next_offset != asked_offset {
            self.moved.push(partition);
        }
        wire::skip_tags(reply)
    }
}

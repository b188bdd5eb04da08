//! Producers with several requests in flight.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use harness::requests::{LAST_VERSION_WITH_NAMES, init_producer_id, topic_name};
use harness::{Batch, Record};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::admin::PERMANENT_TOPIC;
use super::connection::{Break, Connection};
use super::history::SentBatch;
use super::plan::{between, one_in, pick};
use super::stage::{Epochs, Stage, Trouble};
use crate::runtime::{random_u64, wall_clock_ms};
use crate::types::{PartitionId, TopicId};

/// A broker remembers this many of a producer's batches.
const MAX_IN_FLIGHT: usize = 5;
const LARGEST_BATCH_BYTES: usize = 45_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Sends each batch again until it is acknowledged.
    Idempotent,
    /// Sends each batch once.
    Plain,
    /// As `Plain`, with `acks=0`.
    Unanswered,
}

struct Producer {
    stage: Rc<Stage>,
    style: Style,
    acks: i16,
    /// The producer id, or for the other styles a number for the connection.
    writer: Option<u64>,
    next_sequences: BTreeMap<PartitionId, i32>,
    /// Where a batch has been acknowledged. A broker lets a stranger begin at any sequence, so a
    /// second batch could overtake a first that it refused.
    introduced: BTreeSet<PartitionId>,
    /// The batches of each request that has not been acknowledged, oldest first.
    requests: VecDeque<Vec<usize>>,
}

pub async fn run(stage: Rc<Stage>, style: Style) {
    let (writer, next_sequences, introduced, requests) = Default::default();
    let mut producer = Producer {
        stage: stage.clone(),
        style,
        acks: -1,
        writer,
        next_sequences,
        introduced,
        requests,
    };
    Connection::keep_trying(&stage, async || producer.work().await).await;
}

impl Producer {
    /// In a cluster it talks to one leader at a time: that of its oldest batch, if it has one.
    async fn work(&mut self) -> Result<(), Break> {
        if self.style != Style::Idempotent {
            self.writer = Some(random_u64());
            while !self.requests.is_empty() {
                self.finish_oldest();
            }
        }
        let leader = self.requests.front().and_then(|serials| {
            let history = self.stage.history.borrow();
            Some(history.leader(history.sent()[serials[0]].partition)?.1)
        });
        // Another broker will say that the topic is gone, or who leads by now.
        let leader = leader.filter(|_| !one_in(8));
        let connection = &mut Connection::open(&self.stage, leader).await?;
        self.acks = match self.style {
            Style::Idempotent => -1,
            Style::Plain => pick(&[-1, 1]),
            Style::Unanswered => 0,
        };
        if self.writer.is_none() {
            let reply = connection.call(4, &init_producer_id()).await?;
            connection.check(reply.error_code, Trouble::Full, "InitProducerId")?;
            self.writer = Some(reply.producer_id.0 as u64);
        }
        // It does not hear of a new leader while the old one answers.
        let led = self.stage.led_by(connection.broker);
        let window = between(1..=MAX_IN_FLIGHT);
        // The version and correlation id of each request that has been sent.
        let mut in_flight = VecDeque::new();
        loop {
            while in_flight.len() < window
                && (in_flight.len() < self.requests.len() || self.add_request(led.as_ref()))
            {
                let (version, request) = self.encode(&self.requests[in_flight.len()]);
                in_flight.push_back((version, connection.send(version, &request).await?));
            }
            let is_idle = in_flight.is_empty()
                && led.as_ref().is_some_and(|led| {
                    led.is_empty() || self.stage.led_by(connection.broker).as_ref() != Some(led)
                });
            if is_idle
                || (!self.stage.settling.get() && one_in(if led.is_some() { 40 } else { 100 }))
            {
                return Err(Break::Reconnect);
            }
            match in_flight.pop_front() {
                Some((version, id)) if self.style != Style::Unanswered => {
                    let reply = connection.receive::<ProduceRequest>(version, id).await?;
                    self.take_reply(connection, reply)?;
                    self.finish_oldest();
                }
                unanswered => {
                    if unanswered.is_some() {
                        self.finish_oldest();
                    }
                    self.stage.pause(if led.is_some() { 150 } else { 5 }).await;
                }
            }
        }
    }

    fn finish_oldest(&mut self) {
        self.requests.pop_front();
        self.stage.unfinished.update(|count| count - 1);
    }

    /// False if there is nothing to send now.
    fn add_request(&mut self, led: Option<&Epochs>) -> bool {
        if self.stage.settling.get() || self.stage.batches_left.get() == 0 {
            return false;
        }
        let mut partitions = self.stage.history.borrow().live_partitions();
        partitions.retain(|partition| {
            let begun = self.next_sequences.contains_key(partition);
            (!begun || self.introduced.contains(partition))
                && led.is_none_or(|led| led.contains_key(partition))
        });
        if partitions.is_empty() {
            return false;
        }
        let chosen: BTreeSet<_> = (0..between(1..=3)).map(|_| pick(&partitions)).collect();
        let batches: Vec<_> =
            chosen.into_iter().map(|partition| self.new_batch(partition)).collect();
        self.stage.batches_left.update(|left| left.saturating_sub(batches.len()));
        self.stage.unfinished.update(|count| count + 1);
        self.requests.push_back(batches);
        true
    }

    fn new_batch(&mut self, partition: PartitionId) -> usize {
        let (plan, history) = (&self.stage.plan, &mut *self.stage.history.borrow_mut());
        let batch_bytes = match one_in(plan.large_batch_one_in) {
            true => between(3000..=pick(&[10_000, LARGEST_BATCH_BYTES])),
            false if plan.chatty => 0,
            false => between(0..=pick(&[100, 3000])),
        };
        let (serial, count) = (history.sent().len(), between(1..=4));
        let records = (0..count).map(|_| {
            // No two stretches of a log look alike, so misplaced bytes are noticed.
            let pattern = [random_u64(), random_u64()].map(u64::to_be_bytes).concat();
            let value = pattern[..13].repeat(batch_bytes / count / 13);
            // Timestamps rise on the whole, and not always.
            let timestamp = wall_clock_ms() + serial as i64 - between(0..=pick(&[0, 30])) as i64;
            Record::new(value).key(serial.to_string()).at(timestamp)
        });
        let (mut batch, writer) = (Batch::new(records), self.writer.expect("it was drawn"));
        if self.style == Style::Idempotent {
            let sequence = self.next_sequences.entry(partition).or_default();
            batch = batch.producer(writer as i64, 0, *sequence);
            *sequence += count as i32;
        }
        let timestamps = batch.records.iter().map(|record| record.timestamp).collect();
        history.note_sent(SentBatch { partition, writer, timestamps, bytes: batch.encode() })
    }

    fn encode(&self, serials: &[usize]) -> (i16, ProduceRequest) {
        let history = self.stage.history.borrow();
        let batches: Vec<_> = serials.iter().map(|&serial| &history.sent()[serial]).collect();
        let by_name =
            batches.iter().all(|batch| history.topic(batch.partition).name == PERMANENT_TOPIC);
        let topics =
            batches.chunk_by(|a, b| a.partition.topic == b.partition.topic).map(|batches| {
                let partitions = batches.iter().map(|batch| {
                    PartitionProduceData::default()
                        .with_index(batch.partition.index)
                        .with_records(Some(batch.bytes.clone()))
                });
                let topic = TopicProduceData::default().with_partition_data(partitions.collect());
                match by_name {
                    true => topic.with_name(topic_name(PERMANENT_TOPIC)),
                    false => topic.with_topic_id(batches[0].partition.topic.0),
                }
            });
        let timeout_ms = if self.stage.is_cluster() { pick(&[300, 30_000]) } else { i32::MAX };
        let request = ProduceRequest::default().with_acks(self.acks).with_timeout_ms(timeout_ms);
        let version = LAST_VERSION_WITH_NAMES + i16::from(!by_name);
        (version, request.with_topic_data(topics.collect()))
    }

    fn take_reply(&mut self, connection: &Connection, reply: ProduceResponse) -> Result<(), Break> {
        let history = &mut *self.stage.history.borrow_mut();
        let mut outcome = Ok(());
        for serial in self.requests[0].clone() {
            let partition = history.sent()[serial].partition;
            let topics = reply.responses.iter();
            let answer = topics
                .filter(|topic| {
                    !topic.name.is_empty() || TopicId(topic.topic_id) == partition.topic
                })
                .flat_map(|topic| &topic.partition_responses)
                .find(|answer| answer.index == partition.index)
                .expect("every partition is answered");
            if answer.error_code == 0 {
                // What only a leader has may be lost with it.
                if self.acks == -1 || !self.stage.is_cluster() {
                    history.note_place(serial, answer.base_offset)?;
                }
                self.introduced.insert(partition);
            } else if answer.error_code == ResponseError::OutOfOrderSequenceNumber.code()
                && history.leader(partition).is_some_and(|(_, it)| it != connection.broker)
            {
                // A leader that has been deposed lacks what its successor has acknowledged.
                outcome = Err(Break::Reconnect);
                continue;
            } else if !history.topic(partition).doomed {
                let what = format!("batch {serial} for {}", history.name(partition));
                match connection.check(answer.error_code, Trouble::Full, what) {
                    Err(Break::Reconnect) => outcome = Err(Break::Reconnect),
                    checked => checked?,
                }
                continue;
            }
            self.requests[0].retain(|&other| other != serial);
        }
        outcome
    }
}

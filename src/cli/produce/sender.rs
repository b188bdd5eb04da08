//! An idempotent producer for one topic, with `acks=all`.
//!
//! After any error that may pass it closes its connections, asks for the leaders and sends all that
//! is unacknowledged again. The sequences let the brokers drop what they already have.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::HumanBytes;
use kafka_protocol::ResponseError::{DuplicateSequenceNumber, MessageTooLarge, RecordListTooLarge};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{BrokerId, InitProducerIdRequest, ProduceRequest};

use super::partitioner::partition_of;
use super::queue::{Header, Producer, Queue};
use crate::cli::client::{
    Cluster, Connection, METADATA_MAX_AGE, Patience, REQUEST_TIMEOUT_MS, Refusal, Topic, check,
    check_partition, sole, topic_name,
};
use crate::runtime;
use crate::types::ProducerId;

/// Half of the default `max.message.bytes`. It shrinks if the topic takes less.
const BATCH_BYTES: usize = 512 << 10;
/// A request is closed once it is this large.
const REQUEST_BYTES: usize = 2 << 20;
/// The input is not read while this much is unacknowledged.
const QUEUED_BYTES: usize = 24 << 20;
const REQUESTS_IN_FLIGHT: usize = 5;

const ALL_REPLICAS: i16 = -1;

struct Link {
    connection: Connection,
    /// The partitions of each request that awaits its reply.
    in_flight: VecDeque<Vec<usize>>,
}

pub struct Sender<'a> {
    cluster: &'a Cluster,
    topic: Topic,
    refreshed_at: Instant,
    producer: Producer,
    queues: Vec<Queue>,
    links: BTreeMap<BrokerId, Link>,
    patience: Patience,
    batch_bytes: usize,
    fixed_partition: Option<usize>,
    /// Records without a key fill a batch of one partition before they turn to the next.
    sticky_partition: usize,
    sticky_bytes: usize,
    /// Where the last request stopped, so that each partition gets its turn.
    next_to_send: usize,
    queued_bytes: usize,
    added_records: u64,
    acknowledged_records: u64,
}

impl<'a> Sender<'a> {
    pub async fn new(cluster: &'a Cluster, name: &str, partition: Option<i32>) -> Result<Self> {
        let topic = cluster.expected_topic(name, true).await?;
        topic.partition(partition.unwrap_or(0))?;
        let request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(i32::MAX);
        let initializing = cluster.ask(&request, |response| {
            check(response.error_code, &None)?;
            Ok(Producer { id: ProducerId(response.producer_id.0), epoch: response.producer_epoch })
        });
        let producer = initializing.await.with_context(|| format!("cannot write to {name:?}"))?;
        let mut sender = Self {
            cluster,
            refreshed_at: runtime::now(),
            producer,
            queues: topic.partitions.iter().map(|_| Queue::new(producer)).collect(),
            links: BTreeMap::new(),
            patience: cluster.patience(),
            batch_bytes: BATCH_BYTES,
            fixed_partition: partition.map(|index| index as usize),
            sticky_partition: runtime::random_u64() as usize % topic.partitions.len(),
            sticky_bytes: 0,
            next_to_send: 0,
            queued_bytes: 0,
            added_records: 0,
            acknowledged_records: 0,
            topic,
        };
        sender.turn_to_next_partition();
        Ok(sender)
    }

    pub fn has_room(&self) -> bool {
        self.queued_bytes < QUEUED_BYTES
    }

    pub fn is_idle(&self) -> bool {
        self.queued_bytes == 0
    }

    pub fn acknowledged_records(&self) -> u64 {
        self.acknowledged_records
    }

    pub fn unacknowledged_records(&self) -> u64 {
        self.added_records - self.acknowledged_records
    }

    #[inline]
    pub fn add(&mut self, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) {
        let chosen = self.fixed_partition.or_else(|| Some(partition_of(key?, self.queues.len())));
        let queue = &mut self.queues[chosen.unwrap_or(self.sticky_partition)];
        let bytes = queue.add(key, value, headers, self.batch_bytes);
        self.queued_bytes += bytes;
        self.added_records += 1;
        if chosen.is_none() {
            self.sticky_bytes += bytes;
            if self.sticky_bytes >= self.batch_bytes {
                self.turn_to_next_partition();
            }
        }
    }

    /// The next that has a leader, if any has.
    fn turn_to_next_partition(&mut self) {
        let (count, current) = (self.queues.len(), self.sticky_partition);
        let mut others = (1..=count).map(|step| (current + step) % count);
        let led = others.find(|&index| self.topic.partitions[index].leader_id.0 >= 0);
        (self.sticky_partition, self.sticky_bytes) = (led.unwrap_or(current), 0);
    }

    /// Keys must go where other producers send them, however long the input lasts.
    pub async fn look_for_new_partitions(&mut self) -> Result<()> {
        match self.refreshed_at + METADATA_MAX_AGE < runtime::now() {
            true => self.start_over(Duration::ZERO).await,
            false => Ok(()),
        }
    }

    /// Sends what the pipeline has room for, and waits for a reply from each leader.
    pub async fn advance(&mut self) -> Result<()> {
        let Err(error) = self.exchange().await else { return Ok(()) };
        // A broker closes the connection rather than read a request that is too large.
        let largest_bytes = self.queues.iter().map(Queue::oldest_batch_bytes).max().unwrap_or(0);
        let is_suspect = largest_bytes > REQUEST_BYTES && !error.is::<Refusal>();
        let pause = self.patience.endure(error).map_err(|error| match is_suspect {
            true => anyhow!(
                "{error:#}. A record of {} may be more than the broker's socket.request.max.bytes \
                 or its memory allows",
                HumanBytes(largest_bytes as u64)
            ),
            false => error,
        })?;
        self.cluster.ask_another_broker();
        self.start_over(pause).await
    }

    async fn start_over(&mut self, pause: Duration) -> Result<()> {
        self.hang_up();
        runtime::sleep(pause).await;
        self.cluster.refresh(&mut self.topic).await?;
        self.refreshed_at = runtime::now();
        self.queues.resize_with(self.topic.partitions.len(), || Queue::new(self.producer));
        Ok(())
    }

    fn hang_up(&mut self) {
        self.links.clear();
        self.queues.iter_mut().for_each(Queue::rewind);
    }

    async fn exchange(&mut self) -> Result<()> {
        while self.send_round().await? {}
        let busy = self.links.iter().filter(|(_, link)| !link.in_flight.is_empty());
        for leader in busy.map(|(&leader, _)| leader).collect::<Vec<_>>() {
            let link = self.links.get_mut(&leader).expect("it was just found");
            let response = link.connection.receive::<ProduceRequest>().await?;
            let sent = link.in_flight.pop_front().expect("it was busy");
            let mut answers = sole(response.responses)?.partition_responses;
            answers.sort_by_key(|answer| answer.index);
            let answered = answers.iter().map(|answer| answer.index as usize);
            ensure!(answered.eq(sent), "the broker answered for other partitions");
            let (mut must_resend, mut failure) = (false, None);
            for answer in answers {
                match self.settle(&answer) {
                    Ok(is_stored) => must_resend |= !is_stored,
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            failure.map_or(Ok(()), Err)?;
            if must_resend {
                self.hang_up();
                return Ok(());
            }
        }
        self.patience.note_success();
        Ok(())
    }

    /// One more request to each leader that has room for it. False if none was sent.
    async fn send_round(&mut self) -> Result<bool> {
        let mut requests: BTreeMap<BrokerId, (Vec<PartitionProduceData>, usize)> = BTreeMap::new();
        let (count, first) = (self.queues.len(), self.next_to_send);
        let mut first_left_out = None;
        for index in (0..count).map(|step| (first + step) % count) {
            if !self.queues[index].can_send() {
                continue;
            }
            let leader = self.topic.leader(index as i32)?;
            if self.links.get(&leader).is_some_and(|it| it.in_flight.len() == REQUESTS_IN_FLIGHT) {
                continue;
            }
            let (partitions, bytes) = requests.entry(leader).or_default();
            if *bytes >= REQUEST_BYTES {
                first_left_out = first_left_out.or(Some(index));
                continue;
            }
            let batch = self.queues[index].send();
            *bytes += batch.len();
            let partition = PartitionProduceData::default().with_index(index as i32);
            partitions.push(partition.with_records(Some(batch)));
        }
        self.next_to_send = first_left_out.unwrap_or(first);
        let has_sent = !requests.is_empty();
        for (leader, (partitions, _)) in requests {
            self.send(leader, partitions).await?;
        }
        Ok(has_sent)
    }

    async fn send(
        &mut self,
        leader: BrokerId,
        mut batches: Vec<PartitionProduceData>,
    ) -> Result<()> {
        let link = match self.links.entry(leader) {
            Entry::Occupied(link) => link.into_mut(),
            Entry::Vacant(place) => {
                let connection = self.cluster.connect(leader).await?;
                place.insert(Link { connection, in_flight: VecDeque::new() })
            }
        };
        batches.sort_by_key(|batch| batch.index);
        link.in_flight.push_back(batches.iter().map(|batch| batch.index as usize).collect());
        let topic = TopicProduceData::default()
            .with_name(topic_name(&self.topic.name))
            .with_partition_data(batches);
        let request = ProduceRequest::default()
            .with_transactional_id(None)
            .with_acks(ALL_REPLICAS)
            .with_timeout_ms(REQUEST_TIMEOUT_MS)
            .with_topic_data(vec![topic]);
        link.connection.send(&request).await
    }

    /// Deals with the answer for a partition's oldest batch. False if that has been split.
    fn settle(&mut self, answer: &PartitionProduceResponse) -> Result<bool> {
        let queue = &mut self.queues[answer.index as usize];
        let refusal = check_partition(answer.error_code, &answer.error_message).err();
        // So an old broker says that it has the batch.
        let Some(refusal) = refusal.filter(|it| it.code != DuplicateSequenceNumber) else {
            let header = queue.acknowledge().header;
            self.queued_bytes -= header.size();
            self.acknowledged_records += header.record_count as u64;
            return Ok(true);
        };
        if [MessageTooLarge, RecordListTooLarge].contains(&refusal.code)
            && let Some((old_bytes, new_bytes)) = queue.halve_oldest()
        {
            self.batch_bytes = self.batch_bytes.min(old_bytes / 2);
            self.queued_bytes = self.queued_bytes - old_bytes + new_bytes;
            return Ok(false);
        }
        let (index, name) = (answer.index, &self.topic.name);
        Err(refusal).with_context(|| format!("cannot write to partition {index} of {name:?}"))
    }
}

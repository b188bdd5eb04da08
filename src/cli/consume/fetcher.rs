//! Following some partitions of a topic through changes of their leaders.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::{Context, Error, Result, anyhow, ensure};
use async_lock::{Semaphore, SemaphoreGuardArc};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kafka_protocol::ResponseError::{NotLeaderOrFollower, OffsetOutOfRange};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse};

use crate::cli::client::{
    Cluster, Isolation, METADATA_MAX_AGE, Patience, Position, Refusal, Topic, check,
    check_partition, is_transient, refused_with, topic_name,
};
use crate::cli::output::remark;
use crate::record::{BatchHeader, MAGIC, MAGIC_POSITION};
use crate::runtime;

const PARTITION_BYTES: i32 = 4 << 20;
const FETCH_BYTES: i32 = 8 << 20;
const MAX_WAIT_MS: i32 = 500;
/// How many replies may wait for the printer.
const REPLIES_AHEAD: usize = 3;

/// What one fetch has brought.
pub struct Delivery {
    pub runs: Vec<Run>,
    _turn: SemaphoreGuardArc,
}

/// Batches of one partition. They may reach beyond the offsets that are wanted of them.
pub struct Run {
    pub partition: i32,
    pub offsets: Range<i64>,
    pub records: Bytes,
    pub aborted: Vec<AbortedTransaction>,
}

/// Each whole batch with its header. A fetch may end inside one.
pub fn batches(mut records: &[u8]) -> impl Iterator<Item = (BatchHeader, &[u8])> {
    std::iter::from_fn(move || {
        let header = BatchHeader::parse(records)?;
        Some((header, records.split_off(..header.size())?))
    })
}

pub struct Cursor {
    partition: i32,
    unread: Range<i64>,
    state: State,
    patience: Patience,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    InFlight,
    AwaitsMetadata,
}

impl Cursor {
    pub fn new(cluster: &Cluster, partition: i32, unread: Range<i64>) -> Self {
        Self { partition, unread, state: State::Ready, patience: cluster.patience() }
    }

    /// Brings the next look at the metadata forward, unless it is time to give up.
    fn set_back(&mut self, error: Error, refresh_at: &mut Instant) -> Result<()> {
        let pause = self.patience.endure(error);
        let pause = pause.with_context(|| format!("cannot read partition {}", self.partition))?;
        *refresh_at = (runtime::now() + pause).min(*refresh_at);
        self.state = State::AwaitsMetadata;
        Ok(())
    }
}

pub struct Fetcher<'a> {
    pub cluster: &'a Cluster,
    pub topic: Topic,
    pub isolation: Isolation,
    pub takes_new_partitions: bool,
    pub deliveries: Sender<Delivery>,
}

impl Fetcher<'_> {
    /// Returns once the cursors have nothing left to read.
    pub async fn run(mut self, mut cursors: Vec<Cursor>) -> Result<()> {
        let (cluster, turns) = (self.cluster, Arc::new(Semaphore::new(REPLIES_AHEAD)));
        let (mut fetches, mut busy_leaders) = (FuturesUnordered::new(), BTreeSet::new());
        let mut refresh_at = runtime::now() + METADATA_MAX_AGE;
        let mut round = 0;
        while cursors.iter().any(|cursor| !cursor.unread.is_empty()) {
            if refresh_at <= runtime::now() {
                self.refresh(&mut cursors).await?;
                refresh_at = runtime::now() + METADATA_MAX_AGE;
            }
            let mut by_leader: BTreeMap<BrokerId, Vec<usize>> = BTreeMap::new();
            let ready = cursors.iter_mut().enumerate();
            for (place, cursor) in
                ready.filter(|(_, it)| it.state == State::Ready && !it.unread.is_empty())
            {
                match self.topic.leader(cursor.partition) {
                    Ok(leader) if busy_leaders.contains(&leader) => {}
                    Ok(leader) => {
                        cursor.state = State::InFlight;
                        by_leader.entry(leader).or_default().push(place);
                    }
                    Err(error) => cursor.set_back(error, &mut refresh_at)?,
                }
            }
            for (leader, mut places) in by_leader {
                // The first partitions of a request could take all its bytes for ever.
                round += 1;
                let first = round % places.len();
                places.rotate_left(first);
                let request = self.request(places.iter().map(|&place| &cursors[place]));
                busy_leaders.insert(leader);
                fetches
                    .push(async move { (leader, places, fetch(cluster, leader, request).await) });
            }
            if fetches.is_empty() {
                runtime::sleep_until(refresh_at).await;
                continue;
            }
            let next = runtime::timeout_at(refresh_at, fetches.next()).await;
            let Some((leader, places, outcome)) = next.flatten() else { continue };
            busy_leaders.remove(&leader);
            let mut runs = Vec::new();
            let mut answers = match outcome {
                Err(error) if !is_transient(&error) => return Err(error),
                outcome => outcome,
            };
            for place in places {
                let cursor = &mut cursors[place];
                cursor.state = State::Ready;
                let taken = match &mut answers {
                    Ok(answers) => self.take(cursor, answers.remove(&cursor.partition)).await,
                    Err(error) => {
                        let gone = Error::new(Refusal::from(NotLeaderOrFollower));
                        Err(gone.context(anyhow!("{error:#}")))
                    }
                };
                match taken {
                    Ok(run) => runs.extend(run),
                    Err(error) => cursor.set_back(error, &mut refresh_at)?,
                }
            }
            let delivery = Delivery { runs, _turn: turns.acquire_arc().await };
            if self.deliveries.send(delivery).is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn refresh(&mut self, cursors: &mut Vec<Cursor>) -> Result<()> {
        self.cluster.ask_another_broker();
        self.cluster.refresh(&mut self.topic).await?;
        let waiting = cursors.iter_mut().filter(|cursor| cursor.state == State::AwaitsMetadata);
        waiting.for_each(|cursor| cursor.state = State::Ready);
        if self.takes_new_partitions {
            let new = cursors.len() as i32..self.topic.partitions.len() as i32;
            cursors.extend(new.map(|index| Cursor::new(self.cluster, index, 0..i64::MAX)));
        }
        Ok(())
    }

    fn request<'c>(&self, cursors: impl Iterator<Item = &'c Cursor>) -> FetchRequest {
        let partitions = cursors.map(|cursor| {
            FetchPartition::default()
                .with_partition(cursor.partition)
                .with_current_leader_epoch(
                    self.topic.partitions[cursor.partition as usize].leader_epoch,
                )
                .with_fetch_offset(cursor.unread.start)
                .with_partition_max_bytes(PARTITION_BYTES)
        });
        let topic = FetchTopic::default()
            .with_topic(topic_name(&self.topic.name))
            .with_partitions(partitions.collect());
        FetchRequest::default()
            .with_max_wait_ms(MAX_WAIT_MS)
            .with_min_bytes(1)
            .with_max_bytes(FETCH_BYTES)
            .with_isolation_level(self.isolation as i8)
            .with_topics(vec![topic])
    }

    /// Moves the cursor past the batches of an answer. A throttled fetch has none.
    async fn take(
        &self,
        cursor: &mut Cursor,
        answer: Option<PartitionData>,
    ) -> Result<Option<Run>> {
        let Some(answer) = answer else { return Ok(None) };
        match check_partition(answer.error_code, &None).map_err(Error::new) {
            Err(error) if refused_with(&error, OffsetOutOfRange) => {
                return self.skip_deleted_records(cursor).await.map(|()| None);
            }
            checked => checked?,
        }
        cursor.patience.note_success();
        let records = answer.records.unwrap_or_default();
        let Some((last, _)) = batches(&records).last() else {
            // A batch is cut short only where it would exceed the limits.
            ensure!(
                records.get(MAGIC_POSITION).is_none_or(|&magic| magic as i8 == MAGIC),
                "offset {} is in a format from before Kafka 0.11",
                cursor.unread.start
            );
            return Ok(None);
        };
        let end =
            last.last_offset().0.saturating_add(1).clamp(cursor.unread.start, cursor.unread.end);
        let offsets = std::mem::replace(&mut cursor.unread.start, end)..end;
        let aborted = answer.aborted_transactions.unwrap_or_default();
        Ok(Some(Run { partition: cursor.partition, offsets, records, aborted }))
    }

    async fn skip_deleted_records(&self, cursor: &mut Cursor) -> Result<()> {
        let (index, wanted) = (cursor.partition, cursor.unread.start);
        let partition = [(self.topic.name.clone(), index)].into();
        for span in
            self.cluster.locate(&partition, Position::Beginning, self.isolation).await?.values()
        {
            ensure!(
                wanted < span.start,
                "it now ends at offset {}, and had reached {wanted}: it has lost records",
                span.end
            );
            remark(format!(
                "hotspool: offsets {wanted} to {} of partition {index} were deleted before they \
                 could be read",
                span.start - 1
            ));
            cursor.unread.start = span.start;
        }
        Ok(())
    }
}

async fn fetch(
    cluster: &Cluster,
    leader: BrokerId,
    request: FetchRequest,
) -> Result<BTreeMap<i32, PartitionData>> {
    let FetchResponse { error_code, responses, .. } = cluster.call_broker(leader, &request).await?;
    check(error_code, &None)?;
    let partitions = responses.into_iter().flat_map(|topic| topic.partitions);
    Ok(partitions.map(|partition| (partition.partition_index, partition)).collect())
}

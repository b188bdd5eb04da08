//! A partition that loses records by design: to retention, DeleteRecords or compaction.
//!
//! A producer, a consumer of any replica and an operator who deletes records use it through the
//! cluster's faults. Keys pass out of use, so one that comes back from the dead stays to be found.

mod ledger;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use harness::requests::{self, creatable, create_topics, topic_name};
use harness::{Batch, Codec, Record};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;

use self::ledger::{Ledger, Policy, RETENTION_MS, SEGMENT_BYTES, Sent, Table, apply};
use super::connection::{Break, Connection};
use super::consumer::fails_checksum;
use super::coverage::{Coverage, State};
use super::history::{Invariant, Violation, require};
use super::plan::{between, one_in, pick, up_to_ms};
use super::stage::{PATIENCE, Stage, Trouble, eventually};
use crate::runtime::{self, sleep, spawn, wall_clock_ms};
use crate::types::NodeId;

const TOPIC: &str = "dwindling";
/// Far from those that the cluster hands out.
const PRODUCER_ID: i64 = 1 << 40;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const DEBUGGING_REPLICA: i32 = -2;

pub struct Dwindling {
    stage: Rc<Stage>,
    coverage: Coverage,
    ledger: RefCell<Ledger>,
    is_finishing: Cell<bool>,
    has_finished: Cell<bool>,
}

impl Dwindling {
    pub fn start(stage: &Rc<Stage>, coverage: &Coverage) -> Rc<Self> {
        use Policy::*;
        let by_size = BySize(pick(&[1, SEGMENT_BYTES]));
        let policy = pick(&[OnRequest, ByAge, by_size, Compact, Compact, CompactAndOnRequest]);
        tracing::info!("{TOPIC} goes by {policy:?}");
        let this = Rc::new(Self {
            stage: stage.clone(),
            coverage: coverage.clone(),
            ledger: RefCell::new(Ledger::new(policy)),
            is_finishing: Cell::new(false),
            has_finished: Cell::new(false),
        });
        let clients = this.clone();
        spawn(async move {
            clients.create(policy).await;
            futures::future::join3(clients.produce(), clients.consume(), clients.delete()).await;
            clients.has_finished.set(true);
        });
        this
    }

    async fn create(&self, policy: Policy) {
        let cleanup = match policy {
            Policy::Compact => "compact",
            Policy::CompactAndOnRequest => "compact,delete",
            _ => "delete",
        };
        let retention_bytes = if let Policy::BySize(limit) = policy { limit as i64 } else { -1 };
        let numbers =
            [SEGMENT_BYTES as i64, RETENTION_MS, retention_bytes].map(|it| it.to_string());
        let settings = [
            ("cleanup.policy", cleanup),
            ("internal.segment.bytes", &numbers[0]),
            ("retention.ms", &numbers[1]),
            ("retention.bytes", &numbers[2]),
            ("segment.ms", pick(&["300", "1000"])),
            ("index.interval.bytes", pick(&["0", "500"])),
            ("delete.retention.ms", pick(&["0", "200"])),
            ("min.cleanable.dirty.ratio", "0.01"),
        ];
        let replicas = self.stage.plan.shape().draw_replica_count() as i16;
        let request =
            create_topics([creatable(TOPIC, 1, &settings).with_replication_factor(replicas)]);
        Connection::keep_using(&self.stage, async |connection| {
            let error_code = connection.call(7, &request).await?.topics[0].error_code;
            match ResponseError::try_from_code(error_code) {
                Some(ResponseError::TopicAlreadyExists) => Ok(()),
                Some(ResponseError::InvalidReplicationFactor) => Err(Break::Reconnect),
                _ => connection.check(error_code, Trouble::Full, "creating a topic"),
            }
        })
        .await;
    }

    async fn describe(&self) -> Result<MetadataResponsePartition, Break> {
        let reply = Connection::open(&self.stage, None).await?.metadata(&self.stage).await?;
        let topic = reply.topics.into_iter().find(|topic| topic.name == Some(topic_name(TOPIC)));
        topic.and_then(|mut topic| topic.partitions.pop()).ok_or(Break::Reconnect)
    }

    async fn reach_leader(&self) -> Result<Connection, Break> {
        match self.describe().await?.leader_id.0 {
            ..0 => Err(Break::Reconnect),
            leader => Ok(Connection::open(&self.stage, Some(NodeId(leader))).await?),
        }
    }

    fn next_batch(&self, sequence: i32, expired_until: i32) -> Sent {
        let is_expired =
            self.ledger.borrow().policy == Policy::ByAge && (sequence < expired_until || one_in(2));
        let timestamp = wall_clock_ms() - if is_expired { 2 * RETENTION_MS } else { 0 };
        let records = (0..between(1..=3)).map(|_| {
            let key = (sequence as usize / 3 + between(0..=5)).to_string();
            let value = format!("{sequence} {}", "x".repeat(pick(&[0, 0, 0, 200, 200, 3000])));
            let record = Record::new(value).key(key).at(timestamp);
            Record { value: record.value.clone().filter(|_| !one_in(3)), ..record }
        });
        let batch = Batch::new(records).codec(pick(&[Codec::None, Codec::None, Codec::Lz4]));
        let batch = batch.producer(PRODUCER_ID, 0, sequence);
        Sent { size_bytes: batch.encode().len(), batch, is_expired }
    }

    async fn produce(&self) {
        let (mut sequence, mut unanswered, expired_until) = (0, None, pick(&[50, i32::MAX]));
        Connection::keep_trying(&self.stage, async || {
            let mut connection = self.reach_leader().await?;
            while unanswered.is_some() || !self.is_finishing.get() {
                let batch = unanswered.get_or_insert_with(|| {
                    let sent = self.next_batch(sequence, expired_until);
                    sequence += sent.batch.record_count;
                    let encoded = sent.batch.encode();
                    self.ledger.borrow_mut().note_sent(sent);
                    encoded
                });
                let request = requests::produce(TOPIC, [(0, batch.clone())]);
                let reply = connection.call(12, &request).await?;
                let answer = &reply.responses[0].partition_responses[0];
                // From a deposed leader. If a batch has been lost, the producer never finishes.
                if answer.error_code == ResponseError::OutOfOrderSequenceNumber.code() {
                    return Err(Break::Reconnect);
                }
                connection.check(answer.error_code, Trouble::Full, "producing")?;
                self.ledger.borrow_mut().note_acknowledged(answer.base_offset)?;
                unanswered = None;
                sleep(up_to_ms(pick(&[30, 400]))).await;
            }
            Ok(())
        })
        .await;
    }

    async fn delete(&self) {
        if self.ledger.borrow().policy == Policy::Compact {
            return;
        }
        Connection::keep_trying(&self.stage, async || {
            while !self.is_finishing.get() {
                sleep(up_to_ms(2500)).await;
                let mut connection = self.reach_leader().await?;
                let offset = {
                    let ledger = &mut *self.ledger.borrow_mut();
                    let (least, end) =
                        (ledger.asked_start as usize, ledger.acknowledged_end as usize);
                    ledger.asked_start = pick(&[least, between(least..=end), end]) as i64;
                    ledger.asked_start
                };
                let request = requests::delete_records(TOPIC, [(0, offset)]).with_timeout_ms(1000);
                let answer = connection.call(2, &request).await?.topics[0].partitions[0].clone();
                // A leader that has been deposed need not know of the latest records.
                if answer.error_code == ResponseError::OffsetOutOfRange.code() {
                    continue;
                }
                connection.check(answer.error_code, Trouble::Full, "deleting records")?;
                let (_, epoch) = look_up(&mut connection, LATEST, -1).await?;
                tracing::info!("{TOPIC} has been deleted up to {offset} by epoch {epoch}");
                let confirmed = &mut self.ledger.borrow_mut().confirmed_start;
                *confirmed = (offset, epoch.max(confirmed.1));
            }
            Ok(())
        })
        .await;
    }

    async fn consume(&self) {
        Connection::keep_trying(&self.stage, async || {
            while !self.is_finishing.get() {
                sleep(up_to_ms(1500)).await;
                self.check_leaders_start().await?;
                let replica = pick(&self.describe().await?.replica_nodes);
                self.read(NodeId(replica.0)).await?;
            }
            Ok(())
        })
        .await;
    }

    async fn check_leaders_start(&self) -> Result<(), Break> {
        let (confirmed, since_epoch) = self.ledger.borrow().confirmed_start;
        let mut connection = self.reach_leader().await?;
        let (_, epoch) = look_up(&mut connection, LATEST, -1).await?;
        let (start, _) = look_up(&mut connection, EARLIEST, -1).await?;
        if epoch >= since_epoch && start < confirmed {
            let what = format!("the leader of epoch {epoch} starts at {start}, not {confirmed}");
            return Err(Invariant::DeletedStaysDeleted.broken(what).into());
        }
        Ok(())
    }

    /// All that one replica shows a consumer: its start, its end and the table in between.
    async fn read(&self, replica: NodeId) -> Result<(i64, i64, Table), Break> {
        let mut connection = Connection::open(&self.stage, Some(replica)).await?;
        let (start, _) = look_up(&mut connection, EARLIEST, DEBUGGING_REPLICA).await?;
        self.ledger.borrow().check_start(start)?;
        self.coverage.note(State::SegmentExpired, start > self.ledger.borrow().asked_start);
        let (mut offset, mut table) = (start, Table::new());
        loop {
            let mut reply = connection.call(12, &requests::fetch(TOPIC, [(0, offset)])).await?;
            let fetched = reply.responses.remove(0).partitions.remove(0);
            if fetched.error_code == ResponseError::OffsetOutOfRange.code() {
                return Err(Break::Reconnect);
            }
            connection.check(fetched.error_code, Trouble::Full, "consuming")?;
            let records = fetched.records.unwrap_or_default();
            if self.stage.history.borrow().has_decayed && fails_checksum(&records) {
                return Err(Break::Reconnect);
            }
            let batches = Batch::parse_all(&records)
                .map_err(|error| Invariant::NothingInvented.broken(format!("{TOPIC}: {error}")))?;
            if batches.is_empty() {
                return Ok((start, offset, table));
            }
            for batch in batches {
                let lacks_tombstone = self.ledger.borrow().check_read(offset, &batch)?;
                self.coverage.note(State::TombstoneRemoved, lacks_tombstone);
                self.coverage.note(State::StartInsideBatch, batch.base_offset < start);
                for record in &batch.records {
                    let at = batch.base_offset + i64::from(record.offset_delta);
                    if at >= offset {
                        apply(&mut table, at, record);
                    }
                }
                offset = batch.next_offset();
            }
        }
    }

    /// After the faults, every replica comes to show the same table, and has deleted what is due.
    pub async fn finish(&self) -> Result<(), Violation> {
        self.is_finishing.set(true);
        eventually("the use of a dwindling topic", || self.has_finished.get()).await?;
        let began = runtime::now();
        loop {
            let fault = match self.check_replicas().await {
                Ok(None) => return Ok(()),
                Ok(Some(fault)) => fault,
                Err(Break::Reconnect) => Invariant::Converges.broken("a replica cannot be read"),
                Err(Break::Violation(violation)) => return Err(violation),
            };
            let waited = runtime::now() - began;
            if waited > PATIENCE {
                return Err(fault);
            }
            sleep(up_to_ms(200) + waited / 4).await;
        }
    }

    /// Returns what is not yet as it should be. A pass during a reading can hide a tombstone.
    async fn check_replicas(&self) -> Result<Option<Violation>, Break> {
        for replica in self.describe().await?.replica_nodes {
            let (start, end, table) = self.read(NodeId(replica.0)).await?;
            if let Err(fault) = self.check_last_reading(replica.0, start..end, &table) {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    fn check_last_reading(
        &self,
        replica: i32,
        offsets: std::ops::Range<i64>,
        table: &Table,
    ) -> Result<(), Violation> {
        let ledger = self.ledger.borrow();
        let is_whole = offsets.end == ledger.acknowledged_end;
        let what = format!("broker {replica} has {offsets:?} of {TOPIC}");
        require!(Converges, is_whole && ledger.has_deleted_enough(offsets.start), "{what}");
        let expected = ledger.table_from(offsets.start);
        let revived: Vec<_> = table.keys().filter(|&key| !expected.contains_key(key)).collect();
        require!(DeletedStaysDeleted, revived.is_empty(), "{what}, with the keys {revived:?}");
        require!(NothingLost, *table == expected, "{what}, without the latest values");
        Ok(())
    }
}

/// The offset, and the leader epoch that goes with it.
async fn look_up(
    connection: &mut Connection,
    timestamp: i64,
    replica_id: i32,
) -> Result<(i64, i32), Break> {
    let request =
        requests::list_offsets(TOPIC, [(0, timestamp)]).with_replica_id(replica_id.into());
    let found = connection.call(7, &request).await?.topics[0].partitions[0].clone();
    connection.check(found.error_code, Trouble::Full, "a look-up")?;
    Ok((found.offset, found.leader_epoch))
}

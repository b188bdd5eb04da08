//! A client of one partition, which tells the model all that it does.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytes::Bytes;
use harness::requests::{self, topic_name};
use harness::{Batch, Codec, Record};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::WriteTxnMarkersRequest;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};

use super::super::site::{DIRECTORIES, Site, below, eventually};
use super::model::{Model, Policy, Reading, Standing, Written};
use crate::runtime::wall_clock_ms;

/// It writes outside transactions. Every other producer writes inside them.
pub const PLAIN_PRODUCER: i64 = 1;

pub struct Table<'a> {
    site: &'a Site,
    name: &'static str,
    pub model: Model,
    next_sequences: BTreeMap<i64, i32>,
    /// After the last batch that was acknowledged.
    pub end_offset: i64,
}

/// Restarts the brokers, so that they look at their logs often and need no coordinator.
pub fn hasten(site: &Site) {
    site.set("log.cleaner.backoff.ms", 100);
    site.set("log.retention.check.interval.ms", 300);
    site.set("transaction.partition.verification.enable", false);
    (0..site.machines.len()).for_each(|node| site.restart(node));
}

pub fn put(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Record {
    Record::new(value).key(key).at(wall_clock_ms())
}

pub fn tombstone(key: impl Into<Bytes>) -> Record {
    Record { value: None, ..put(key, "") }
}

impl<'a> Table<'a> {
    pub async fn create(
        site: &'a Site,
        name: &'static str,
        policy: Policy,
        more: &[(&str, &str)],
    ) -> Self {
        let deletes = policy.retention_ms.is_some() || policy.retention_bytes.is_some();
        let policies = [("compact", policy.compacts), ("delete", deletes)];
        let policies = Vec::from_iter(policies.iter().filter(|it| it.1).map(|it| it.0));
        let settings = [
            ("cleanup.policy", policies.join(",")),
            ("delete.retention.ms", policy.delete_retention_ms.to_string()),
            ("min.compaction.lag.ms", policy.min_lag_ms.to_string()),
            ("retention.ms", policy.retention_ms.unwrap_or(-1).to_string()),
            ("retention.bytes", policy.retention_bytes.map_or(-1, |it| it as i64).to_string()),
        ];
        let settings = settings.iter().map(|(name, value)| (*name, value.as_str()));
        site.create_with(name, 1, &Vec::from_iter(settings.chain(more.iter().copied()))).await;
        let model = Model { policy, ..Model::default() };
        Self { site, name, model, next_sequences: BTreeMap::new(), end_offset: 0 }
    }

    fn any_node(&self) -> usize {
        below(self.site.machines.len())
    }

    /// Returns the batch's base offset.
    pub async fn write(&mut self, records: impl IntoIterator<Item = Record>) -> i64 {
        self.write_as(PLAIN_PRODUCER, Codec::None, records).await
    }

    pub async fn write_as(
        &mut self,
        producer: i64,
        codec: Codec,
        records: impl IntoIterator<Item = Record>,
    ) -> i64 {
        let sequence = self.next_sequences.entry(producer).or_default();
        let mut batch = Batch::new(records).codec(codec).producer(producer, 0, *sequence);
        *sequence += batch.record_count;
        let (flags, standing) = match producer {
            PLAIN_PRODUCER => (0, Standing::Committed),
            _ => (Batch::TRANSACTIONAL, Standing::Open),
        };
        batch.flags = flags;
        let (encoded, sent_ms) = (batch.encode(), wall_clock_ms());
        let request = requests::produce(self.name, [(0, encoded.clone())])
            .with_transactional_id((flags != 0).then(|| requests::text("payments").into()));
        let acknowledgement = eventually("an acknowledgement", async || {
            let response = self.site.call(self.any_node(), 9, &request).await?;
            let answer = &response.responses[0].partition_responses[0];
            if answer.error_code == ResponseError::OutOfOrderSequenceNumber.code() {
                return Some(Err(answer.log_start_offset));
            }
            (answer.error_code == 0).then_some(Ok(answer.base_offset))
        });
        let offset = match acknowledgement.await {
            Ok(offset) => offset,
            // As in Kafka, a replica that began after all the producer's batches, and then saw its marker,
            // expects sequence 0.
            Err(start_offset) => {
                let mut kept = self.model.written.range(start_offset..);
                assert!(
                    flags != 0
                        && batch.base_sequence > 0
                        && kept.all(|(_, it)| it.batch.producer_id != producer),
                    "a sequence was lost"
                );
                self.next_sequences.remove(&producer);
                return Box::pin(self.write_as(producer, codec, batch.records)).await;
            }
        };
        assert!(offset >= self.end_offset, "offset {offset} is given out again");
        batch.base_offset = offset;
        self.end_offset = batch.next_offset();
        // A delete horizon lengthens each record's timestamp.
        let stored_bytes = match self.model.policy.compacts {
            true => encoded.len().max(100 + batch.plain_body().len()) + 10 * batch.records.len(),
            false => encoded.len(),
        };
        self.model.written.insert(offset, Written { batch, standing, sent_ms, stored_bytes });
        offset
    }

    pub async fn end_transaction(&mut self, producer: i64, outcome: Standing) {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic_name(self.name))
            .with_partition_indexes(vec![0]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(producer.into())
            .with_transaction_result(outcome == Standing::Committed)
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        eventually("a marker", async || {
            self.model.note_marker();
            let response = self.site.call(self.any_node(), 1, &request).await?;
            (response.markers[0].topics[0].partitions[0].error_code == 0).then_some(())
        })
        .await;
        self.model.end_transaction(producer, outcome);
        self.end_offset += 1;
    }

    pub async fn delete_before(&mut self, offset: i64) {
        self.model.deleted_before = offset.max(self.model.deleted_before);
        let request = requests::delete_records(self.name, [(0, offset)]).with_timeout_ms(500);
        let deletion = eventually("a deletion", async || {
            let response = self.site.call(self.any_node(), 2, &request).await?;
            let answer = &response.topics[0].partitions[0];
            (answer.error_code == 0).then_some(answer.low_watermark)
        });
        assert!(deletion.await >= offset);
    }

    /// What the node holds, once it has all that was acknowledged. It is checked against the model.
    pub async fn read(&self, node: usize) -> Reading {
        let reading = eventually("a whole reading", async || self.try_read(node).await).await;
        self.model.check(&reading);
        reading
    }

    /// Waits for the log to come to something, and checks each state on the way.
    pub async fn read_until(
        &self,
        node: usize,
        what: &str,
        is_reached: impl Fn(&Reading) -> bool,
    ) -> Reading {
        eventually(what, async || Some(self.read(node).await).filter(&is_reached)).await
    }

    /// `None` if the node is down or behind, or if the log's bounds move meanwhile.
    async fn try_read(&self, node: usize) -> Option<Reading> {
        let fetch = async |offset, is_committed: bool| {
            let request =
                requests::fetch(self.name, [(0, offset)]).with_isolation_level(is_committed.into());
            let mut response = self.site.call(node, 12, &request).await?;
            response.responses.pop()?.partitions.pop().filter(|it| it.error_code == 0)
        };
        let began_ms = wall_clock_ms();
        let bounds =
            |it: &PartitionData| (it.log_start_offset, it.last_stable_offset, it.high_watermark);
        let leaders_end_offset = self.leaders_end_offset().await?;
        assert!(leaders_end_offset >= self.end_offset, "the log's end has moved back");
        let first = bounds(&fetch(leaders_end_offset, true).await?);
        let (start_offset, stable_offset, end_offset) = first;
        (end_offset >= leaders_end_offset).then_some(())?;
        let mut reading = Reading { start_offset, stable_offset, end_offset, ..Reading::default() };
        let mut offset = start_offset;
        while offset < end_offset {
            let fetched = fetch(offset, offset < stable_offset).await?;
            (bounds(&fetched) == first).then_some(())?;
            let batches = Batch::parse_all(&fetched.records?).unwrap();
            let aborted = fetched.aborted_transactions.iter().flatten();
            let aborted = aborted.map(|it| (it.producer_id.0, it.first_offset));
            reading.deliver(offset, &batches, aborted.collect());
            offset = batches.last().expect("a consumer gets to the end").next_offset();
            reading.batches.extend(batches);
        }
        reading.finished_ms = wall_clock_ms();
        // A slower reader may see a value and miss its tombstone.
        let policy = self.model.policy;
        let is_in_time =
            !policy.compacts || reading.finished_ms - began_ms < policy.delete_retention_ms;
        is_in_time.then_some(reading)
    }

    async fn leaders_end_offset(&self) -> Option<i64> {
        let request = requests::list_offsets(self.name, [(0, -1)]);
        for node in 0..self.site.machines.len() {
            if let Some(response) = self.site.call(node, 7, &request).await
                && response.topics[0].partitions[0].error_code == 0
            {
                return Some(response.topics[0].partitions[0].offset);
            }
        }
        None
    }

    /// The partition's files, oldest first.
    pub fn files(&self, node: usize, extension: &str) -> Vec<PathBuf> {
        let folders = DIRECTORIES.iter().map(|directory| format!("{directory}/{}-0", self.name));
        let files = folders.flat_map(|folder| self.site.list(node, folder));
        files.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
    }
}

//! A compacted topic whose keys one idempotent producer sets and deletes. Whenever a replica is read
//! from its start, it must give the table that the records up to its end make.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use harness::{Batch, Cluster, Payments, Receipt};

use super::NODES;
use super::numbered::check_place;
use crate::load::ON_THREE_BROKERS;
use crate::topics;

pub const TOPIC: &str = "balances";
const PARTITIONS: usize = 3;
const RECORDS_PER_SECOND: u32 = 150;
const TOMBSTONES_STAY: Duration = Duration::from_secs(5);

/// Each key's value, which is the number of the record that set it.
type Values = BTreeMap<String, String>;

/// What has been acknowledged of one partition.
#[derive(Clone, Default)]
struct Model {
    values: Values,
    /// How many records are in `values`.
    end: usize,
    /// By number, `+KEY` or `-KEY`.
    later: BTreeMap<usize, String>,
}

impl Model {
    /// Goes as far towards `end` as records have been acknowledged.
    fn advance(&mut self, end: usize) {
        while self.end < end
            && let Some(change) = self.later.remove(&self.end)
        {
            match change.split_at(1) {
                ("+", key) => self.values.insert(key.into(), self.end.to_string()),
                (_, key) => self.values.remove(key),
            };
            self.end += 1;
        }
    }

    fn check(&self, found: &Values) -> Result<()> {
        let mut keys = self.values.keys().chain(found.keys());
        let Some(key) = keys.find(|&key| self.values.get(key) != found.get(key)) else {
            return Ok(());
        };
        let (due, found) = (self.values.get(key), found.get(key));
        bail!("after {} records the key {key} has {found:?}, and should have {due:?}", self.end)
    }
}

pub struct Table {
    producer: Payments,
    models: [Model; PARTITIONS],
}

impl Table {
    pub fn start(cluster: &mut Cluster, client_settings: &[&str]) -> Result<Self> {
        let settings = [
            ("cleanup.policy", "compact"),
            ("segment.ms", "3000"),
            ("min.cleanable.dirty.ratio", "0.1"),
            ("delete.retention.ms", &TOMBSTONES_STAY.as_millis().to_string()),
        ];
        topics::create_with(cluster, TOPIC, &ON_THREE_BROKERS[..PARTITIONS], &settings)?;
        let bootstrap = cluster.bootstrap();
        let producer =
            Payments::update(&bootstrap, TOPIC, PARTITIONS, RECORDS_PER_SECOND, client_settings)?;
        Ok(Self { producer, models: Default::default() })
    }

    fn catch_up(&mut self) -> Result<()> {
        for receipt in self.producer.receipts()? {
            check_place(&receipt).context(TOPIC)?;
            let Receipt { partition, number, payer, .. } = receipt;
            self.models[partition].later.insert(number, payer);
        }
        Ok(())
    }

    /// Checks every replica. Returns whether compaction has taken records from each.
    pub fn audit(&mut self, cluster: &mut Cluster) -> Result<bool> {
        self.catch_up()?;
        self.models.iter_mut().for_each(|model| model.advance(usize::MAX));
        let mut are_compacted = true;
        for node in NODES {
            for partition in 0..PARTITIONS {
                are_compacted &= (self.audit_replica(cluster, node, partition))
                    .with_context(|| format!("{TOPIC}-{partition} on node {node}"))?;
            }
        }
        Ok(are_compacted)
    }

    fn audit_replica(&mut self, cluster: &mut Cluster, node: i32, index: usize) -> Result<bool> {
        let end_of = |batches: &[Batch]| batches.last().map_or(0, Batch::next_offset) as usize;
        let mut refusal = None;
        let reading = cluster.wait_for("a reading up to the acknowledged records", |cluster| {
            let start = Instant::now();
            let reading = cluster.client(node)?.consume(TOPIC, index as i32, 0);
            let batches = reading.map_err(|error| refusal = Some(error)).ok();
            // A slower reader may rightly see a value and miss its tombstone.
            let is_prompt = start.elapsed() < TOMBSTONES_STAY;
            Ok(batches.filter(|it| is_prompt && end_of(it) >= self.models[index].end))
        });
        let batches = reading.with_context(|| format!("the last refusal: {refusal:?}"))?;
        let end = end_of(&batches);
        let model = cluster.wait_for("the acknowledgement of what was read", |_| {
            self.catch_up()?;
            let mut model = self.models[index].clone();
            model.advance(end);
            Ok((model.end == end).then_some(model))
        })?;

        let records = Vec::from_iter(batches.into_iter().flat_map(|batch| batch.records));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut found = Values::new();
        for record in &records {
            let key = text(record.key.as_ref().context("a record has no key")?);
            match &record.value {
                Some(value) => found.insert(key, text(value)),
                None => found.remove(&key),
            };
        }
        model.check(&found).map(|()| records.len() < end)
    }

    pub fn finish(mut self, cluster: &mut Cluster) -> Result<()> {
        harness::wait_for("compaction", || Ok(self.audit(cluster)?.then_some(())))?;
        self.producer.finish()?.iter().try_for_each(check_place)?;
        let records: usize = self.models.iter().map(|model| model.end).sum();
        eprintln!("{records} records of {TOPIC} made the right table on every replica");
        Ok(())
    }
}

#[test]
fn a_model_notices_a_lost_value_and_a_deleted_key_that_is_back() {
    let later = ["+a", "+b", "+a", "-b", "+c"].into_iter().map(String::from).enumerate().collect();
    let mut model = Model { later, ..Model::default() };
    model.advance(4);
    let is_right = |found: &[(&str, &str)]| {
        model.check(&found.iter().map(|&(key, value)| (key.into(), value.into())).collect()).is_ok()
    };
    assert!(is_right(&[("a", "2")]));
    assert!(!is_right(&[]) && !is_right(&[("a", "0")]) && !is_right(&[("a", "2"), ("b", "1")]));
}

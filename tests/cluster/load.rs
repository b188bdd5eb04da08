//! Real producers and a consumer that run beside a test, and must notice nothing of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use anyhow::{Context, Result};
use harness::{Batch, Cluster, Library, Orders, Payments, Receipt};

use crate::{ledger, topics};

pub const TOPIC: &str = "payments";
/// Each of three brokers leads two partitions at first, and follows the others.
pub const ON_THREE_BROKERS: &[&[i32]] =
    &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2], &[1, 3, 2], &[2, 1, 3], &[3, 2, 1]];

pub const SMALL: Orders = Orders {
    library: Library::Librdkafka,
    payer: "small",
    records_per_second: 200,
    value_bytes: 200,
    settings: &["reconnect.backoff.max.ms=500"],
};
/// Large enough to skip the journal, and to fill segments.
pub const LARGE: Orders =
    Orders { payer: "large", records_per_second: 4, value_bytes: 140_000, ..SMALL };
pub const JAVA: Orders = Orders { library: Library::Java, payer: "java", settings: &[], ..SMALL };

pub struct Load {
    partitions: usize,
    producers: Vec<Payments>,
    consumer: Payments,
    acknowledged: Vec<Receipt>,
    delivered: Vec<Receipt>,
}

impl Load {
    /// Creates the topic on three brokers, and sends small and large records to it.
    pub fn start(cluster: &mut Cluster) -> Result<Self> {
        Self::start_with(cluster, ON_THREE_BROKERS, &[SMALL, LARGE])
    }

    pub fn start_with(cluster: &mut Cluster, replicas: &[&[i32]], all: &[Orders]) -> Result<Self> {
        topics::create(cluster, TOPIC, replicas)?;
        Self::start_on_topic(cluster, replicas.len(), all)
    }

    /// For a topic that exists. Returns once every producer has had an acknowledgement.
    pub fn start_on_topic(
        cluster: &mut Cluster,
        partitions: usize,
        all: &[Orders],
    ) -> Result<Self> {
        let bootstrap = cluster.bootstrap();
        let send = |&orders: &Orders| Payments::send(&bootstrap, TOPIC, partitions, orders);
        let mut load = Self {
            partitions,
            producers: all.iter().map(send).collect::<Result<_>>()?,
            consumer: Payments::follow(&bootstrap, TOPIC, partitions)?,
            acknowledged: Vec::new(),
            delivered: Vec::new(),
        };
        cluster.wait_for("every producer's first acknowledgement", |_| {
            let receipts = load.acknowledged_since(SystemTime::UNIX_EPOCH)?;
            let payers: BTreeSet<_> = receipts.map(|receipt| &receipt.payer).collect();
            Ok((payers.len() == all.len()).then_some(()))
        })?;
        load.await_progress(cluster).map(|()| load)
    }

    /// The acknowledged records that were sent after this time.
    pub fn acknowledged_since(
        &mut self,
        time: SystemTime,
    ) -> Result<impl Iterator<Item = &Receipt>> {
        for producer in &mut self.producers {
            self.acknowledged.extend(producer.receipts()?);
        }
        let recent = self.acknowledged.iter();
        Ok(recent.filter(move |receipt| receipt.sent > time))
    }

    /// Waits until every partition has acknowledged a record that is yet to be sent.
    pub fn await_progress(&mut self, cluster: &mut Cluster) -> Result<()> {
        let now = SystemTime::now();
        let mut stalled: BTreeSet<_> = (0..self.partitions).collect();
        let outcome = cluster.wait_for("writes to every partition", |_| {
            for receipt in self.acknowledged_since(now)? {
                stalled.remove(&receipt.partition);
            }
            Ok(stalled.is_empty().then_some(()))
        });
        outcome.with_context(|| format!("stalled: {stalled:?} of {:#?}", view_of(cluster)))
    }

    /// Ends the clients and the cluster. Fails if a send has, if any record is lost, doubled or out
    /// of order, or if the replicas differ.
    pub fn finish(mut self, cluster: &mut Cluster) -> Result<()> {
        self.await_progress(cluster)?;
        for producer in self.producers {
            self.acknowledged.extend(producer.finish()?);
        }
        cluster.wait_for("the consumer to have every record", |_| {
            self.delivered.extend(self.consumer.receipts()?);
            Ok((self.delivered.len() >= self.acknowledged.len()).then_some(()))
        })?;
        self.delivered.extend(self.consumer.finish()?);

        let replicas = cluster.await_in_sync(TOPIC)?;
        topics::stop_and_compare_replicas(cluster, &[TOPIC])?;
        for (index, partition) in replicas.iter().enumerate() {
            let batches =
                Batch::parse_all(&topics::stored(cluster, partition.replicas[0], TOPIC, index)?)?;
            let epochs = producer_epochs(&batches);
            let [acknowledged, delivered] = [&self.acknowledged, &self.delivered]
                .map(|all| Vec::from_iter(all.iter().filter(|receipt| receipt.partition == index)));
            ledger::audit(&values(batches)?, &acknowledged, &delivered)
                .with_context(|| format!("partition {index}, with producer epochs {epochs:?}"))?;
        }
        eprintln!("{} records were audited", self.acknowledged.len());
        Ok(())
    }
}

fn view_of(cluster: &Cluster) -> Result<Vec<String>> {
    let partitions = cluster.any_client()?.partitions(TOPIC)?.unwrap_or_default();
    Ok(partitions.iter().map(|partition| format!("{partition:?}")).collect())
}

/// The offset at which each epoch of each producer begins.
fn producer_epochs(batches: &[Batch]) -> BTreeMap<(i64, i16), i64> {
    let start = |batch: &Batch| ((batch.producer_id, batch.producer_epoch), batch.base_offset);
    let mut starts = BTreeMap::new();
    starts.extend(batches.iter().rev().map(start));
    starts
}

/// Without their padding.
fn values(batches: Vec<Batch>) -> Result<Vec<String>> {
    let records = batches.into_iter().flat_map(|batch| batch.records);
    let text = |value: &[u8]| Ok(str::from_utf8(value.trim_ascii_end())?.to_owned());
    records.map(|record| text(&record.value.unwrap_or_default())).collect()
}

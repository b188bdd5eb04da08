//! A topic with one idempotent producer. Each record's number must therefore be its offset, which
//! can be checked as it comes, with no history kept and after retention has taken the record.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use harness::{Cluster, Orders, Payments, Receipt};

pub struct Numbered {
    producer: Payments,
    consumer: Option<Payments>,
    tally: Tally,
}

/// How many records of each partition have been acknowledged and delivered.
struct Tally {
    topic: &'static str,
    acknowledged: Vec<usize>,
    delivered: Vec<usize>,
}

pub fn check_place(receipt: &Receipt) -> Result<()> {
    let is_in_place = receipt.offset.is_none_or(|offset| offset == receipt.number);
    ensure!(is_in_place, "lost, doubled or reordered, at or before {receipt:?}");
    Ok(())
}

impl Tally {
    fn new(topic: &'static str, partitions: usize) -> Self {
        Self { topic, acknowledged: vec![0; partitions], delivered: vec![0; partitions] }
    }

    fn note(&mut self, acknowledged: &[Receipt], delivered: &[Receipt]) -> Result<()> {
        acknowledged.iter().chain(delivered).try_for_each(check_place).context(self.topic)?;
        acknowledged.iter().for_each(|receipt| self.acknowledged[receipt.partition] += 1);
        for receipt in delivered {
            let due = &mut self.delivered[receipt.partition];
            ensure!(receipt.number == *due, "{} delivered {receipt:?} for {due}", self.topic);
            *due += 1;
        }
        Ok(())
    }
}

impl Numbered {
    pub fn send(
        cluster: &Cluster,
        topic: &'static str,
        partitions: usize,
        orders: Orders,
    ) -> Result<Self> {
        let producer = Payments::send(&cluster.bootstrap(), topic, partitions, orders)?;
        Ok(Self { producer, consumer: None, tally: Tally::new(topic, partitions) })
    }

    pub fn followed(self, cluster: &Cluster, settings: &[&str]) -> Result<Self> {
        let Tally { topic, delivered, .. } = &self.tally;
        let consumer =
            Payments::follow_with(&cluster.bootstrap(), topic, delivered.len(), settings)?;
        Ok(Self { consumer: Some(consumer), ..self })
    }

    /// Returns the new receipts of the consumer, or of the producer if there is none.
    fn catch_up(&mut self) -> Result<Vec<Receipt>> {
        let acknowledged = self.producer.receipts()?;
        let delivered = self.consumer.as_mut().map(Payments::receipts).transpose()?;
        self.tally.note(&acknowledged, delivered.as_deref().unwrap_or_default())?;
        Ok(delivered.unwrap_or(acknowledged))
    }

    /// From sending to receipt, of the records that were sent after this time.
    pub fn delays_since(&mut self, time: SystemTime) -> Result<Vec<Duration>> {
        let recent = self.catch_up()?.into_iter().filter(|receipt| receipt.sent > time);
        Ok(recent.filter_map(|it| it.received.duration_since(it.sent).ok()).collect())
    }

    /// Waits until each partition has a receipt for a record that is yet to be sent.
    pub fn await_progress(all: [&mut Self; 3], cluster: &mut Cluster) -> Result<()> {
        let now = SystemTime::now();
        all.into_iter().try_for_each(|one| {
            let mut stalled = Vec::from_iter(0..one.tally.acknowledged.len());
            let outcome = cluster.wait_for("new records", |_| {
                for receipt in one.catch_up()?.iter().filter(|receipt| receipt.sent > now) {
                    stalled.retain(|&partition| partition != receipt.partition);
                }
                Ok(stalled.is_empty().then_some(()))
            });
            outcome.with_context(|| format!("awaiting {stalled:?} of {}", one.tally.topic))
        })
    }

    /// Returns the number of records, once the consumer has them all.
    pub fn finish(self, cluster: &mut Cluster) -> Result<usize> {
        let Self { producer, consumer, mut tally } = self;
        tally.note(&producer.finish()?, &[])?;
        if let Some(mut consumer) = consumer {
            cluster.wait_for("the consumer to have every record", |_| {
                tally.note(&[], &consumer.receipts()?)?;
                Ok((tally.delivered == tally.acknowledged).then_some(()))
            })?;
        }
        let records = tally.acknowledged.iter().sum();
        eprintln!("{records} records of {} were in their places", tally.topic);
        Ok(records)
    }
}

#[test]
fn a_tally_notices_loss_doubles_and_reordering() {
    let is_sound = |delivered: &[(usize, usize)]| {
        let now = SystemTime::now();
        let receipt = |&(offset, number)| Receipt {
            partition: 0,
            offset: Some(offset),
            payer: "ann".into(),
            number,
            sent: now,
            received: now,
        };
        Tally::new("topic", 1).note(&[], &Vec::from_iter(delivered.iter().map(receipt))).is_ok()
    };
    assert!(is_sound(&[(0, 0), (1, 1)]));
    for wrong in [[(0, 0), (1, 2)], [(0, 0), (1, 0)], [(0, 1), (1, 0)], [(0, 0), (2, 2)]] {
        assert!(!is_sound(&wrong), "{wrong:?}");
    }
}

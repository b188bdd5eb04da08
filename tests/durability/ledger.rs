//! What the broker has promised, and the check that it has kept its word.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bytes::Bytes;
use harness::{Batch, Client};

pub const TOPIC: &str = "ledger";
pub const PARTITIONS: i32 = 6;

/// Names a batch. Its content follows from the name, so that no copy need be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchName {
    pub partition: i32,
    pub producer_id: i64,
    pub base_sequence: i32,
}

impl BatchName {
    pub fn of(partition: i32, batch: &Batch) -> Self {
        Self { partition, producer_id: batch.producer_id, base_sequence: batch.base_sequence }
    }

    /// Most batches are small and take the journal; one in 25 is large enough to skip it.
    pub fn batch(self) -> Batch {
        static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
            let mut noise = vec![0; 1 << 20];
            fastrand::Rng::with_seed(0).fill(&mut noise);
            noise.into()
        });
        let stream = self.producer_id * i64::from(PARTITIONS) + i64::from(self.partition);
        let mut random =
            fastrand::Rng::with_seed((stream as u64) << 32 | self.base_sequence as u64);
        let sizes = if random.u8(..25) == 0 { 60_000..100_000 } else { 0..1500 };
        let values = (0..random.u8(1..=4)).map(|_| {
            let (start, size) = (random.usize(..900_000), random.usize(sizes.clone()));
            NOISE.slice(start..start + size)
        });
        Batch::of(values).producer(self.producer_id, 0, self.base_sequence)
    }
}

/// An acknowledgement, or a batch that a consumer has seen.
pub type Promise = (i64, BatchName);

#[derive(Default)]
pub struct Ledger {
    partitions: [Partition; PARTITIONS as usize],
}

#[derive(Default)]
struct Partition {
    promises: BTreeMap<i64, BatchName>,
    audited_end: i64,
    next_sequences: BTreeMap<i64, i32>,
}

impl Ledger {
    pub fn record(&mut self, (offset, name): Promise) -> Result<()> {
        let earlier = self.partitions[name.partition as usize].promises.insert(offset, name);
        let earlier = earlier.unwrap_or(name);
        ensure!(earlier == name, "lost: offset {offset} was given to {earlier:?} and to {name:?}");
        Ok(())
    }

    /// Where each partition ended at the last audit.
    pub fn audited_ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|partition| partition.audited_end).collect()
    }

    /// Makes the next audit read the log from its start.
    pub fn forget_audits(&mut self) {
        for partition in &mut self.partitions {
            partition.audited_end = 0;
            partition.next_sequences.clear();
        }
    }

    /// Reads what is new since the last audit. Every promise must be there, every batch whole, and
    /// every producer's batches in order, each once.
    pub fn audit(&mut self, client: &mut Client) -> Result<()> {
        for (index, partition) in (0..).zip(&mut self.partitions) {
            let batches = client.consume(TOPIC, index, partition.audited_end);
            partition
                .audit(index, &batches.map_err(|error| error.context("lost or unreadable"))?)?;
        }
        Ok(())
    }
}

impl Partition {
    fn audit(&mut self, index: i32, batches: &[Batch]) -> Result<()> {
        let mut found = BTreeMap::new();
        let start = self.audited_end;
        for batch in batches {
            let (offset, name) = (batch.base_offset, BatchName::of(index, batch));
            ensure!(offset == self.audited_end, "lost: {offset} follows {}", self.audited_end);
            ensure!(batch.records == name.batch().records, "changed: {name:?} at {offset}");
            let next = self.next_sequences.entry(name.producer_id).or_default();
            ensure!(name.base_sequence >= *next, "doubled: {name:?} again at {offset}");
            ensure!(name.base_sequence == *next, "lost: sequence {next} before {name:?}");
            *next += batch.record_count;
            self.audited_end = batch.next_offset();
            found.insert(offset, name);
        }
        for (offset, name) in self.promises.range(start..) {
            ensure!(found.get(offset) == Some(name), "lost: {name:?}, promised at {offset}");
        }
        self.promises.append(&mut found);
        Ok(())
    }
}

#[test]
fn an_audit_notices_loss_doubles_and_change() {
    let name = BatchName { partition: 0, producer_id: 1, base_sequence: 0 };
    let first = name.batch();
    let verdict = |batches: &[Batch]| {
        let mut partition = Partition { promises: [(0, name)].into(), ..Partition::default() };
        partition.audit(0, batches).map_or_else(|error| error.to_string(), |()| "kept".into())
    };
    assert_eq!(verdict(std::slice::from_ref(&first)), "kept");
    assert!(verdict(&[]).starts_with("lost"));
    let again = Batch { base_offset: first.next_offset(), ..first.clone() };
    assert!(verdict(&[first, again]).starts_with("doubled"));
    assert!(verdict(&[Batch::of(["other"]).producer(1, 0, 0)]).starts_with("changed"));
}

//! A history's events, sorted by the value, the transaction and the stretch of reading they concern.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Event, Outcome};

#[derive(Default)]
pub struct Digest<'a> {
    pub values: BTreeMap<&'a str, Value<'a>>,
    pub transactions: BTreeMap<&'a str, Transaction<'a>>,
    /// The values that each partition is said to hold at each offset.
    pub logs: BTreeMap<&'a str, BTreeMap<i64, BTreeSet<&'a str>>>,
    pub passes: Vec<Pass<'a>>,
}

#[derive(Default)]
pub struct Value<'a> {
    /// `None` if nobody sent it.
    pub partition: Option<&'a str>,
    pub key: Option<&'a str>,
    pub transaction: Option<&'a str>,
    pub is_acknowledged: bool,
    pub is_read: bool,
    pub offsets: BTreeSet<i64>,
}

#[derive(Default)]
pub struct Transaction<'a> {
    /// The one that its producer began before it.
    pub previous: Option<&'a str>,
    /// In the order in which they were sent.
    pub values: Vec<&'a str>,
    pub inputs: Vec<&'a str>,
    pub asked: Vec<Outcome>,
    pub told: Option<Outcome>,
    pub is_read: bool,
}

/// What one consumer read of one partition, from one seek to the next.
pub struct Pass<'a> {
    pub consumer: &'a str,
    pub partition: &'a str,
    pub covered: Range<i64>,
    pub reads: Vec<(i64, &'a str)>,
    pub is_finished: bool,
}

impl Transaction<'_> {
    pub fn may_have_committed(&self) -> bool {
        self.asked.contains(&Outcome::Commit) && self.told != Some(Outcome::Abort)
    }

    pub fn has_committed(&self) -> bool {
        self.told == Some(Outcome::Commit) || (self.may_have_committed() && self.is_read)
    }
}

impl<'a> Digest<'a> {
    pub fn of(events: &'a [Event]) -> Self {
        let mut digest = Self::default();
        let (mut latest, mut passing) = (BTreeMap::new(), BTreeMap::new());
        for event in events {
            match event {
                Event::Began { producer, transaction } => {
                    digest.transaction(transaction).previous =
                        latest.insert(producer, transaction.as_str());
                }
                Event::Sent { value, partition, key, transaction } => {
                    let sent = digest.values.entry(value).or_default();
                    (sent.partition, sent.key) = (Some(partition.as_str()), key.as_deref());
                    sent.transaction = transaction.as_deref();
                    digest.logs.entry(partition).or_default();
                    transaction.iter().for_each(|name| digest.transaction(name).values.push(value));
                }
                Event::Acknowledged { value, offset } => {
                    let acknowledged = digest.values.entry(value).or_default();
                    acknowledged.is_acknowledged = true;
                    acknowledged.offsets.extend(offset);
                }
                Event::Processed { transaction, value } => {
                    digest.transaction(transaction).inputs.push(value);
                }
                Event::Ending { transaction, outcome } => {
                    digest.transaction(transaction).asked.push(*outcome);
                }
                Event::Ended { transaction, outcome } => {
                    digest.transaction(transaction).told = Some(*outcome);
                }
                Event::Sought { consumer, partition, offset } => {
                    let pass = Pass::new(consumer, partition, *offset);
                    digest.passes.extend(passing.insert((consumer, partition), pass));
                }
                Event::Read { consumer, partition, offset, value } => {
                    let pass = passing.entry((consumer, partition));
                    let pass = pass.or_insert_with(|| Pass::new(consumer, partition, 0));
                    pass.reads.push((*offset, value));
                    pass.covered.end = pass.covered.end.max(offset + 1);
                    let read = digest.values.entry(value).or_default();
                    read.is_read = true;
                    read.offsets.insert(*offset);
                }
                Event::Finished { consumer, partition, position } => {
                    let pass = passing.entry((consumer, partition));
                    let pass = pass.or_insert_with(|| Pass::new(consumer, partition, 0));
                    (pass.is_finished, pass.covered.end) = (true, pass.covered.end.max(*position));
                }
            }
        }
        digest.passes.extend(passing.into_values());
        digest.relate_values();
        digest
    }

    fn transaction(&mut self, name: &'a str) -> &mut Transaction<'a> {
        self.transactions.entry(name).or_default()
    }

    fn relate_values(&mut self) {
        for (&name, value) in &self.values {
            if let Some(log) = value.partition.and_then(|partition| self.logs.get_mut(partition)) {
                for &offset in &value.offsets {
                    log.entry(offset).or_default().insert(name);
                }
            }
            if let Some(owner) = value.transaction.and_then(|it| self.transactions.get_mut(it)) {
                owner.is_read |= value.is_read;
            }
        }
    }

    /// Whether every consumer is owed the value, compaction aside.
    pub fn is_committed(&self, value: &Value) -> bool {
        match value.transaction {
            Some(name) => self.transactions[name].has_committed(),
            None => value.is_acknowledged || value.is_read,
        }
    }
}

impl<'a> Pass<'a> {
    fn new(consumer: &'a str, partition: &'a str, offset: i64) -> Self {
        Self { consumer, partition, covered: offset..offset, reads: Vec::new(), is_finished: false }
    }

    pub fn is_whole(&self) -> bool {
        self.covered.start == 0 && self.is_finished
    }
}

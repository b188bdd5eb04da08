//! One instance of a transactional producer, from its InitProducerId until it is fenced or leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use harness::requests::produce;
use harness::transactions::{Event, Outcome};
use harness::{Batch, Record, Transactor};
use kafka_protocol::messages::{EndTxnRequest, ProduceRequest};

use super::{BALANCES, Ledger, Partition};
use crate::runtime::{sleep, spawn, wall_clock_ms};
use crate::simulation::client::{Client, Stop, Target};
use crate::simulation::coverage::State;
use crate::simulation::plan::{between, one_in, pick, up_to_ms};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Older,
    /// KIP-890's.
    EpochPerTransaction,
}

#[derive(Clone, Copy)]
pub enum Job {
    Pay,
    Process,
}

pub struct Instance {
    pub ledger: Rc<Ledger>,
    pub client: Client,
    pub id: &'static str,
    pub protocol: Protocol,
    job: Job,
    pub transactor: Transactor,
    timeout_ms: usize,
    sequences: BTreeMap<Partition, i32>,
    /// The name of the transaction in hand, and the partitions that it has added.
    pub transaction: String,
    added: BTreeSet<Partition>,
    last_end: Option<EndTxnRequest>,
    /// It has a successor, and goes on until it learns so or its transaction ends.
    is_zombie: bool,
}

impl Instance {
    pub fn start(ledger: &Rc<Ledger>, id: &'static str, protocol: Protocol, job: Job) {
        let (sequences, transaction, added, last_end, is_zombie) = Default::default();
        let mut instance = Self {
            ledger: ledger.clone(),
            client: Client::new(&ledger.stage),
            id,
            protocol,
            job,
            transactor: Transactor::named(id),
            timeout_ms: pick(&[1000, 3000, 3000]),
            sequences,
            transaction,
            added,
            last_end,
            is_zombie,
        };
        ledger.running.update(|count| count + 1);
        spawn(async move {
            match instance.run().await {
                Ok(()) => {}
                Err(Stop::Fenced(_)) => {
                    instance.ledger.coverage.note(State::ZombieFenced, instance.is_zombie);
                    instance.start_successor();
                }
                Err(Stop::Violation(violation)) => instance.ledger.stage.report(Err(violation)),
            }
            instance.ledger.running.update(|count| count - 1);
        });
    }

    fn start_successor(&mut self) {
        if !std::mem::replace(&mut self.is_zombie, true) {
            Self::start(&self.ledger, self.id, self.protocol, self.job);
        }
    }

    pub fn version(&self, older: &[i16], newer: i16) -> i16 {
        if self.protocol == Protocol::Older { pick(older) } else { newer }
    }

    pub fn coordinator(&self) -> Target {
        Target::TransactionCoordinator(self.id)
    }

    /// The last instance ends with a commit that began after the faults.
    async fn run(&mut self) -> Result<(), Stop> {
        let request = self.transactor.init().with_transaction_timeout_ms(self.timeout_ms as i32);
        let reply = self.client.ask(self.coordinator(), 5, &request, |it| it.error_code).await?;
        self.transactor = self.transactor.at(reply.producer_id.0, reply.producer_epoch);
        while !self.is_zombie {
            let is_last = self.ledger.stage.settling.get();
            self.transaction = self.ledger.name("T");
            let (producer, transaction) = (self.id.into(), self.transaction.clone());
            self.ledger.record(Event::Began { producer, transaction });
            self.client.has_stray_request = false;
            let wanted = match self.job {
                Job::Pay => self.pay().await?,
                Job::Process => self.process().await?,
            };
            if !is_last && one_in(12) {
                // It dies, and its transaction is ended by a timeout or by its successor.
                sleep(up_to_ms(2000)).await;
                break;
            }
            let outcome = if !is_last && one_in(3) { Outcome::Abort } else { wanted };
            self.end(outcome).await?;
            if is_last && outcome == Outcome::Commit {
                return Ok(());
            }
            // The older protocol cannot keep such a request out of the next transaction.
            if self.protocol == Protocol::Older && self.client.has_stray_request {
                break;
            }
        }
        self.start_successor();
        Ok(())
    }

    async fn pay(&mut self) -> Result<Outcome, Stop> {
        for _ in 0..between(1..=3) {
            let partition = pick(&self.ledger.partitions());
            self.write(partition, partition.topic == BALANCES && !one_in(4)).await?;
            self.meddle().await;
        }
        Ok(Outcome::Commit)
    }

    /// What can happen in the middle of a transaction.
    pub async fn meddle(&mut self) {
        self.ledger.pause().await;
        match between(0..=19) {
            _ if self.ledger.stage.settling.get() => {}
            0 => self.start_successor(),
            1..=3 => self.write_outside_transaction().await,
            4..=7 => self.repeat_last_end().await,
            _ => {}
        }
    }

    /// Records with a key that recurs are replaced by compaction.
    fn new_batch(&self, partition: Partition, recurs: bool, transaction: Option<&str>) -> Batch {
        Batch::new((0..between(1..=2)).map(|_| {
            let value = self.ledger.name("v");
            let key = recurs.then(|| format!("account{}", between(0..=2)));
            let record = Record::new(value.clone()).key(key.clone().unwrap_or(value.clone()));
            let (partition, transaction) = (partition.name(), transaction.map(String::from));
            self.ledger.record(Event::Sent { value, partition, key, transaction });
            record.at(wall_clock_ms())
        }))
    }

    fn acknowledge(&self, batch: &Batch, base_offset: i64) {
        for (offset, record) in (base_offset..).zip(&batch.records) {
            let value = String::from_utf8_lossy(record.value.as_deref().unwrap_or_default()).into();
            self.ledger.record(Event::Acknowledged { value, offset: Some(offset) });
        }
    }

    pub async fn write(&mut self, partition: Partition, recurs: bool) -> Result<(), Stop> {
        if self.protocol == Protocol::Older && self.added.insert(partition) {
            let request = self.transactor.add(&[(partition.topic, &[partition.id.index])]);
            let adding = self.client.ask(self.coordinator(), 3, &request, |reply| {
                reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
            });
            adding.await?;
        }
        let batch = self.new_batch(partition, recurs, Some(&self.transaction));
        let sequence = self.sequences.entry(partition).or_default();
        let batch = self.transactor.claim(batch, *sequence);
        *sequence += batch.record_count;
        let request = request_for(partition, &batch);
        let request = request.with_transactional_id(Some(self.transactor.id.clone()));
        // As if the first reply had been lost.
        for _ in 0..1 + usize::from(one_in(8)) {
            let (leader, version) = (Target::Leader(partition.id), self.version(&[9, 11], 12));
            let writing = self.client.ask(leader, version, &request, |reply| {
                reply.responses[0].partition_responses[0].error_code
            });
            let reply = writing.await?;
            self.acknowledge(&batch, reply.responses[0].partition_responses[0].base_offset);
        }
        Ok(())
    }

    /// Sent once, since it has no producer id.
    async fn write_outside_transaction(&mut self) {
        let partition = pick(&self.ledger.partitions());
        let batch = self.new_batch(partition, false, None);
        if let Some(leader) = self.client.locate(Target::Leader(partition.id)).await
            && let Some(reply) = self.client.call(leader, 12, &request_for(partition, &batch)).await
            && let answer = &reply.responses[0].partition_responses[0]
            && answer.error_code == 0
        {
            self.acknowledge(&batch, answer.base_offset);
        }
    }

    /// As if the network had held back a copy of the last transaction's EndTxn.
    async fn repeat_last_end(&mut self) {
        if let Some(request) = self.last_end.take()
            && let Some(coordinator) = self.client.locate(self.coordinator()).await
        {
            self.client.call(coordinator, 5, &request).await;
        }
    }

    async fn end(&mut self, outcome: Outcome) -> Result<(), Stop> {
        let transaction = self.transaction.clone();
        self.ledger.record(Event::Ending { transaction: transaction.clone(), outcome });
        let request = self.transactor.end(outcome == Outcome::Commit);
        let (coordinator, version) = (self.coordinator(), self.version(&[1, 4], 5));
        let reply = self.client.ask(coordinator, version, &request, |it| it.error_code).await?;
        self.ledger.record(Event::Ended { transaction, outcome });
        self.added.clear();
        if self.protocol == Protocol::EpochPerTransaction {
            self.last_end = Some(request);
        }
        if reply.producer_id.0 >= 0 && reply.producer_epoch != self.transactor.epoch {
            self.transactor = self.transactor.at(reply.producer_id.0, reply.producer_epoch);
            self.sequences.clear();
        }
        Ok(())
    }
}

fn request_for(partition: Partition, batch: &Batch) -> ProduceRequest {
    let request = produce(partition.topic, [(partition.id.index, batch.encode())]);
    request.with_timeout_ms(pick(&[300, 30_000]))
}

//! Transactional producers of both protocols, a read-process-write pipeline, and `read_committed`
//! consumers. They record a history for the checkers that the tests of real processes use too.

mod instance;
mod processor;
mod reader;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use harness::requests::{creatable, list_offsets};
use harness::transactions::{Event, History};

use self::instance::{Instance, Job, Protocol};
use self::reader::Reader;
use super::client::{Client, Stop, Target};
use super::cluster::Assignment;
use super::connection::{Break, Connection};
use super::coverage::Coverage;
use super::history::{Violation, require};
use super::plan::{between, pick, up_to_ms};
use super::stage::{PATIENCE, Stage, eventually};
use crate::runtime::{self, sleep, spawn};
use crate::types::{NodeId, PartitionId};

/// The pipeline's input.
const TRANSFERS: &str = "transfers";
/// Its output, which is compacted.
const BALANCES: &str = "balances";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Partition {
    topic: &'static str,
    id: PartitionId,
}

impl Partition {
    fn name(&self) -> String {
        format!("{}-{}", self.topic, self.id.index)
    }
}

pub struct Ledger {
    stage: Rc<Stage>,
    coverage: Coverage,
    history: RefCell<History>,
    /// Empty until both topics are there.
    partitions: RefCell<Vec<Partition>>,
    /// Names values, transactions and consumers.
    serial: Cell<usize>,
    /// The instances of producers that are running, and the making of the topics.
    running: Cell<usize>,
    short_pauses_left: Cell<usize>,
    follower: RefCell<Option<Rc<Reader>>>,
}

impl Ledger {
    pub fn start(stage: &Rc<Stage>, coverage: &Coverage) -> Rc<Self> {
        let (history, partitions, serial, short_pauses_left, follower) = Default::default();
        let (stage, coverage, running) = (stage.clone(), coverage.clone(), Cell::new(1));
        let ledger = Rc::new(Self {
            stage,
            coverage,
            history,
            partitions,
            serial,
            running,
            short_pauses_left,
            follower,
        });
        spawn(ledger.clone().open());
        ledger
    }

    async fn open(self: Rc<Self>) {
        let counts = [(TRANSFERS, between(1..=2)), (BALANCES, 1)];
        Connection::keep_using(&self.stage, async |connection| {
            self.create_topics(connection, counts).await
        })
        .await;
        let protocol = || pick(&[Protocol::Older, Protocol::EpochPerTransaction]);
        let payers = [("older", Protocol::Older), ("newer", Protocol::EpochPerTransaction)];
        for (id, protocol) in payers {
            Instance::start(&self, id, protocol, Job::Pay);
        }
        Instance::start(&self, "processor", protocol(), Job::Process);
        let follower = Rc::new(Reader::new(&self));
        self.follower.replace(Some(follower.clone()));
        self.running.update(|count| count - 1);
        follower.follow(&self).await;
    }

    async fn create_topics(
        &self,
        connection: &mut Connection,
        counts: [(&'static str, usize); 2],
    ) -> Result<(), Break> {
        let topics = counts.map(|(name, partitions)| {
            let mut settings = vec![("internal.segment.bytes", pick(&["600", "2000", "50000"]))];
            if name == BALANCES {
                settings.extend([
                    ("cleanup.policy", "compact"),
                    ("min.cleanable.dirty.ratio", "0"),
                    ("delete.retention.ms", pick(&["0", "500", "86400000"])),
                ]);
            }
            let replicas = self.stage.plan.shape().draw_replica_count() as i16;
            creatable(name, partitions as i32, &settings).with_replication_factor(replicas)
        });
        connection.create_topics(&self.stage, topics).await?;
        let guests = &self.stage.history.borrow().guests;
        let found = guests.iter().filter_map(|(&id, name)| {
            Some(Partition { topic: [TRANSFERS, BALANCES].into_iter().find(|it| it == name)?, id })
        });
        let found: Vec<_> = found.collect();
        if found.len() < counts.iter().map(|(_, count)| count).sum() {
            return Err(Break::Reconnect);
        }
        self.partitions.replace(found);
        Ok(())
    }

    fn record(&self, event: Event) {
        tracing::info!("{event:?}");
        self.history.borrow_mut().record(event);
    }

    fn name(&self, kind: &str) -> String {
        self.serial.update(|serial| serial + 1);
        format!("{kind}{}", self.serial.get())
    }

    fn partitions(&self) -> Vec<Partition> {
        self.partitions.borrow().clone()
    }

    /// Transactions are dear, so they come in a burst round each fault.
    pub fn stir(&self) {
        self.short_pauses_left.set(between(2..=8));
    }

    /// Most of the time is spent inside transactions, where faults can find them.
    async fn pause(&self) {
        let end = runtime::now() + up_to_ms(2000);
        while !self.stage.settling.get() && runtime::now() < end {
            sleep(up_to_ms(50)).await;
            if let Some(left) = self.short_pauses_left.get().checked_sub(1) {
                return self.short_pauses_left.set(left);
            }
        }
    }

    /// Once the cluster is healthy and its clients are settling. Every transaction must end, and
    /// every replica is read from its beginning.
    pub async fn conclude(&self, assignment: &Assignment) -> Result<(), Violation> {
        let finished = eventually("the last transactions", || self.running.get() == 0).await;
        let Some(follower) = self.follower.take() else { return finished };
        let (mut hanging, deadline) = (None, runtime::now() + PATIENCE);
        for partition in self.partitions() {
            let end = loop {
                let end = self.end_of(partition, 0).await?;
                if self.end_of(partition, 1).await? >= end {
                    break end;
                } else if runtime::now() > deadline {
                    hanging = Some(partition.name());
                    break end;
                }
                sleep(Duration::from_millis(200)).await;
            };
            for &replica in &assignment[&partition.id] {
                let reader = Reader::new(self);
                reader.read_to(self, partition, end, NodeId(replica), deadline).await?;
                reader.finish(self, partition);
            }
            while follower.position(partition) < end && runtime::now() < deadline {
                sleep(Duration::from_millis(50)).await;
            }
            follower.finish(self, partition);
        }
        let findings =
            Vec::from_iter(self.history.borrow().check().iter().map(|it| it.to_string()));
        require!(ExactlyOnce, findings.is_empty(), "{}", findings.join("; "));
        require!(Converges, hanging.is_none(), "a transaction hangs in {hanging:?}");
        finished
    }

    async fn end_of(&self, partition: Partition, isolation_level: i8) -> Result<i64, Violation> {
        const LATEST: i64 = -1;
        let request = list_offsets(partition.topic, [(partition.id.index, LATEST)]);
        let request = request.with_isolation_level(isolation_level);
        let mut client = Client::new(&self.stage);
        let asking = client.ask(Target::Leader(partition.id), 7, &request, |reply| {
            reply.topics[0].partitions[0].error_code
        });
        let reply = runtime::timeout(PATIENCE, asking).await;
        require!(Converges, reply.is_some(), "{} names no end", partition.name());
        let reply = reply.expect("it was checked").map_err(Stop::into_violation)?;
        Ok(reply.topics[0].partitions[0].offset)
    }
}

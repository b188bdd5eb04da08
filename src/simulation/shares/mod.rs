//! A share group on one partition. Its consumers come and go, and what they are given goes through
//! the checks that the tests of real clients use too.

mod worker;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use harness::Batch;
use harness::requests::{LAST_VERSION_WITH_NAMES, creatable, fetch, produce, set_group};
use harness::shares::{
    Breach, FROM_THE_START, Moment, ShareHistory, describe_share_offsets, progress_in,
};

use self::worker::Worker;
use super::client::{Client, Stop, Target};
use super::connection::{Break, Connection};
use super::coverage::{Coverage, State};
use super::history::{Invariant, Violation, require};
use super::plan::{between, one_in, pick, up_to_ms};
use super::stage::{PATIENCE, Stage, Trouble, eventually};
use crate::runtime::{sleep, spawn, timeout};
use crate::types::PartitionId;

const GROUP: &str = "workers";
const JOBS: &str = "jobs";
const DEAD_LETTERS: &str = "dlq.jobs";
const DELIVERY_LIMIT: i16 = 5;
const LOCK: Duration = Duration::from_secs(1);

/// For every broker.
pub const SETTINGS: [(&str, &str); 8] = [
    ("share.coordinator.state.topic.num.partitions", "1"),
    ("group.share.assignment.interval.ms", "100"),
    ("group.share.heartbeat.interval.ms", "700"),
    ("group.share.min.heartbeat.interval.ms", "700"),
    ("group.share.session.timeout.ms", "2000"),
    ("group.share.min.session.timeout.ms", "2000"),
    ("group.share.record.lock.duration.ms", "1000"),
    ("group.share.min.record.lock.duration.ms", "1000"),
];

/// No consumer accepts it.
fn is_poison(offset: i64) -> bool {
    offset % 13 == 5
}

pub struct Queue {
    stage: Rc<Stage>,
    coverage: Coverage,
    keeps_dead_letters: bool,
    history: RefCell<ShareHistory>,
    /// At each offset, as the producer or a consumer was first told.
    values: RefCell<BTreeMap<i64, Bytes>>,
    /// The log in stretches, each with a moment at which none of it had been written.
    stretches: RefCell<Vec<(Range<i64>, Moment)>>,
    /// Names values and consumers.
    serial: Cell<usize>,
    is_calm: Cell<bool>,
    is_complete: Cell<bool>,
    is_over: Cell<bool>,
}

impl Queue {
    pub fn start(stage: &Rc<Stage>, coverage: &Coverage) -> Rc<Self> {
        let (values, stretches, serial, is_calm, is_complete, is_over) = Default::default();
        let queue = Rc::new(Self {
            stage: stage.clone(),
            coverage: coverage.clone(),
            keeps_dead_letters: one_in(2),
            history: RefCell::new(ShareHistory::new(DELIVERY_LIMIT)),
            values,
            stretches,
            serial,
            is_calm,
            is_complete,
            is_over,
        });
        spawn(queue.clone().open());
        queue
    }

    async fn open(self: Rc<Self>) {
        Connection::keep_using(&self.stage, async |connection| self.set_up(connection).await).await;
        let Some(jobs) = self.partition(JOBS) else { return };
        for _ in 0..between(2..=3) {
            let queue = self.clone();
            spawn(async move {
                while !queue.is_over.get() {
                    queue.stage.report(queue.employ_worker(jobs).await);
                    sleep(up_to_ms(pick(&[100, 1500]))).await;
                }
            });
        }
        self.stage.report(self.produce(jobs).await);
    }

    /// Some are killed, mostly while a fetch of theirs waits.
    async fn employ_worker(&self, jobs: PartitionId) -> Result<(), Violation> {
        let life = Worker::new(self, jobs).live();
        if self.is_calm.get() || !one_in(4) {
            return life.await;
        }
        timeout(up_to_ms(3000), life).await.unwrap_or_else(|| {
            self.history.borrow_mut().note_lost_reply();
            Ok(())
        })
    }

    /// A broker that knows of the topic then knows the group's settings too.
    async fn set_up(&self, connection: &mut Connection) -> Result<(), Break> {
        let mut settings = vec![FROM_THE_START];
        if self.keeps_dead_letters {
            // A letter has its broker's time, and a clock that has jumped is never set right.
            let allowed = [
                ("errors.deadletterqueue.group.enable", "true"),
                ("message.timestamp.after.max.ms", "86400000"),
            ];
            self.create_topic(connection, DEAD_LETTERS, &allowed).await?;
            settings.push(("errors.deadletterqueue.topic.name", DEAD_LETTERS));
        }
        let reply = connection.call(1, &set_group(GROUP, &settings)).await?;
        connection.check(reply.responses[0].error_code, Trouble::Full, "the group's settings")?;
        self.create_topic(connection, JOBS, &[("internal.segment.bytes", pick(&["600", "50000"]))])
            .await
    }

    async fn create_topic(
        &self,
        connection: &mut Connection,
        name: &str,
        settings: &[(&str, &str)],
    ) -> Result<(), Break> {
        let replicas = self.stage.plan.shape().draw_replica_count() as i16;
        let settings = [settings, &[("retention.ms", "-1")]].concat();
        let topic = creatable(name, 1, &settings).with_replication_factor(replicas);
        connection.create_topics(&self.stage, [topic]).await?;
        self.partition(name).map(drop).ok_or(Break::Reconnect)
    }

    fn partition(&self, topic: &str) -> Option<PartitionId> {
        self.stage.history.borrow().guests.iter().find(|it| it.1 == topic).map(|(&id, _)| id)
    }

    fn next_serial(&self) -> usize {
        self.serial.update(|serial| serial + 1);
        self.serial.get()
    }

    /// A batch that is sent again may be stored again, and its copy is just more to deliver.
    async fn produce(&self, jobs: PartitionId) -> Result<(), Violation> {
        let (mut client, mut end, mut written) = (Client::new(&self.stage), 0, 0);
        loop {
            let (is_last, sent) = (self.is_calm.get(), self.history.borrow().now());
            let batch = Batch::of((0..between(1..=4)).map(|_| self.next_serial().to_string()));
            let request = produce(JOBS, [(0, batch.encode())]);
            let asking =
                client.ask(Target::Leader(jobs), LAST_VERSION_WITH_NAMES, &request, |it| {
                    it.responses[0].partition_responses[0].error_code
                });
            let reply = asking.await.map_err(Stop::into_violation)?;
            let base_offset = reply.responses[0].partition_responses[0].base_offset;
            let batch = Batch { base_offset, ..batch };
            self.note_values(&batch)?;
            self.stretches.borrow_mut().push((end..batch.next_offset(), written));
            (end, written) = (batch.next_offset(), sent);
            if is_last {
                self.is_complete.set(true);
                return Ok(());
            }
            sleep(up_to_ms(if self.stage.batches_left.get() > 0 { 300 } else { 1000 })).await;
        }
    }

    fn note_values(&self, batch: &Batch) -> Result<(), Violation> {
        for (offset, record) in (batch.base_offset..).zip(&batch.records) {
            let value = record.value.clone().unwrap_or_default();
            let known = self.values.borrow_mut().entry(offset).or_insert(value.clone()).clone();
            require!(NothingLost, known == value, "job {offset} was {known:?}, and is {value:?}");
        }
        Ok(())
    }

    /// Once the cluster is healthy: the group must come to the end, and skip nothing on its way.
    pub async fn finish(&self) -> Result<(), Violation> {
        self.is_calm.set(true);
        eventually("producing jobs", || self.is_complete.get()).await?;
        let stretches = self.stretches.take();
        let end = stretches.last().map_or(0, |(offsets, _)| offsets.end);
        let mut client = Client::new(&self.stage);
        let has_ended = timeout(PATIENCE, await_start(&mut client, end)).await.is_some();
        self.is_over.set(true);
        require!(Converges, has_ended, "the share group does not get to offset {end}");
        for (offsets, written) in stretches {
            self.history.borrow().check_passed(offsets, written).map_err(violation)?;
        }
        let Some(dead_letters) = self.partition(DEAD_LETTERS) else { return Ok(()) };
        let reading = timeout(PATIENCE, read_origins(&mut client, dead_letters)).await;
        let origins =
            reading.ok_or(Invariant::Converges.broken("the dead letters are silent"))??;
        let missing = (0..end).find(|&offset| is_poison(offset) && !origins.contains(&offset));
        require!(NoneSkipped, missing.is_none(), "{missing:?} is not a dead letter: {origins:?}");
        self.coverage.note(State::DeadLetter, !origins.is_empty());
        Ok(())
    }
}

async fn await_start(client: &mut Client, offset: i64) {
    let (coordinator, request) = (Target::GroupCoordinator(GROUP), describe_share_offsets(GROUP));
    loop {
        let progress = client.call_on(coordinator, 1, &request).await.map(progress_in);
        match progress.and_then(|all| all.into_values().next()) {
            Some(progress) if progress.start_offset >= offset => return,
            Some(_) => {}
            None => client.forget(coordinator),
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// The offsets that the dead letters name.
async fn read_origins(client: &mut Client, id: PartitionId) -> Result<BTreeSet<i64>, Violation> {
    let (mut origins, mut position) = (BTreeSet::new(), 0);
    loop {
        let request = fetch(DEAD_LETTERS, [(0, position)]);
        let asking = client.ask(Target::Leader(id), LAST_VERSION_WITH_NAMES, &request, |reply| {
            reply.responses[0].partitions[0].error_code
        });
        let reply = asking.await.map_err(Stop::into_violation)?;
        let records = reply.responses[0].partitions[0].records.as_ref();
        let batches = Batch::parse_all(records.expect("records are never null")).unwrap();
        let Some(last) = batches.last() else { return Ok(origins) };
        position = last.next_offset();
        let headers = batches.iter().flat_map(|it| &it.records).flat_map(|it| &it.headers);
        let offsets = headers.filter(|(name, _)| name == "__dlq.errors.offset");
        origins
            .extend(offsets.filter_map(|(_, value)| {
                str::from_utf8(value.as_ref()?).ok()?.parse::<i64>().ok()
            }));
    }
}

fn violation(breach: Breach) -> Violation {
    match breach {
        Breach::Revived(what) => Invariant::AcceptedStaysAccepted.broken(what),
        Breach::Miscounted(what) => Invariant::DeliveriesCounted.broken(what),
        Breach::Skipped(what) => Invariant::NoneSkipped.broken(what),
    }
}

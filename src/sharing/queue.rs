//! A share-partition as its leader serves it.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::lock::Mutex;
use kafka_protocol::ResponseError;

use super::group_config::GroupConfig;
use super::line::{Line, Member, Ticket};
use super::partition::{Acknowledgement, Appetite, Holder, SPANS_ALWAYS_TAKEN, SharePartition};
use super::queues::Queues;
use super::tour::{Errand, Fetched};
use crate::config::DeliveryConfig;
use crate::coordinator::Usage;
use crate::coordinator::share::SharePartitionKey;
use crate::protocol::ApiError;
use crate::replication::Replica;
use crate::runtime::{self, Changes, Signal};
use crate::shard::Shard;
use crate::storage::{EndedBy, StretchRequest, Watcher};
use crate::types::Offset;

/// A queue with its task, apart from its spans, its line and its group's name.
pub const QUEUE_BYTES: usize = 4 << 10;

/// How long fetches wait for a queue that is new. After that they wait in its line.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);

/// How many reads that yield only gaps and aborted records a fetch makes before others get a turn.
const FRUITLESS_READS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Loading {
        began: Instant,
    },
    Serving,
    /// A write has failed and is being repeated, so an acquisition would only wait.
    Stalled,
    Closed(ResponseError),
}

pub struct Queue {
    pub shard: Rc<Shard>,
    pub key: SharePartitionKey,
    group: Arc<str>,
    pub replica: Rc<Replica>,
    tenure: u32,
    config: RefCell<GroupConfig>,
    pub partition: RefCell<SharePartition>,
    pub line: RefCell<Line>,
    /// Held from choosing records to acquiring them, since the read between may wait for the disk.
    choosing: Mutex<()>,
    pub usage: Usage,

    pub phase: Cell<Phase>,
    pub committed_version: Cell<u64>,
    /// Of the two above.
    pub progress: Changes,
    pub last_visit: Cell<Instant>,
    /// When its task will next tend it, unless told to look again.
    pub alarm: Cell<Instant>,
    pub alarm_moved: Signal,
    pub log_watcher: Arc<Watcher>,
    pub is_watching_log: Cell<bool>,
    pub has_change: Signal,
    pub has_dead_letters: Signal,
}

impl Queue {
    pub fn new(shard: Rc<Shard>, group: &Arc<str>, replica: Rc<Replica>, usage: Usage) -> Self {
        let now = runtime::now();
        let queue = Self {
            key: SharePartitionKey::new(group, replica.log.id()),
            group: group.clone(),
            config: RefCell::new(GroupConfig::new(&shard, group, Some(replica.log.id().topic))),
            tenure: replica.tenure(),
            shard,
            replica,
            partition: RefCell::default(),
            line: RefCell::default(),
            choosing: Mutex::new(()),
            usage,
            phase: Cell::new(Phase::Loading { began: now }),
            committed_version: Cell::new(0),
            progress: Changes::default(),
            last_visit: Cell::new(now),
            alarm: Cell::new(now),
            alarm_moved: Signal::default(),
            log_watcher: Arc::default(),
            is_watching_log: Cell::new(false),
            has_change: Signal::default(),
            has_dead_letters: Signal::default(),
        };
        queue.weigh();
        queue
    }

    pub fn config(&self) -> Ref<'_, DeliveryConfig> {
        Ref::map(self.config.borrow(), |config| &*config.current)
    }

    fn weigh(&self) {
        let parts = self.partition.borrow().memory_bytes() + self.line.borrow().memory_bytes();
        self.usage.set(QUEUE_BYTES + 2 * self.group.len() + parts);
    }

    /// Closes the queue if another may have led the partition, on this broker or another.
    pub fn check_open(&self) -> Result<(), ResponseError> {
        if let Err(error) = self.replica.log.check_readable() {
            self.close(error);
        } else if !self.replica.leads() || self.replica.tenure() != self.tenure {
            self.close(ResponseError::NotLeaderOrFollower);
        }
        if let Phase::Closed(error) = self.phase.get() { Err(error) } else { Ok(()) }
    }

    pub fn close(&self, error: ResponseError) {
        if matches!(self.phase.get(), Phase::Closed(_)) {
            return;
        }
        self.phase.set(Phase::Closed(error));
        self.shard.attachment::<Queues>().remove(&self.group, self.key.partition);
        self.line.borrow_mut().dismiss();
        self.usage.set(0);
        self.progress.announce();
        self.alarm_moved.raise();
    }

    /// Resolves when the partition's `version` would outlast this broker. Since the queue is still
    /// open then, whoever loads it next finds that version.
    pub async fn committed(&self, version: u64) -> Result<(), ResponseError> {
        let outcome = || match self.check_open() {
            Ok(()) => (self.committed_version.get() >= version).then_some(Ok(())),
            Err(error) => Some(Err(error)),
        };
        self.progress.until(outcome).await
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.phase.get(), Phase::Loading { .. })
    }

    fn visible_end(&self) -> Offset {
        let log = &self.replica.log;
        if self.config().read_committed { log.last_stable_offset() } else { log.high_watermark() }
    }

    fn review(&self, now: Instant) {
        self.config.borrow_mut().refresh(&self.shard, &self.group);
        if matches!(self.phase.get(), Phase::Serving | Phase::Stalled) {
            let log_start = self.replica.log.start_offset();
            self.partition.borrow_mut().review(now, log_start, &self.config());
        }
    }

    fn is_short_of_memory(&self) -> bool {
        !self.usage.room().takes_replacement()
    }

    fn may_deliver(&self) -> bool {
        self.phase.get() == Phase::Serving
            && !(self.is_short_of_memory() && self.partition.borrow().is_splintered_and_in_use())
    }

    fn available(&self) -> i64 {
        match self.may_deliver() {
            true => self.partition.borrow().available(self.visible_end(), &self.config()),
            false => 0,
        }
    }

    /// Returns whether there are records for a member that was not in line.
    fn call_line(&self, now: Instant) -> bool {
        self.line.borrow_mut().call(self.available(), now)
    }

    /// Sets off whatever the changes since the last call ask for.
    pub fn tend(&self, now: Instant) {
        if self.check_open().is_err() {
            return;
        }
        self.review(now);
        self.call_line(now);
        self.weigh();
        let (partition, line) = (self.partition.borrow(), self.line.borrow());
        if partition.has_change() {
            self.has_change.raise();
        }
        if partition.dead_letters().next().is_some() {
            self.has_dead_letters.raise();
        }
        if !line.is_empty() && !self.is_watching_log.replace(true) {
            self.replica.log.watch(&self.log_watcher, 0);
        }
        let due = partition.next_expiry().into_iter().chain(line.next_lapse()).min();
        if let Some(due) = due.filter(|&due| due < self.alarm.get()) {
            self.alarm.set(due);
            self.alarm_moved.raise();
        }
    }

    pub fn acknowledge(
        &self,
        holder: Holder,
        acknowledgements: &[Acknowledgement],
        now: Instant,
    ) -> Result<(), ApiError> {
        self.last_visit.set(now);
        self.review(now);
        let (mut partition, config) = (self.partition.borrow_mut(), self.config());
        match self.is_short_of_memory() {
            true => partition.acknowledge_sparingly(holder, acknowledgements, now, &config),
            false => partition.acknowledge(holder, acknowledgements, now, &config),
        }
    }

    pub fn release_all_of(&self, member: &Member) {
        self.line.borrow_mut().redeem(member.holder);
        self.partition.borrow_mut().release_all_of(member.holder, &self.config());
        self.tend(runtime::now());
    }

    /// A delivery must not leave before it is committed.
    pub async fn fetch(
        &self,
        errand: &mut Errand,
        token: u32,
        mut now: Instant,
    ) -> Result<Fetched, ResponseError> {
        self.last_visit.set(now);
        if let Phase::Loading { began } = self.phase.get() {
            let has_ended = || (!self.is_loading()).then_some(());
            Box::pin(runtime::timeout_at(began + LOAD_PATIENCE, self.progress.until(has_ended)))
                .await;
            now = runtime::now();
        }
        let _choosing = self.choosing.lock().await;
        let (member, mut appetite) = (&errand.caller.member, errand.appetite);
        if self.is_short_of_memory() {
            appetite.records = appetite.records.min(SPANS_ALWAYS_TAKEN as i64);
        }
        let ticket = || Ticket { member: member.clone(), token, records: appetite.records };
        let was_called = self.line.borrow_mut().redeem(member.holder);
        for _ in 0..FRUITLESS_READS {
            self.check_open()?;
            self.review(now);
            let may_take = self.may_deliver() && (was_called || self.call_line(now));
            let visible_end = self.visible_end();
            let wanted = || self.partition.borrow().wanted(appetite, visible_end, &self.config());
            let Some(wanted) = may_take.then(wanted).flatten() else {
                if may_take && appetite.has_records && self.available() > 0 {
                    return Ok(Fetched::CrowdedOut);
                }
                self.line.borrow_mut().join(ticket());
                return Ok(Fetched::InLine);
            };
            if errand.only_measures {
                self.line.borrow_mut().look_on(ticket());
                return Box::pin(self.measure(errand, token, wanted.start..visible_end)).await;
            }
            let request = StretchRequest {
                max_bytes: errand.max_bytes,
                at_least_one: !appetite.has_records,
                lists_batches: appetite.splits(&wanted),
                lists_aborted: self.config().read_committed,
                offsets: wanted,
            };
            let (records, mut found) = self.replica.log.read_stretch(&request).await?;
            self.check_open()?;
            if errand.caller.is_gone() {
                break;
            }
            now = runtime::now();
            found.offsets =
                found.offsets.start.min(visible_end)..found.offsets.end.min(visible_end);
            // Aborted batches at the start are only passed over, so that they need not be sent.
            let begins_aborted =
                found.aborted.first().is_some_and(|it| it.start == found.offsets.start);
            let appetite =
                if begins_aborted { Appetite { records: 0, ..appetite } } else { appetite };
            let (taker, read) = ((member.holder, appetite), (&request.offsets, &found));
            let acquired = self.partition.borrow_mut().acquire(taker, read, now, &self.config());
            if !acquired.is_empty() {
                errand.take_in(&records, &acquired, &self.config());
                return Ok(Fetched::Delivery { records, acquired });
            } else if appetite.has_records && !begins_aborted {
                return Ok(Fetched::CrowdedOut);
            }
        }
        Ok(Fetched::Unfinished)
    }

    async fn measure(
        &self,
        errand: &Errand,
        token: u32,
        offsets: std::ops::Range<Offset>,
    ) -> Result<Fetched, ResponseError> {
        let log = &self.replica.log;
        log.watch(&errand.caller.member.watcher, token);
        let bytes = match log.read(offsets.start, offsets.end, errand.max_bytes, true).await {
            Ok(records) if records.ended_by == EndedBy::Log => records.bytes,
            Ok(_) | Err(ResponseError::OffsetOutOfRange) => errand.max_bytes,
            Err(error) => return Err(error),
        };
        Ok(Fetched::Measured { bytes })
    }
}

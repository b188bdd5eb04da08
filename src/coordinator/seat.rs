//! The life of one machine, from the load of its partition until the lead is lost.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{self, CoordinatorNotAvailable, NotCoordinator};

use super::load::{self, Unreadable};
use super::room::Usage;
use super::turn::{Destination, Output};
use super::{Machine, Share, Turn};
use crate::config::BrokerConfig;
use crate::metadata::Image;
use crate::replication::{Acks, Replica};
use crate::runtime::{self, Changes, Signal};
use crate::shard::Shard;
use crate::types::limits::COORDINATOR_LOAD_WAIT_MS;
use crate::types::{Offset, ProducerId};

/// How long a partition that cannot be loaded rests before the next attempt.
const REST_AFTER_FAILED_LOAD: Duration = Duration::from_secs(30);

/// How many deadlines are met before the shard's other work gets a turn.
const DEADLINES_AT_ONCE: usize = 32;

pub struct Seat<M: Machine> {
    pub(super) shard: Rc<Shard>,
    pub(super) replica: Rc<Replica>,
    tenure: u32,
    taken_at: Instant,
    phase: Cell<Phase>,
    phase_changes: Changes,
    /// The machine has seen all before this offset.
    replayed: Cell<Offset>,
    occupant: RefCell<Occupant<M>>,
    usage: Usage,

    /// The deadline that the seat's task sleeps until.
    alarm: Cell<Duration>,
    has_work: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Loading,
    Serving,
    Unloadable,
    Vacated,
}

struct Occupant<M: Machine> {
    machine: M,
    output: Output<M>,
    /// As of the shard's update of this number. Copies spare each turn two contended counters.
    update: u64,
    image: Arc<Image>,
    config: Arc<BrokerConfig>,
}

impl<M: Machine> Seat<M> {
    pub(super) fn take(shard: Rc<Shard>, replica: Rc<Replica>) -> Rc<Self> {
        let seat = Rc::new(Self {
            tenure: replica.tenure(),
            taken_at: runtime::now(),
            phase: Cell::new(Phase::Loading),
            phase_changes: Changes::default(),
            replayed: Cell::new(replica.log.start_offset()),
            occupant: RefCell::new(Occupant {
                machine: M::default(),
                output: Output::default(),
                update: shard.update_count(),
                image: shard.image(),
                config: shard.config(),
            }),
            usage: shard.attachment::<Share>().join(M::TENANT),
            alarm: Cell::new(Duration::ZERO),

            has_work: Signal::default(),
            shard,
            replica,
        });
        let running = seat.clone();
        runtime::spawn(async move {
            running.while_held(running.serve()).await;
            running.vacate();
        });
        seat
    }

    /// False once the log may be other than what the machine has seen.
    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.phase.get() != Phase::Vacated
            && self.replica.tenure() == self.tenure
            && self.replica.leads()
            && self.replica.log.check_readable().is_ok()
            && self.replica.log.end_offset() >= self.replayed.get()
    }

    /// Drops the machine, and with it the replies that it has parked.
    pub(super) fn vacate(&self) {
        self.enter(Phase::Vacated);
        self.occupant.borrow_mut().machine = M::default();
        self.usage.set(0);
    }

    fn enter(&self, phase: Phase) {
        self.phase.set(phase);
        self.phase_changes.announce();
    }

    /// Drops the work if the seat is vacated first.
    pub(super) async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let vacated = || (self.phase.get() == Phase::Vacated).then_some(None);
        runtime::first(self.phase_changes.until(vacated), async { Some(work.await) }).await
    }

    pub(super) fn wake_if_behind(&self) {
        if self.is_behind_log() || self.occupant.borrow().update != self.shard.update_count() {
            self.has_work.raise();
        }
    }

    fn is_behind_log(&self) -> bool {
        self.replayed.get() < self.replica.log.end_offset()
    }

    async fn serve(self: &Rc<Self>) -> Result<(), ResponseError> {
        if self.catch_up().await.is_err() && self.is_held() {
            self.enter(Phase::Unloadable);
            runtime::sleep(REST_AFTER_FAILED_LOAD).await;
            return Err(CoordinatorNotAvailable);
        }
        self.turn(M::resume)?;
        self.enter(Phase::Serving);
        loop {
            for _ in 0..DEADLINES_AT_ONCE {
                self.catch_up().await?;
                let now = self.turn(|machine, turn| {
                    if machine.next_deadline().is_some_and(|deadline| deadline <= turn.now) {
                        machine.meet_deadline(turn);
                    }
                    turn.now
                });
                self.sleep_until_needed(now?).await;
            }
            runtime::yield_now().await;
        }
    }

    async fn sleep_until_needed(&self, now: Duration) {
        let deadline = self.occupant.borrow().machine.next_deadline();
        self.alarm.set(deadline.unwrap_or(Duration::MAX));
        match deadline.and_then(|deadline| self.taken_at.checked_add(deadline)) {
            _ if self.alarm.get() <= now => {}
            Some(alarm) => drop(runtime::timeout_at(alarm, self.has_work.wait()).await),
            None => self.has_work.wait().await,
        }
        self.alarm.set(Duration::ZERO);
    }

    /// Replays what the machine has not seen: the whole log at first, and later the markers that
    /// others append. Several tasks may be at it together.
    async fn catch_up(&self) -> Result<(), ResponseError> {
        let log = &self.replica.log;
        while self.is_held() && self.is_behind_log() {
            let from = self.replayed.get();
            let read = load::read(log, from).await;
            if !self.is_held() || self.replayed.get() != from {
                continue;
            }
            match read.and_then(|read| read.replay(&mut self.occupant.borrow_mut().machine)) {
                Ok(next) => self.replayed.set(next),
                Err(Unreadable::ForNow) => runtime::sleep(load::RETRY_INTERVAL).await,
                Err(error) => {
                    let (topic, index) = (M::TOPIC.name(), log.id().index);
                    tracing::error!("partition {index} of {topic} cannot be loaded: {error}");
                    if self.phase.get() == Phase::Serving {
                        self.vacate();
                    }
                    return Err(CoordinatorNotAvailable);
                }
            }
            if self.is_behind_log() {
                runtime::yield_now().await;
            }
        }
        if self.is_held() { Ok(()) } else { Err(NotCoordinator) }
    }

    /// A turn may follow, provided that nothing is awaited in between.
    #[inline]
    pub(super) async fn ready(&self) -> Result<(), ResponseError> {
        match self.phase.get() == Phase::Serving && !self.is_behind_log() {
            true => Ok(()),
            false => Box::pin(self.become_ready()).await,
        }
    }

    async fn become_ready(&self) -> Result<(), ResponseError> {
        let loaded = || Some(self.phase.get()).filter(|&phase| phase != Phase::Loading);
        let patience = Duration::from_millis(COORDINATOR_LOAD_WAIT_MS);
        match runtime::timeout(patience, self.phase_changes.until(loaded)).await {
            None => Err(ResponseError::CoordinatorLoadInProgress),
            Some(Phase::Unloadable) => Err(CoordinatorNotAvailable),
            Some(_) => self.catch_up().await,
        }
    }

    /// `None` unless the machine is loaded and in charge.
    pub(super) fn inspect<T>(&self, look: impl FnOnce(&M) -> T) -> Option<T> {
        (self.phase.get() == Phase::Serving && self.is_held())
            .then(|| look(&self.occupant.borrow().machine))
    }

    /// Runs one operation, and appends what it writes.
    #[inline]
    pub(super) fn turn<T>(
        self: &Rc<Self>,
        operation: impl FnOnce(&mut M, &mut Turn<M>) -> T,
    ) -> Result<T, ResponseError> {
        self.turn_for(None, operation)
    }

    /// With a producer's id and epoch, the records are part of its transaction.
    pub(super) fn turn_for<T>(
        self: &Rc<Self>,
        producer: Option<(ProducerId, i16)>,
        operation: impl FnOnce(&mut M, &mut Turn<M>) -> T,
    ) -> Result<T, ResponseError> {
        if !self.is_held() {
            return Err(NotCoordinator);
        }
        self.follow_metadata()
            .and_then(|()| self.step(producer, operation))
            .inspect_err(|_| self.vacate())
    }

    fn follow_metadata(self: &Rc<Self>) -> Result<(), ResponseError> {
        let mut occupant = self.occupant.borrow_mut();
        if occupant.update == self.shard.update_count() {
            return Ok(());
        }
        (occupant.update, occupant.config) = (self.shard.update_count(), self.shard.config());
        let older = std::mem::replace(&mut occupant.image, self.shard.image());
        drop(occupant);
        match self.phase.get() {
            Phase::Serving => {
                self.step(None, |machine, turn| machine.follow_metadata(&older, turn))
            }
            _ => Ok(()),
        }
    }

    fn step<T>(
        self: &Rc<Self>,
        producer: Option<(ProducerId, i16)>,
        operation: impl FnOnce(&mut M, &mut Turn<M>) -> T,
    ) -> Result<T, ResponseError> {
        assert!(!self.is_behind_log(), "a turn needs a machine that has seen the whole log");
        let Occupant { machine, output, image, config, .. } = &mut *self.occupant.borrow_mut();
        let topic = self.replica.config();
        output.destination = Destination {
            next_offset: self.replayed.get(),
            max_batch_bytes: topic.max_message_bytes.min(topic.segment_bytes as usize),
            refusal: self.replica.check_takes_batches(Acks::All).err().map(for_clients),
            transaction: producer.map(|(id, _)| id),
        };
        drop(topic);
        let (now, wall_clock_ms) = (runtime::now() - self.taken_at, runtime::wall_clock_ms());
        let (room, random_uuid) = (self.usage.room(), &runtime::random_uuid);
        let mut turn = Turn { now, wall_clock_ms, image, config, room, random_uuid, output };
        let reply = operation(machine, &mut turn);
        turn.replay(machine)?;
        self.usage.set(machine.memory_bytes());

        for batch in output.batches.drain(..) {
            let batch = batch.finish(wall_clock_ms, producer);
            let appended = match producer {
                Some(_) => self.replica.append_unsequenced(&batch, wall_clock_ms),
                None => self.replica.append(&batch, Acks::All, wall_clock_ms),
            };
            self.replayed.set(appended.map_err(|error| for_clients(error.code))?.end_offset);
        }
        machine.follow_up(self);
        if machine.next_deadline().is_some_and(|deadline| deadline < self.alarm.get()) {
            self.has_work.raise();
        }
        Ok(reply)
    }

    /// Resolves when all that the machine has seen so far is committed.
    pub(super) fn committed(&self) -> impl Future<Output = Result<(), ResponseError>> {
        let end = self.replayed.get();
        let is_committed = move || self.replica.is_committed(end, Acks::All, self.tenure);
        async move {
            // What a vacated machine said last may never have reached the log.
            if self.phase.get() == Phase::Vacated {
                return Err(NotCoordinator);
            }
            let waiting = self.replica.log.wait_until(is_committed);
            let outcome = if self.replica.has_other_replicas() {
                let patience = M::TOPIC.commit_timeout(&self.occupant.borrow().config);
                runtime::timeout(patience, waiting).await.unwrap_or(Err(CoordinatorNotAvailable))
            } else {
                waiting.await
            };
            outcome.map_err(for_clients)
        }
    }
}

/// The log's error, as one on which every client looks for its coordinator again.
fn for_clients(error: ResponseError) -> ResponseError {
    match error {
        ResponseError::NotLeaderOrFollower | ResponseError::KafkaStorageError => NotCoordinator,
        _ => CoordinatorNotAvailable,
    }
}

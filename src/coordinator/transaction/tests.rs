use std::time::Duration;

use kafka_protocol::ResponseError::{self, *};

use super::state::LAST_EPOCH;
use super::*;
use crate::coordinator::Rehearsal;
use crate::metadata::Image;
use crate::types::limits::MAX_REQUESTS_AWAITING_MARKERS;
use Protocol::{EpochPerTransaction, Older};

const ID: &str = "payments";
const TIMEOUT_MS: i32 = 60_000;
const WEEK: Duration = Duration::from_hours(7 * 24);

/// Does the errands that the driver would, but each only when told to.
struct Desk {
    stage: Rehearsal<Transactions>,
    producer_ids: std::ops::RangeFrom<i64>,
}

fn refused<T>(error: ResponseError) -> Result<T, Hold> {
    Err(error.into())
}

fn orders(indexes: impl IntoIterator<Item = i32>) -> Partitions {
    [("orders".into(), indexes.into_iter().collect())].into()
}

impl Desk {
    fn new() -> Self {
        Self { stage: Rehearsal::new(&[], Image::default()), producer_ids: 100.. }
    }

    fn attempt<T>(
        &mut self,
        operation: impl Fn(&mut Transactions, &mut Turn<Transactions>) -> Result<T, Hold>,
    ) -> Result<T, Hold> {
        match self.stage.run(&operation) {
            Err(Hold::ProducerId) => {
                self.stage.machine.spare_producer_id = self.producer_ids.next().map(ProducerId);
                self.stage.run(operation)
            }
            outcome => outcome,
        }
    }

    fn init(&mut self, asker: Option<Producer>) -> Result<Producer, Hold> {
        self.attempt(|machine, turn| machine.init(ID, TIMEOUT_MS, asker, turn))
    }

    fn add(&mut self, producer: Producer, partitions: Partitions) -> Result<Partitions, Hold> {
        let addition = Addition { producer, partitions, protocol: Some(Older) };
        self.attempt(|machine, turn| machine.add(ID, &addition, turn))
    }

    fn verify(&mut self, producer: Producer, partitions: Partitions) -> Result<Partitions, Hold> {
        let addition = Addition { producer, partitions, protocol: None };
        self.attempt(|machine, turn| machine.add(ID, &addition, turn))
    }

    fn end(
        &mut self,
        producer: Producer,
        commit: bool,
        protocol: Protocol,
    ) -> Result<Producer, Hold> {
        self.attempt(|machine, turn| machine.end(ID, producer, commit, protocol, turn))
    }

    /// A producer at this epoch, with a transaction open on two partitions.
    fn begin_at(&mut self, epoch: i16) -> Producer {
        let producer = Producer { epoch, ..self.init(None).unwrap() };
        let aged = Transaction { producer, ..self.describe() };
        self.stage.run(|machine, turn| machine.store(ID, aged, turn)).unwrap();
        self.add(producer, orders([0, 1])).unwrap();
        producer
    }

    /// Returns the transaction whose markers were asked for.
    fn write_markers(&mut self) -> Transaction {
        assert_eq!(
            std::mem::take(&mut self.stage.machine.errands),
            [Errand::WriteMarkers(ID.into())]
        );
        let prepared = self.describe();
        self.stage.run(|machine, turn| machine.note_markers_written(ID.into(), turn));
        prepared
    }

    fn describe(&self) -> Transaction {
        self.stage.machine.describe(ID).unwrap()
    }

    fn state(&self) -> &'static str {
        self.describe().state.name()
    }
}

#[test]
fn the_next_transaction_waits_for_the_markers_of_the_last() {
    let mut desk = Desk::new();
    let producer = desk.begin_at(0);
    assert_eq!(desk.end(producer, true, Older), Ok(producer));
    assert_eq!(desk.add(producer, orders([2])), Err(Hold::Markers));
    assert_eq!(desk.verify(producer, orders([0])), Err(Hold::Markers));
    assert_eq!(desk.init(None), Err(Hold::Markers));
    assert_eq!(desk.end(producer, true, Older), Ok(producer));
    assert_eq!(desk.end(producer, false, Older), refused(InvalidTxnState));

    let (waiter, mut woken) = Parked::new();
    desk.stage.machine.await_markers(ID, waiter);
    assert_eq!(woken.try_recv(), Ok(None));
    let marked = desk.write_markers();
    assert_eq!((marked.producer, marked.partitions), (producer, orders([0, 1])));
    assert_eq!(woken.try_recv(), Ok(Some(())));

    assert_eq!(desk.verify(producer, orders([0])), Ok(orders([0])));
    desk.add(producer, orders([2])).unwrap();
    assert_eq!(desk.verify(producer, orders([0, 2])), Ok(orders([0])));
}

#[test]
fn a_new_leader_writes_the_markers_again_until_a_record_says_that_they_are_written() {
    let mut desk = Desk::new();
    let producer = desk.begin_at(3);
    let next = desk.end(producer, true, EpochPerTransaction).unwrap();
    let first = desk.write_markers();
    desk.stage.reload();
    assert_eq!(desk.write_markers(), first);
    desk.stage.advance(COMPLETION_DELAY);
    desk.stage.reload();
    assert_eq!((desk.state(), &desk.stage.machine.errands), ("CompleteCommit", &vec![]));
    assert_eq!(desk.end(producer, true, EpochPerTransaction), Ok(next));
}

#[test]
fn a_successor_aborts_and_fences_but_a_zombie_cannot() {
    let mut desk = Desk::new();
    let zombie = desk.begin_at(0);
    assert_eq!(desk.init(None), Err(Hold::Markers));
    let marked = desk.write_markers();
    assert_eq!((marked.state.name(), marked.producer.epoch), ("PrepareAbort", 1));
    let successor = desk.init(None).unwrap();
    desk.add(successor, orders([0])).unwrap();

    assert_eq!(desk.init(Some(zombie)), refused(ProducerFenced));
    assert_eq!(desk.add(zombie, orders([0])), refused(ProducerFenced));
    for protocol in [Older, EpochPerTransaction] {
        assert_eq!(desk.end(zombie, false, protocol), refused(ProducerFenced));
    }
    assert_eq!(desk.state(), "Ongoing");
}

#[test]
fn a_timeout_counts_from_the_first_partition_and_across_leaders() {
    let mut desk = Desk::new();
    let producer = desk.begin_at(0);
    desk.stage.advance(Duration::from_secs(40));
    desk.add(producer, orders([2])).unwrap();
    desk.stage.reload();
    desk.stage.advance(Duration::from_secs(20));
    assert_eq!(desk.state(), "Ongoing");

    desk.stage.refusal = Some(CoordinatorNotAvailable);
    desk.stage.advance(Duration::from_secs(10));
    assert_eq!(desk.state(), "Ongoing");
    desk.stage.refusal = None;
    desk.stage.advance(RETRY_INTERVAL);
    assert_eq!(desk.write_markers().state.name(), "PrepareAbort");
    assert_eq!(desk.end(producer, true, Older), refused(ProducerFenced));
    desk.stage.reload();
    assert_eq!(desk.init(Some(producer)), Ok(Producer { epoch: 1, ..producer }));
}

#[test]
fn only_an_idle_id_expires() {
    let mut desk = Desk::new();
    let producer = desk.begin_at(0);
    desk.end(producer, true, Older).unwrap();
    desk.stage.advance(2 * WEEK);
    desk.write_markers();
    desk.stage.advance(WEEK);
    assert_eq!(desk.state(), "CompleteCommit");
    desk.stage.advance(Duration::from_hours(2));
    desk.stage.reload();
    assert_eq!((desk.stage.machine.describe(ID), desk.stage.machine.memory_bytes), (None, 0));
    assert_eq!(desk.add(producer, orders([0])), refused(InvalidProducerIdMapping));
    assert_eq!(desk.init(Some(producer)), Ok(Producer::new(101, 0)));
}

#[test]
fn the_last_epoch_ends_with_markers_of_the_old_id_and_hands_out_a_new_one() {
    let mut desk = Desk::new();
    let old = desk.begin_at(LAST_EPOCH);
    let new = Producer::new(101, 0);
    assert_eq!(desk.end(old, true, EpochPerTransaction), Ok(new));
    desk.stage.reload();
    assert_eq!(desk.end(old, true, EpochPerTransaction), Ok(new));
    assert_eq!(desk.add(new, orders([0])), Err(Hold::Markers));
    assert_eq!(desk.write_markers().producer, Producer { epoch: i16::MAX, ..old });
    desk.stage.advance(COMPLETION_DELAY);
    desk.stage.reload();
    assert_eq!(desk.end(old, true, EpochPerTransaction), Ok(new));
    desk.add(new, orders([0])).unwrap();
    assert_eq!(desk.end(old, true, EpochPerTransaction), refused(InvalidProducerIdMapping));
}

#[test]
fn renewing_the_last_epoch_gives_a_new_id_once() {
    let mut desk = Desk::new();
    let old = desk.begin_at(LAST_EPOCH);
    desk.end(old, false, Older).unwrap();
    desk.write_markers();
    for _ in 0..2 {
        assert_eq!(desk.init(Some(old)), Ok(Producer::new(101, 0)));
    }
    assert_eq!(desk.init(None), Ok(Producer::new(101, 1)));
    assert_eq!(desk.init(Some(old)), refused(ProducerFenced));
}

#[test]
fn a_timeout_in_the_last_epoch_waits_for_a_new_id() {
    let mut desk = Desk::new();
    let old = desk.begin_at(LAST_EPOCH);
    desk.stage.advance(Duration::from_secs(70));
    assert_eq!(desk.stage.machine.errands.pop(), Some(Errand::FetchProducerId));
    desk.stage.machine.spare_producer_id = Some(ProducerId(7));
    desk.stage.advance(RETRY_INTERVAL);
    assert_eq!(desk.write_markers().producer.epoch, i16::MAX);
    assert_eq!(desk.end(old, false, EpochPerTransaction), Ok(Producer::new(7, 0)));
}

#[test]
fn a_log_that_takes_no_batches_changes_nothing_and_still_verifies() {
    let mut desk = Desk::new();
    let producer = desk.begin_at(0);
    let before = desk.describe();
    desk.stage.refusal = Some(CoordinatorNotAvailable);
    assert_eq!(desk.end(producer, true, Older), refused(CoordinatorNotAvailable));
    assert_eq!(desk.add(producer, orders([2])), refused(CoordinatorNotAvailable));
    assert_eq!(desk.verify(producer, orders([0])), Ok(Partitions::new()));
    assert_eq!((desk.describe(), &desk.stage.machine.errands), (before, &vec![]));
}

#[test]
fn partitions_ids_and_waiters_are_limited() {
    let mut desk = Desk::new();
    let producer = desk.begin_at(0);
    desk.add(producer, orders(0..130_000)).unwrap();
    assert_eq!(desk.add(producer, orders(130_000..132_000)), refused(PolicyViolation));

    let most = desk.stage.share_bytes / 2 / 32767;
    let mut create = |number: usize| {
        let id = format!("{number:<32767}");
        desk.attempt(|machine, turn| machine.init(&id, TIMEOUT_MS, None, turn))
    };

    assert_eq!((0..most).find_map(|number| create(number).err()), Some(PolicyViolation.into()));
    assert!(create(0).is_ok(), "an id that exists is still served");

    desk.end(producer, true, Older).unwrap();
    let mut wait = || {
        let (waiter, mut woken) = Parked::new();
        desk.stage.machine.await_markers(ID, waiter);
        woken.try_recv().map(|_| woken)
    };
    let mut waiting = Vec::from_iter((0..MAX_REQUESTS_AWAITING_MARKERS).map(|_| wait().unwrap()));
    assert!(wait().is_err());
    waiting.pop();
    assert!(wait().is_ok());
}

/// Requests come from any producer that ever held the id, between markers, timeouts and failovers.
#[test]
fn no_history_changes_a_decision_or_gives_an_epoch_twice() {
    let (mut commits, mut rotations) = (0, 0);
    for seed in 0..200 {
        let (mut desk, mut random) = (Desk::new(), fastrand::Rng::with_seed(seed));
        let mut producers = vec![desk.begin_at(LAST_EPOCH - random.i16(0..12))];
        for _ in 0..60 {
            let before = desk.describe();
            let age = random.usize(..6).saturating_sub(3).min(producers.len() - 1);
            let producer = producers[producers.len() - 1 - age];
            let protocol = if random.bool() { Older } else { EpochPerTransaction };
            let is_unmarked = matches!(before.state, State::Prepared { .. });
            match random.u8(..10) {
                0 => {
                    let newcomer = desk.init(None);
                    assert!(newcomer.iter().all(|it| !producers.contains(it)), "seed {seed}");
                    producers.extend(newcomer);
                }
                1 => producers.extend(desk.init(Some(producer))),
                2..=4 => drop(desk.add(producer, orders([random.i32(0..4)]))),
                5 | 6 => {
                    let commit = random.bool();
                    let next = desk.end(producer, commit, protocol);
                    assert!(next.is_err() || desk.describe().state.outcome() == Some(commit));
                    commits += usize::from(commit && next.is_ok());
                    producers.extend(next);
                }
                7 => desk.stage.advance(Duration::from_secs(random.u64(..90))),
                8 => {
                    let stored = desk.stage.machine.entries[ID].transaction.clone();
                    desk.stage.reload();
                    assert_eq!(desk.describe(), Transaction { renewed_by: None, ..stored });
                    continue;
                }
                _ if is_unmarked => {
                    desk.stage.machine.errands.retain(|it| *it != Errand::FetchProducerId);
                    desk.write_markers();
                    continue;
                }
                _ => {}
            }
            let after = desk.describe();
            assert!(!is_unmarked || after == before, "seed {seed}: {before:?} became {after:?}");
            if before.state == State::Ongoing && after.state.outcome() == Some(true) {
                assert_eq!((producer, &after.partitions), (before.producer, &before.partitions));
            }
        }
        assert!(producers.iter().all(|producer| producer.epoch <= LAST_EPOCH), "seed {seed}");
        rotations += usize::from(desk.describe().producer.id != ProducerId(100));
    }
    assert!(commits > 100 && rotations > 20, "{commits} commits, {rotations} new ids");
}

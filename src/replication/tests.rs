//! What a leader takes and refuses, on one log.

use std::rc::Rc;

use harness::Batch;
use kafka_protocol::ResponseError::{self, *};

use super::{Acks, Guard, Replica};
use crate::config::{BrokerConfig, Settings, TopicConfig};
use crate::metadata::Partition;
use crate::record::{BatchHeader, HEADER_BYTES, Marker, ValidBatch};
use crate::runtime::simulated;
use crate::storage::open_test_log;
use crate::types::{LeaderEpoch, NodeId, ProducerId};

const PRODUCER: ProducerId = ProducerId(7);

/// Node 1 leads nodes 2 and 3, and needs one of them.
fn on_a_leader(story: impl AsyncFnOnce(&Replica) + 'static) {
    simulated::run(0, async move || {
        let (_store, log) = open_test_log("/data").await;
        let broker = BrokerConfig::from_settings(Settings::new()).unwrap().0;
        let config = Rc::new(TopicConfig::resolve(&broker, &Settings::new()));
        let partition = Partition::new([1, 2, 3].map(NodeId).to_vec());
        story(&Replica::new(log, NodeId(1), partition, config)).await;
    });
}

fn change(replica: &Replica, change: impl FnOnce(&mut Partition)) {
    let (mut partition, config) = (replica.partition().clone(), replica.config().clone());
    change(&mut partition);
    replica.follow_metadata(&partition, Rc::new(config));
}

fn batch(flags: i16, epoch: i16, sequence: i32) -> ValidBatch {
    let bytes =
        Batch { flags, ..Batch::of(["value"]).producer(PRODUCER.0, epoch, sequence) }.encode();
    ValidBatch { header: BatchHeader::parse(&bytes).unwrap(), body: bytes.slice(HEADER_BYTES..) }
}

fn write(replica: &Replica, guard: &Guard, epoch: i16, sequence: i32) -> Option<ResponseError> {
    let batch = batch(Batch::TRANSACTIONAL, epoch, sequence);
    replica.append_guarded(&batch, guard, false, Acks::All, 0).err().map(|error| error.code)
}

fn abort(replica: &Replica, producer_epoch: i16, transaction_version: i8) {
    let marker =
        Marker { producer_id: PRODUCER, producer_epoch, coordinator_epoch: 0, commit: false };
    replica.append_marker(marker, transaction_version, 0).unwrap();
}

#[test]
fn batches_behind_a_refused_one_fail_as_it_did() {
    on_a_leader(async |replica| {
        let send = |sequence, now_ms| {
            let appended = replica.append(&batch(0, 0, sequence), Acks::All, now_ms);
            appended.map(|appended| appended.base_offset.0).map_err(|error| error.code)
        };
        change(replica, |partition| partition.isr.truncate(1));
        assert_eq!(send(0, 0), Err(NotEnoughReplicas));
        change(replica, |partition| partition.isr.push(NodeId(2)));
        assert_eq!(send(1, 1), Err(NotEnoughReplicas), "it would overtake the first");
        assert_eq!(send(0, 2), Ok(0));
        assert_eq!(send(0, 3), Ok(0), "a retry skips nothing");
        assert_eq!(send(2, 4_999), Err(NotEnoughReplicas));
        assert_eq!(send(2, 5_000), Err(OutOfOrderSequenceNumber));
        assert_eq!(send(1, 5_001), Ok(1));
    });
}

#[test]
fn a_batch_that_was_not_verified_holds_up_only_its_own_producer() {
    on_a_leader(async |replica| {
        let send = || replica.append(&batch(0, 0, 5), Acks::All, 1).err().map(|error| error.code);
        replica.note_unverified(PRODUCER, NotEnoughReplicas, 0);
        assert_eq!(send(), Some(NotEnoughReplicas));
        replica.note_unverified(PRODUCER, NotEnoughReplicas, -5_000);
        replica.note_unverified(ProducerId(8), NotEnoughReplicas, 0);
        assert_eq!(send(), None);
    });
}

#[test]
fn a_transaction_ends_while_the_table_of_producers_is_full() {
    on_a_leader(async |replica| {
        let mut first = batch(0, 0, 0);
        let refusal = (100..1_000_000).find_map(|id| {
            first.header.producer_id = ProducerId(id);
            replica.append(&first, Acks::All, 0).err()
        });
        assert_eq!(refusal.unwrap().code, ThrottlingQuotaExceeded);
        abort(replica, 0, 1);
    });
}

#[test]
fn only_the_first_write_of_a_transaction_is_verified() {
    on_a_leader(async |replica| {
        let first = replica.guard(PRODUCER, 0).unwrap();
        assert!(first.needs_verification());
        assert_eq!(write(replica, &first, 0, 0), None);
        let second = replica.guard(PRODUCER, 0).unwrap();
        assert!(!second.needs_verification());
        assert!(replica.guard(PRODUCER, 1).unwrap().needs_verification());

        abort(replica, 0, 1);
        assert_eq!(write(replica, &second, 0, 1), Some(InvalidTxnState));
        assert!(replica.guard(PRODUCER, 0).unwrap().needs_verification());
    });
}

#[test]
fn a_write_whose_verification_was_overtaken_is_refused() {
    on_a_leader(async |replica| {
        let guard = replica.guard(PRODUCER, 0).unwrap();
        abort(replica, 0, 1);
        assert_eq!(write(replica, &guard, 0, 0), Some(InvalidTxnState));

        let guard = replica.guard(PRODUCER, 0).unwrap();
        abort(replica, 1, 2);
        assert_eq!(write(replica, &guard, 0, 0), Some(InvalidProducerEpoch));

        let guard = replica.guard(PRODUCER, 1).unwrap();
        change(replica, |partition| partition.leader_epoch = LeaderEpoch(2));
        assert_eq!(write(replica, &guard, 1, 0), Some(NotLeaderOrFollower));
        assert_eq!(replica.log.epoch_of_transaction(PRODUCER), None);
    });
}

#[test]
fn the_marker_of_the_last_transaction_overtakes_no_write_of_the_next() {
    on_a_leader(async |replica| {
        assert_eq!(write(replica, &replica.guard(PRODUCER, 0).unwrap(), 0, 0), None);
        let guard = replica.guard(PRODUCER, 1).unwrap();
        abort(replica, 1, 2);
        assert_eq!(write(replica, &guard, 1, 0), None);
    });
}

#[test]
fn a_marker_that_was_cut_can_be_written_again() {
    on_a_leader(async |replica| {
        assert_eq!(write(replica, &replica.guard(PRODUCER, 0).unwrap(), 0, 0), None);
        let end = replica.log.end_offset();
        abort(replica, 1, 2);
        replica.log.truncate(end).await.unwrap();
        assert_eq!(replica.log.epoch_of_transaction(PRODUCER), Some(0));
        abort(replica, 1, 2);
        assert_eq!(replica.log.epoch_of_transaction(PRODUCER), None);
    });
}

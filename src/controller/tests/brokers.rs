//! Registration, sessions and shutdown.

use std::time::Duration;

use kafka_protocol::ResponseError::*;

use super::cluster::{Cluster, refusal, registration};
use super::*;
use crate::controller::brokers::{Registration, Sender};
use crate::controller::command::Wish;
use crate::controller::{Active, Answer, Command};
use crate::metadata::{Endpoint, Record, encode_records};
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId};

fn wiped(id: i32) -> Registration {
    Registration { raft_id: 99, ..registration(id) }
}

#[test]
fn a_node_id_is_refused_for_as_long_as_its_holder_lives() {
    let mut cluster = Cluster::of(0, &[]);
    let endpoints = vec![Endpoint { listener: "L".into(), host: "first".into(), port: 9092 }];
    cluster.start(Registration { endpoints, ..registration(1) });
    cluster.pass(10_000, &[1]);
    let Answer::Refused { error } = cluster.register(wiped(1)) else { panic!("it was accepted") };
    assert_eq!(error.code, DuplicateBrokerRegistration);
    assert!(
        error
            .message
            .unwrap()
            .contains("node.id=1 belongs to a broker that is running at first:9092")
    );

    cluster.active = Active::new(&cluster.image, cluster.now);
    assert_eq!(refusal(cluster.register(wiped(1))), Some(RequestTimedOut));
    cluster.pass(500, &[1]);
    assert_eq!(refusal(cluster.register(wiped(1))), Some(DuplicateBrokerRegistration));
    cluster.pass(3000, &[]);
    assert_eq!(cluster.register(wiped(1)), Answer::Registered { epoch: BrokerEpoch(2) });
}

#[test]
fn the_controller_s_own_broker_is_fenced_for_silence_only_if_there_is_another() {
    for (brokers, heard, is_fenced) in [(1, &[][..], false), (2, &[2], true)] {
        let mut cluster = Cluster::of(brokers, &[("node.id", "1")]);
        cluster.pass(10_000, heard);
        assert_eq!(cluster.is_fenced(1), is_fenced);
    }
}

#[test]
fn a_restart_replaces_the_last_run_at_once_and_never_leads_in_its_epoch() {
    let mut cluster = Cluster::with_replicas(&[1]);
    let old = cluster.sender(1);
    cluster.register(registration(1));
    cluster.expect(-1, &[], &[1]);
    cluster.heartbeat(1);
    cluster.expect(1, &[1], &[]);
    assert_eq!(cluster.partition().leader_epoch, LeaderEpoch(2));

    let mut stopping =
        |sender| refusal(cluster.ask(Command::Heartbeat { sender, wish: Wish::Stop }));
    assert_eq!(stopping(old), Some(StaleBrokerEpoch));
    // A controller that lacks a registration must not end the broker that made it.
    assert_eq!(stopping(Sender { epoch: BrokerEpoch(3), ..old }), Some(NotController));
    assert!(!cluster.is_fenced(1));
}

#[test]
fn a_repeated_or_late_registration_changes_nothing() {
    let mut cluster = Cluster::of(0, &[]);
    let registration = Registration { run_id: 77, ..registration(1) };
    let command = Command::Register { registration: registration.clone(), replaces: None };
    let answer = cluster.ask(command.clone());
    assert_eq!((cluster.ask(command.clone()), cluster.entry.len()), (answer, 0));
    cluster.start(registration);
    let must_replace = Answer::MustReplace { epoch: Some(BrokerEpoch(2)) };
    assert_eq!((cluster.ask(command), cluster.entry.len()), (must_replace, 0));
}

#[test]
fn a_silent_broker_is_fenced_until_it_has_caught_up() {
    let mut cluster = Cluster::of(2, &[]);
    cluster.pass(2750, &[2]);
    assert!(!cluster.is_fenced(1));
    cluster.pass(250, &[2]);
    assert!(cluster.is_fenced(1) && !cluster.is_fenced(2));
    for fencings_seen in [None, Some(0)] {
        cluster.wish(1, Wish::Serve { fencings_seen });
        assert!(cluster.is_fenced(1));
    }
    cluster.wish(1, Wish::Serve { fencings_seen: Some(1) });
    assert!(!cluster.is_fenced(1));
    cluster.heartbeat(1);
    assert_eq!(cluster.entry, []);
}

#[test]
fn a_controller_that_was_held_up_does_not_blame_the_brokers() {
    let mut cluster = Cluster::of(1, &[]);
    cluster.tick_after(Duration::from_secs(60));
    assert!(!cluster.is_fenced(1));
}

#[test]
fn brokers_that_fall_silent_together_all_stay_eligible() {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
    cluster.pass(3000, &[]);
    cluster.expect(-1, &[], &[1, 2, 3]);
}

#[test]
fn a_broker_that_shuts_down_hands_over_what_it_can_and_keeps_the_rest_to_the_end() {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
    cluster.wish(1, Wish::HandOver);
    cluster.expect(2, &[2, 3], &[]);
    assert!(!cluster.is_fenced(1));
    cluster.set_isr(&[1, 2, 3]);
    cluster.wish(3, Wish::HandOver);
    cluster.wish(2, Wish::HandOver);
    cluster.expect(2, &[2], &[3]);
    cluster.wish(2, Wish::Stop);
    cluster.heartbeat(2);
    cluster.expect(-1, &[], &[3, 2]);
    assert!(cluster.is_fenced(2));
}

#[test]
fn a_wiped_disk_is_recognised_even_after_unregistering() {
    for (unregisters, comes_back, leader) in
        [(false, wiped(1), -1), (true, wiped(1), -1), (true, registration(1), 1)]
    {
        let mut cluster = Cluster::with_replicas(&[1]);
        cluster.kill(&[1]);
        if unregisters {
            let command = Command::Unregister { id: NodeId(1) };
            assert_eq!(cluster.ask(command.clone()), Answer::Done);
            assert_eq!(refusal(cluster.ask(command)), Some(BrokerIdNotRegistered));
            assert_eq!(refusal(cluster.heartbeat(1)), Some(StaleBrokerEpoch));
        }
        cluster.start(comes_back);
        assert_eq!((cluster.partition().leader.0, cluster.sender(1).epoch.0), (leader, 2));
    }
}

#[test]
fn fencing_records_only_the_partitions_of_that_broker() {
    let mut cluster = Cluster::of(2, &[]);
    let request = creating([topic("t", 10_000).with_replication_factor(1)]);
    cluster.ask(Command::CreateTopics { request });
    cluster.kill(&[1]);
    let [_, Record::ChangePartitions { changes, .. }] = &cluster.entry[..] else { panic!() };
    assert_eq!(changes.len(), 5000);
    assert!(cluster.entry.iter().all(Record::is_upkeep));
    assert!(encode_records(cluster.entry).len() < 5000 * 60);
}

//! Moving replicas.

use kafka_protocol::ResponseError::*;

use super::cluster::{Cluster, nodes, numbers, refusal};
use super::*;
use crate::controller::Command;
use crate::types::LeaderEpoch;

/// The replicas, those being added, and those being removed.
#[track_caller]
fn expect(cluster: &Cluster, expected: [&[i32]; 3]) {
    let found = cluster.partition();
    assert_eq!([&found.replicas, &found.adding, &found.removing].map(|it| numbers(it)), expected);
}

#[test]
fn it_finishes_when_the_new_replicas_are_in_sync() {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
    assert_eq!(cluster.reassign(Some(&[5, 4, 3])), None);
    cluster.set_isr(&[1, 2, 3, 4]);
    expect(&cluster, [&[5, 4, 3, 1, 2], &[5, 4], &[1, 2]]);
    assert_eq!(cluster.partition().leader_epoch, LeaderEpoch(0));
    cluster.set_isr(&[1, 2, 3, 4, 5]);
    expect(&cluster, [&[5, 4, 3], &[], &[]]);
    cluster.expect(5, &[5, 4, 3], &[]);
    assert_eq!(cluster.partition().leader_epoch, LeaderEpoch(1));
}

#[test]
fn it_waits_until_the_remaining_replicas_meet_the_minimum() {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
    cluster.set_on_topic("min.insync.replicas", "2");
    cluster.set_isr(&[1, 3]);
    cluster.reassign(Some(&[1, 2]));
    expect(&cluster, [&[1, 2, 3], &[], &[3]]);
    cluster.set_isr(&[1, 2, 3]);
    expect(&cluster, [&[1, 2], &[], &[]]);
    assert_eq!(cluster.partition().leader_epoch, LeaderEpoch(1));
}

#[test]
fn a_new_order_takes_effect_at_once_and_moves_no_leader() {
    let mut cluster = Cluster::with_replicas(&[1, 2]);
    cluster.reassign(Some(&[2, 1]));
    expect(&cluster, [&[2, 1], &[], &[]]);
    cluster.expect(1, &[1, 2], &[]);
}

#[test]
fn a_second_target_drops_what_has_not_caught_up() {
    let mut cluster = Cluster::with_replicas(&[1]);
    cluster.reassign(Some(&[2, 3, 4]));
    cluster.set_isr(&[1, 2]);
    cluster.reassign(Some(&[4, 5]));
    expect(&cluster, [&[4, 5, 2, 1], &[4, 5], &[2, 1]]);
}

#[test]
fn cancelling_restores_the_replicas_unless_that_loses_records() {
    let mut cluster = Cluster::with_replicas(&[1]);
    assert_eq!(cluster.reassign(None), Some(NoReassignmentInProgress));
    cluster.reassign(Some(&[2, 3]));
    cluster.set_isr(&[1, 2]);
    cluster.kill(&[1]);
    assert_eq!(cluster.reassign(None), Some(InvalidReplicaAssignment));
    cluster.heartbeat(1);
    cluster.set_isr(&[1, 2]);
    assert_eq!(cluster.reassign(None), None);
    expect(&cluster, [&[1], &[], &[]]);
    cluster.expect(1, &[1], &[]);
}

#[test]
fn a_faulty_request_changes_nothing() {
    let mut cluster = Cluster::with_replicas(&[1, 2]);
    for (topic, index, target, error) in [
        ("t", 0, &[][..], InvalidReplicaAssignment),
        ("t", 0, &[3, 3], InvalidReplicaAssignment),
        ("t", 0, &[1, 6], InvalidReplicaAssignment),
        ("t", 0, &[1, 2, 3], InvalidReplicationFactor),
        ("t", 1, &[1, 3], UnknownTopicOrPartition),
        ("t", -1, &[1, 3], UnknownTopicOrPartition),
        ("other", 0, &[1, 3], UnknownTopicOrPartition),
    ] {
        let targets = vec![(name(topic), vec![(index, Some(nodes(target)))])];
        let answer =
            cluster.ask(Command::Reassign { targets, may_change_replication_factor: false });
        assert_eq!((refusal(answer), cluster.entry.len()), (Some(error), 0), "{target:?}");
    }
}

//! Leaders, the ISR and eligible leader replicas.

use kafka_protocol::ResponseError::*;

use super::cluster::{Cluster, nodes, registration};
use super::*;
use crate::controller::brokers::Registration;
use crate::controller::{Answer, Command, Election, IsrChange, Resource};
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, PartitionEpoch};

fn unflushed(id: i32) -> Registration {
    Registration { may_have_lost_data: true, ..registration(id) }
}

/// Broker 1 left first and may lack records. 2 and 3 are eligible.
fn all_down() -> Cluster {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
    cluster.kill(&[1]);
    cluster.expect(2, &[2, 3], &[]);
    cluster.kill(&[2]);
    cluster.expect(3, &[3], &[2]);
    cluster.kill(&[3]);
    cluster
}

#[test]
fn only_an_eligible_replica_ends_an_outage() {
    let mut cluster = all_down();
    cluster.start(registration(1));
    cluster.expect(-1, &[], &[2, 3]);
    cluster.start(registration(2));
    cluster.expect(2, &[2], &[3]);
    cluster.set_isr(&[2, 1]);
    cluster.expect(2, &[1, 2], &[]);
}

#[test]
fn a_replica_that_did_not_flush_waits_until_no_better_one_can_exist() {
    let mut cluster = all_down();
    cluster.start(registration(1));
    cluster.start(unflushed(3));
    cluster.expect(-1, &[], &[2]);
    cluster.register(unflushed(2));
    cluster.expect(3, &[3], &[]);
    assert_eq!(cluster.partition().last_known, nodes(&[2]));
}

#[test]
fn an_unclean_election_needs_the_setting_or_a_request() {
    let ways: [fn(&mut Cluster); 3] = [
        |it| it.set_on_topic("unclean.leader.election.enable", "true"),
        |it| it.set(Resource::Cluster, "unclean.leader.election.enable", Some("true")),
        |it| assert_eq!(it.elect(Election::Unclean), None),
    ];
    for allow in ways {
        let mut cluster = all_down();
        assert_eq!(cluster.elect(Election::Unclean), Some(EligibleLeadersNotAvailable));
        cluster.start(registration(1));
        allow(&mut cluster);
        cluster.expect(1, &[1], &[]);
        assert_eq!(cluster.elect(Election::Unclean), Some(ElectionNotNeeded));
    }
}

#[test]
fn lowering_the_minimum_ends_eligibility_in_the_same_entry() {
    for resource in [Resource::Topic("t".into()), Resource::Cluster, Resource::Broker(NodeId(1))] {
        let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
        cluster.set_isr(&[1]);
        cluster.expect(1, &[1], &[2, 3]);
        cluster.set(resource, "min.insync.replicas", Some("1"));
        cluster.expect(1, &[1], &[]);
    }
}

#[test]
fn the_minimum_is_that_of_the_brokers_and_not_of_the_controller() {
    let mut cluster = Cluster::of(2, &[("min.insync.replicas", "3")]);
    cluster.start(Registration { min_insync_replicas: Some(1), ..registration(3) });
    cluster.create(&[3, 2, 1]);
    cluster.set_isr(&[3]);
    cluster.expect(3, &[3], &[]);
}

#[test]
fn a_refused_isr_change_moves_the_partition_epoch_and_a_stale_one_does_not() {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3, 4]);
    cluster.kill(&[3]);
    cluster.report_offline(4);
    cluster.set_isr(&[1]);
    let before = cluster.partition().clone();
    let valid = cluster.isr_change(&[1, 2]);
    cluster.propose(IsrChange { leader_epoch: LeaderEpoch(9), ..valid.clone() });
    cluster.propose(IsrChange { partition_epoch: PartitionEpoch(0), ..valid.clone() });
    cluster.ask(Command::AlterIsr { sender: cluster.sender(2), changes: vec![valid] });
    assert_eq!(*cluster.partition(), before);

    let mut of_an_earlier_run = cluster.isr_change(&[1, 2]);
    of_an_earlier_run.isr[1].1 = BrokerEpoch(0);
    cluster.propose(of_an_earlier_run);
    for isr in [&[1, 3][..], &[1, 4], &[1, 5], &[2], &[]] {
        cluster.set_isr(isr);
    }
    cluster.expect(1, &[1], &[2]);
    assert_eq!(cluster.partition().partition_epoch.0, before.partition_epoch.0 + 6);
    assert_eq!(cluster.partition().leader_epoch, LeaderEpoch(0));
}

#[test]
fn an_offline_replica_is_never_elected_and_is_rebuilt_only_from_a_leader() {
    let mut cluster = all_down();
    cluster.start(Registration { offline: vec![cluster.id()], ..registration(3) });
    assert_eq!(cluster.elect(Election::Unclean), Some(EligibleLeadersNotAvailable));
    assert_eq!(cluster.rebuild(3), Some(LeaderNotAvailable));
    cluster.start(registration(2));
    assert_eq!(cluster.rebuild(2), Some(LeaderNotAvailable));
    let epoch = cluster.partition().leader_epoch;
    assert_eq!(cluster.rebuild(3), None);
    cluster.expect(2, &[2], &[]);
    assert!(cluster.partition().offline.is_empty() && cluster.partition().leader_epoch > epoch);

    cluster.report_offline(2);
    cluster.expect(-1, &[], &[2]);
    cluster.start(registration(2));
    cluster.expect(2, &[2], &[]);
}

#[test]
fn the_preferred_leader_returns_on_request() {
    let mut cluster = Cluster::with_replicas(&[1, 2]);
    assert_eq!(cluster.elect(Election::Preferred), Some(ElectionNotNeeded));
    cluster.start(registration(1));
    assert_eq!(cluster.elect(Election::Preferred), Some(PreferredLeaderNotAvailable));
    cluster.set_isr(&[1, 2]);
    for elected in [vec![(0, Ok(()))], vec![]] {
        let answer =
            cluster.ask(Command::ElectLeaders { election: Election::Preferred, partitions: None });
        assert_eq!(answer, Answer::PartitionsChanged { outcomes: vec![(name("t"), elected)] });
        cluster.expect(1, &[1, 2], &[]);
    }
}

#[test]
fn the_preferred_leader_returns_by_itself_unless_that_is_switched_off() {
    for (enabled, leader) in [("true", 1), ("false", 2)] {
        let interval = ("leader.imbalance.check.interval.seconds", "5");
        let mut cluster = Cluster::of(2, &[interval, ("auto.leader.rebalance.enable", enabled)]);
        cluster.create(&[1, 2]);
        cluster.start(registration(1));
        cluster.set_isr(&[1, 2]);
        cluster.pass(4750, &[1, 2]);
        cluster.expect(2, &[1, 2], &[]);
        cluster.pass(250, &[1, 2]);
        cluster.expect(leader, &[1, 2], &[]);
    }
}

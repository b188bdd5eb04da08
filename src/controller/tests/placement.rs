//! Where new partitions go.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError::*;

use super::cluster::{Cluster, refusal, registration};
use super::*;
use crate::controller::Command;
use crate::controller::brokers::Registration;
use crate::metadata::Partition;
use crate::types::NodeId;

/// A broker for each letter, which is its rack.
fn in_racks(racks: &str) -> Cluster {
    let mut cluster = Cluster::of(0, &[]);
    for (rack, id) in racks.chars().zip(1..) {
        cluster.start(Registration { rack: Some(rack.into()), ..registration(id) });
    }
    cluster
}

fn create(cluster: &mut Cluster, topics: i32, each: i32) -> Result<Vec<Partition>, ResponseError> {
    let request = creating((0..topics).map(|number| topic(&format!("t{number}"), each)));
    let partitions =
        |it: &Cluster| it.image.topics().flat_map(|it| it.partitions.clone()).collect();
    refusal(cluster.ask(Command::CreateTopics { request })).map_or(Ok(partitions(cluster)), Err)
}

fn counts(ids: impl Iterator<Item = NodeId>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    ids.for_each(|id| *counts.entry(id).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn replicas_span_the_racks_and_leaders_and_replicas_are_even() {
    for racks in ["aaa", "aaaaa", "abc", "aabbcc", "aabb", "abcd", "aaabbbccc"] {
        for (topics, each) in [(1, 360), (360, 1), (30, 12)] {
            let partitions = create(&mut in_racks(racks), topics, each).unwrap();
            let rack_count = BTreeSet::from_iter(racks.bytes()).len();
            for partition in &partitions {
                let spanned =
                    partition.replicas.iter().map(|id| racks.as_bytes()[id.0 as usize - 1]);
                assert_eq!(BTreeSet::from_iter(spanned).len(), rack_count.min(3), "{racks}");
                assert_eq!(BTreeSet::from_iter(&partition.replicas).len(), 3);
            }
            let share = 360 / racks.len();
            assert_eq!(counts(partitions.iter().map(|it| it.leader)), vec![share; racks.len()]);
            let loads = counts(partitions.iter().flat_map(|it| it.replicas.clone()));
            let is_even = loads.iter().all(|load| load.abs_diff(3 * share) <= 3 * share / 10);
            assert!(is_even, "{racks}, {topics} topics: {loads:?}");
        }
    }
}

#[test]
fn a_brokers_partitions_fail_over_to_all_the_others() {
    let partitions = create(&mut Cluster::of(3, &[]), 1, 60).unwrap();
    let led = partitions.iter().filter(|partition| partition.leader == NodeId(1));
    let successors = counts(led.map(|partition| partition.replicas[1]));
    assert!(successors.len() == 2 && successors.iter().all(|&count| count >= 7), "{successors:?}");
}

#[test]
fn a_fenced_broker_gets_replicas_only_when_the_others_are_too_few() {
    for brokers in [3, 4] {
        let mut cluster = Cluster::of(brokers, &[]);
        cluster.kill(&[1]);
        for partition in create(&mut cluster, 1, 12).unwrap() {
            assert_eq!(partition.replicas.len(), 3);
            assert_eq!(partition.replicas.contains(&NodeId(1)), brokers == 3);
            assert!(
                !partition.isr.contains(&NodeId(1)) && partition.leader == partition.replicas[0]
            );
        }
        assert_eq!(cluster.create(&[1]), Some(InvalidReplicaAssignment));
        assert_eq!(cluster.create(&[1, 2]), None);
        cluster.expect(2, &[2], &[]);
    }
    let mut cluster = Cluster::of(1, &[]);
    cluster.kill(&[1]);
    assert_eq!(create(&mut cluster, 1, 1), Err(InvalidReplicationFactor));
}

#[test]
fn the_default_factor_is_not_lowered_while_a_cluster_is_still_forming() {
    let settings = [
        ("controller.quorum.voters", "1@one:9093,2@two:9093,3@three:9093"),
        ("process.roles", "broker"),
        ("controller.listener.names", "CONTROLLER"),
        ("listeners", "PLAINTEXT://four:9092"),
        ("node.id", "4"),
    ];
    assert_eq!(create(&mut Cluster::of(2, &settings), 1, 1), Err(InvalidReplicationFactor));
}

#[test]
fn replicas_that_miss_a_new_partition_are_eligible_only_while_it_cannot_commit() {
    for (down, eligible) in [(&[1][..], 0), (&[1, 2], 2)] {
        let mut cluster = Cluster::of(3, &[]);
        cluster.kill(down);
        assert_eq!(create(&mut cluster, 1, 1).unwrap()[0].eligible.len(), eligible);
    }
}

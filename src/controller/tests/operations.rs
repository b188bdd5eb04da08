//! The pure operations.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopicConfig,
};
use kafka_protocol::messages::{BrokerId, CreatePartitionsRequest};

use super::*;
use crate::config::{Alteration, Settings};
use crate::controller::create_partitions::create_partitions;
use crate::controller::create_topics::create_topics;
use crate::controller::delete_topics::delete_topics;
use crate::controller::settings::alter_settings;
use crate::controller::{Draft, Resource, brokers};
use crate::metadata::Image;
use crate::types::NodeId;
use crate::types::limits::{MAX_NEW_PARTITIONS_PER_REQUEST, MAX_PARTITIONS};

/// Brokers numbered from 1, and the topic `old.one` with two partitions.
fn cluster(broker_count: i32, settings: &[(&str, &str)]) -> Draft {
    let mut draft = Draft::new(Image::default(), config(settings), 1);
    for id in (1..=broker_count).map(NodeId) {
        brokers::register(&mut draft, super::cluster::registration(id.0));
        brokers::unfence(&mut draft, id);
    }
    create_topics(&mut draft, &creating([topic("old.one", 2).with_replication_factor(1)])).unwrap();
    Draft::new(draft.image().clone(), config(settings), 1)
}

fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

fn assigned(assignments: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = assignments.iter().map(|&(index, ids)| {
        let assignment = CreatableReplicaAssignment::default().with_partition_index(index);
        assignment.with_broker_ids(broker_ids(ids))
    });
    topic("new", -1).with_assignments(assignments.collect())
}

fn with_setting(name: &'static str, value: Option<&'static str>) -> CreatableTopic {
    let setting = CreatableTopicConfig::default().with_name(name.into());
    topic("new", 1).with_configs(vec![setting.with_value(value.map(StrBytes::from))])
}

fn growing(text: &str, count: i32, assignments: Option<&[&[i32]]>) -> CreatePartitionsRequest {
    let assignment =
        |ids: &&_| CreatePartitionsAssignment::default().with_broker_ids(broker_ids(ids));
    let topic = CreatePartitionsTopic::default().with_name(name(text)).with_count(count);
    let topic = topic.with_assignments(assignments.map(|all| all.iter().map(assignment).collect()));
    CreatePartitionsRequest::default().with_topics(vec![topic])
}

fn replicas(draft: &Draft, topic: &str) -> Vec<Vec<i32>> {
    let partitions = &draft.image().topic(topic).unwrap().partitions;
    partitions.iter().map(|it| it.replicas.iter().map(|node| node.0).collect()).collect()
}

#[test]
fn a_faulty_topic_gets_kafkas_code_and_leaves_no_record() {
    let bad_names = ["", ".", "..", "a/b", "a b", "é", "old_one", &"x".repeat(250)];
    let bad_names = bad_names.map(|name| (topic(name, 1), InvalidTopicException));
    let others = [
        (topic("old.one", 0), TopicAlreadyExists),
        (topic("__cluster_metadata", 1), InvalidRequest),
        (topic("new", 0), InvalidPartitions),
        (topic("new", -2), InvalidPartitions),
        (topic("new", 0).with_replication_factor(0), InvalidReplicationFactor),
        (topic("new", 1).with_replication_factor(3), InvalidReplicationFactor),
        (with_setting("no.such.setting", Some("1")).with_num_partitions(0), InvalidConfig),
        (with_setting("retention.ms", None), InvalidConfig),
        (assigned(&[(0, &[1])]).with_num_partitions(1), InvalidRequest),
        (assigned(&[(1, &[1])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[1]), (0, &[1])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[1, 1])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[3])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), InvalidReplicaAssignment),
    ];
    for (wanted, code) in bad_names.into_iter().chain(others) {
        let (mut draft, request) = (cluster(2, &[]), creating([wanted]));
        assert_eq!(
            errors(create_topics(&mut draft, &request).unwrap()),
            [Some(code)],
            "{request:?}"
        );
        assert_eq!(draft.into_records(), []);
    }
}

#[test]
fn the_topics_of_one_request_are_checked_against_each_other() {
    let request =
        creating(["twice", "a.b", "twice", "a_b", &"x".repeat(249)].map(|it| topic(it, 1)));
    let outcomes = create_topics(&mut cluster(1, &[]), &request).unwrap();
    assert_eq!(errors(outcomes), [Some(InvalidRequest), None, Some(InvalidTopicException), None]);
}

#[test]
fn replicas_follow_the_assignments_or_the_defaults() {
    let created = |broker_count, settings, wanted| {
        let mut draft = cluster(broker_count, settings);
        let outcome = create_topics(&mut draft, &creating([wanted])).unwrap().remove(0).1;
        outcome.map(|_| replicas(&draft, "new")).map_err(|error| error.code)
    };
    assert_eq!(created(1, &[], topic("new", -1)).unwrap(), [[1]]);
    let two = [("num.partitions", "2")];
    assert_eq!(created(4, &two, topic("new", -1)).unwrap(), [[3, 1, 2], [4, 1, 2]]);
    assert_eq!(created(2, &[], assigned(&[(1, &[1]), (0, &[2])])).unwrap(), [[2], [1]]);
    let never_lowered = [("default.replication.factor", "3")];
    assert_eq!(created(1, &never_lowered, topic("new", 1)), Err(InvalidReplicationFactor));
}

#[test]
fn partitions_are_limited_per_request_and_in_total() {
    let most = MAX_NEW_PARTITIONS_PER_REQUEST as i32;
    let mut draft = cluster(1, &[]);
    for counts in [[most, 1], [i32::MAX, i32::MAX]] {
        let request = creating([topic("a", counts[0]), topic("b", counts[1])]);
        assert_eq!(create_topics(&mut draft, &request).unwrap_err().code, PolicyViolation);
    }
    let request = growing("old.one", most + 3, None);
    assert_eq!(create_partitions(&mut draft, &request).unwrap_err().code, PolicyViolation);
    while let room @ 1.. = (MAX_PARTITIONS - draft.image().partition_count()) as i32 {
        let request = creating([topic(&format!("t{room}"), room.min(most))]);
        assert_eq!(errors(create_topics(&mut draft, &request).unwrap()), [None]);
    }
    let outcomes = create_topics(&mut draft, &creating([assigned(&[(0, &[1])])])).unwrap();
    assert_eq!(errors(outcomes), [Some(PolicyViolation)]);
    let outcomes = create_partitions(&mut draft, &growing("old.one", 3, None)).unwrap();
    assert_eq!(errors(outcomes), [Some(PolicyViolation)]);
}

#[test]
fn partitions_are_only_ever_added() {
    let mut draft = cluster(2, &[]);
    for (request, error) in [
        (growing("missing", 3, None), Some(UnknownTopicOrPartition)),
        (growing("old.one", 2, None), Some(InvalidPartitions)),
        (growing("old.one", i32::MIN, None), Some(InvalidPartitions)),
        (growing("old.one", 4, Some(&[&[1]])), Some(InvalidReplicaAssignment)),
        (growing("old.one", 3, Some(&[&[1, 2]])), Some(InvalidReplicaAssignment)),
        (growing("old.one", 3, Some(&[&[2]])), None),
        (growing("old.one", 5, None), None),
    ] {
        assert_eq!(
            errors(create_partitions(&mut draft, &request).unwrap()),
            [error],
            "{request:?}"
        );
    }
    assert_eq!(replicas(&draft, "old.one"), [[1], [2], [2], [2], [1]]);
}

#[test]
fn a_dry_run_or_a_change_to_nothing_leaves_no_record() {
    let mut draft = cluster(1, &[]);
    let request = creating([topic("new", 1), topic("old.one", 1)]).with_validate_only(true);
    let outcomes = create_topics(&mut draft, &request).unwrap();
    assert_eq!(errors(outcomes), [None, Some(TopicAlreadyExists)]);
    assert_eq!(draft.into_records(), []);

    let mut draft = cluster(1, &[]);
    let request = growing("old.one", 3, None).with_validate_only(true);
    assert_eq!(errors(create_partitions(&mut draft, &request).unwrap()), [None]);
    brokers::unfence(&mut draft, NodeId(1));
    let unchanged = vec![(Resource::Cluster, Alteration::Replace(Settings::new()))];
    assert_eq!(errors(alter_settings(&mut draft, unchanged, false)), [None]);
    assert_eq!(draft.into_records(), []);
}

#[test]
fn a_topic_is_deleted_only_when_it_is_named_once() {
    let id = cluster(1, &[]).image().topic("old.one").unwrap().id;
    let both = (Some(name("old.one")), id);
    for (wanted, error) in [
        (vec![by_name("old.one")], None),
        (vec![(None, id)], None),
        (vec![by_name("old_one")], Some(UnknownTopicOrPartition)),
        (vec![(None, TopicId(uuid::Uuid::max()))], Some(UnknownTopicId)),
        (vec![(None, TopicId::default())], Some(InvalidRequest)),
        (vec![both.clone()], Some(InvalidRequest)),
        (vec![(None, id), (None, id)], Some(InvalidRequest)),
        (vec![(None, id), by_name("old.one")], Some(InvalidRequest)),
    ] {
        let mut draft = cluster(1, &[]);
        let outcomes = delete_topics(&mut draft, &wanted).unwrap();
        assert!(error.is_some() || outcomes[0].0 == both);
        assert_eq!(errors(outcomes), [error], "{wanted:?}");
        assert_eq!(draft.image().was_deleted(id), error.is_none());
    }
    let mut draft = cluster(1, &[("delete.topic.enable", "false")]);
    assert_eq!(delete_topics(&mut draft, &[(None, id)]).unwrap_err().code, TopicDeletionDisabled);
}

#[test]
fn a_recreated_topic_has_a_new_id_even_if_the_same_is_drawn() {
    let mut draft = cluster(1, &[]);
    let first_id = draft.image().topic("old.one").unwrap().id;
    delete_topics(&mut draft, &[by_name("old.one")]).unwrap();
    create_topics(&mut draft, &creating([topic("old.one", 1)])).unwrap();
    assert_ne!(draft.image().topic("old.one").unwrap().id, first_id);
}

#[test]
fn settings_reach_the_resource_that_is_named() {
    let settings = |name: &str, value: &str| Settings::from([(name.into(), value.into())]);
    let changes = [
        (Resource::Topic("old.one".into()), settings("retention.ms", "1")),
        (Resource::Broker(NodeId(1)), settings("log.retention.ms", "2")),
        (Resource::Cluster, settings("log.retention.ms", "3")),
        (Resource::Topic("old.one".into()), settings("retention.ms", "soon")),
        (Resource::Topic("missing".into()), Settings::new()),
        (Resource::Broker(NodeId(2)), Settings::new()),
    ];
    let replacing = changes.clone().map(|(it, settings)| (it, Alteration::Replace(settings)));
    let mut dry_run = cluster(1, &[]);
    alter_settings(&mut dry_run, replacing.to_vec(), true);
    assert_eq!(dry_run.into_records(), []);

    let mut draft = cluster(1, &[]);
    let refusals = [InvalidConfig, UnknownTopicOrPartition, BrokerIdNotRegistered].map(Some);
    let outcomes = alter_settings(&mut draft, replacing.to_vec(), false);
    assert_eq!(errors(outcomes), [[None; 3], refusals].concat());
    assert_eq!(draft.image().topic("old.one").unwrap().settings, changes[0].1);
    assert_eq!(draft.image().broker_settings(NodeId(1)), &changes[1].1);
    assert_eq!(draft.image().cluster_settings(), &changes[2].1);
}

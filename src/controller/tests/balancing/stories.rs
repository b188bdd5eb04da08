use super::*;
use crate::config::{
    Alteration, DECOMMISSIONED_BROKERS, DRAINED_BROKERS, Operation, UNPINNED_TOPICS,
};
use crate::controller::tests::cluster::{nodes, numbers};
use crate::controller::{Active, Answer, Election, obstacles};

/// Three brokers with twelve partitions, and a fourth that has just joined.
fn growing() -> Cluster {
    let mut cluster = Cluster::of(3, &[DELAY]);
    cluster.add_topic("t", 12, 3);
    cluster.add_broker(4, None);
    cluster
}

/// The same, with the first moves under way.
fn moving() -> Cluster {
    let mut cluster = growing();
    assert!(!cluster.is_idle());
    cluster
}

fn obstacle(cluster: &Cluster, id: i32) -> String {
    obstacles(&cluster.image).remove(&NodeId(id)).unwrap_or_default()
}

#[test]
fn a_new_broker_gets_its_share_of_each_topic_after_the_delay_by_the_fewest_moves() {
    let mut cluster = growing();
    assert_eq!(cluster.add_topic("empty", 4, 4), None);
    assert!((0..7).all(|_| !cluster.balance()));
    let mut moves = 0;
    while !cluster.is_idle() {
        assert!(cluster.moves().len() <= 8 && cluster.moves().iter().all(|it| it.is_balancing));
        moves += cluster.moves().len();
        cluster.copy(|| true);
    }
    assert_eq!(
        (moves, cluster.replica_counts(), cluster.leader_counts()),
        (9, vec![13; 4], vec![4; 4])
    );
    assert!(cluster.image.topics().all(|topic| topic.settings.is_empty()));
    assert!(cluster.image.cluster_settings().is_empty());
}

#[test]
fn every_topic_spreads_and_not_only_the_first() {
    let mut cluster = Cluster::of(3, &[DELAY]);
    for (name, partitions) in [("a", 48), ("b", 12), ("c", 24)] {
        cluster.add_topic(name, partitions, 3);
    }
    cluster.add_broker(4, None);
    cluster.settle();
    for topic in cluster.image.topics() {
        let (all, new) = (&topic.partitions, NodeId(4));
        let held = all.iter().filter(|it| it.replicas.contains(&new)).count();
        let led = all.iter().filter(|it| it.leader == new).count();
        assert!(
            held.abs_diff(all.len() * 3 / 4) <= 1 && led.abs_diff(all.len() / 4) <= 1,
            "{held} {led}"
        );
    }
}

#[test]
fn the_leaders_of_each_topic_spread_even_where_the_totals_are_even() {
    let mut cluster = Cluster::of(2, &[DELAY]);
    for (topic, replicas) in [("a", [1, 2]), ("b", [2, 1])] {
        cluster.add_topic(topic, 4, 2);
        let targets =
            vec![(name(topic), Vec::from_iter((0..4).map(|it| (it, Some(nodes(&replicas))))))];
        cluster.ask(Command::Reassign { targets, may_change_replication_factor: true });
    }
    cluster.set_on_cluster(UNPINNED_TOPICS, "*");
    cluster.settle();
    for topic in cluster.image.topics() {
        assert_eq!(topic.partitions.iter().filter(|it| it.replicas[0] == NodeId(1)).count(), 2);
    }
}

#[test]
fn nothing_moves_while_a_broker_is_down_or_catching_up() {
    let mut cluster = growing();
    cluster.kill(&[2]);
    assert!(cluster.is_idle());
    cluster.start(registration(2));
    assert!(cluster.is_idle());
    cluster.settle();
    assert_eq!(cluster.replica_counts(), [9; 4]);
}

#[test]
fn moves_outlast_a_restart_and_a_failover_but_not_an_outage_of_their_target() {
    let before = growing().partitions();
    let mut cluster = moving();
    let moves = cluster.moves().len();
    cluster.kill(&[4]);
    assert!((0..7).all(|_| !cluster.balance()));
    cluster.start(registration(4));
    cluster.active = Active::new(&cluster.image, cluster.now);
    assert!(cluster.is_idle());
    assert_eq!(cluster.moves().len(), moves);

    cluster.kill(&[4]);
    cluster.settle();
    let replicas =
        |all: BTreeMap<_, Partition>| Vec::from_iter(all.into_values().map(|it| it.replicas));
    assert_eq!(replicas(cluster.partitions()), replicas(before));
}

#[test]
fn switching_off_calls_moves_off_but_a_broker_is_still_emptied() {
    let mut cluster = moving();
    cluster.set_on_cluster("hotspool.balancing.enable", "false");
    assert!(cluster.balance() && cluster.is_idle());
    assert_eq!(cluster.replica_counts(), [12, 12, 12, 0]);
    cluster.set_on_cluster(DECOMMISSIONED_BROKERS, "1");
    cluster.settle();
    assert_eq!(cluster.replica_counts(), [0, 12, 12, 12]);
}

#[test]
fn what_an_operator_has_placed_or_cancelled_stays_until_it_is_unpinned() {
    let mut cluster = Cluster::of(4, &[DELAY]);
    cluster.add_topic("t", 8, 1);
    let targets = vec![(name("t"), Vec::from_iter((0..8).map(|it| (it, Some(nodes(&[1]))))))];
    cluster.ask(Command::Reassign { targets, may_change_replication_factor: true });
    assert!(cluster.moves().iter().all(|partition| !partition.is_balancing));
    cluster.settle();
    assert_eq!(cluster.replica_counts(), [8, 0, 0, 0]);
    cluster.set_on_cluster(UNPINNED_TOPICS, "other, t");
    cluster.settle();
    assert_eq!(cluster.replica_counts(), [2; 4]);

    let mut cluster = moving();
    assert_eq!(cluster.reassign(None), None);
    let kept = cluster.partition().clone();
    cluster.settle();
    assert_eq!((cluster.partition(), cluster.replica_counts()), (&kept, vec![9; 4]));
}

#[test]
fn a_drained_broker_leads_only_what_no_other_can_and_gets_it_back() {
    let mut cluster = Cluster::of(3, &[DELAY]);
    cluster.add_topic("t", 6, 3);
    cluster.set_on_cluster(DRAINED_BROKERS, "1");
    assert_eq!((cluster.leader_counts()[0], obstacle(&cluster, 1)), (0, String::new()));
    assert_eq!(
        cluster.elect(Election::Preferred),
        Some(ResponseError::PreferredLeaderNotAvailable)
    );
    cluster.add_topic("u", 3, 3);
    assert!(cluster.is_idle());
    assert_eq!((cluster.leader_counts()[0], cluster.replica_counts()), (0, vec![9; 3]));

    cluster.kill(&[2, 3]);
    assert_eq!(cluster.leader_counts(), [9, 0, 0]);
    assert!(obstacle(&cluster, 1).contains("t-0 has no other in-sync replica"));
    [2, 3].into_iter().for_each(|id| cluster.start(registration(id)));
    cluster.copy(|| true);
    assert_eq!(cluster.leader_counts()[0], 0);
    cluster.set(Resource::Cluster, DRAINED_BROKERS, None);
    assert_eq!(cluster.leader_counts()[0], 3);
}

#[test]
fn a_decommissioned_broker_says_what_it_waits_for_and_takes_nothing_new() {
    let mut cluster = Cluster::of(3, &[DELAY]);
    cluster.create(&[1, 2, 3]);
    cluster.set_on_cluster(DECOMMISSIONED_BROKERS, "1");
    assert!(cluster.is_idle());
    assert!(obstacle(&cluster, 1).contains("t-0 has 3 replica(s), and 2 broker(s) would be left"));
    assert_eq!(cluster.add_topic("u", 4, 3), Some(ResponseError::InvalidReplicationFactor));
    assert_eq!(cluster.add_topic("u", 4, 2), None);

    cluster.add_broker(4, None);
    cluster.kill(&[4]);
    assert!(cluster.is_idle() && obstacle(&cluster, 1).contains("waits for broker 4"));
    cluster.start(registration(4));
    cluster.settle();
    assert_eq!(
        (numbers(&cluster.partition().replicas), cluster.partition().leader.0),
        (vec![4, 2, 3], 4)
    );
    assert_eq!((cluster.replica_counts()[0], obstacle(&cluster, 1)), (0, String::new()));
    assert_eq!(cluster.reassign(Some(&[1])), Some(ResponseError::InvalidReplicaAssignment));

    cluster.ask(Command::Unregister { id: NodeId(1) });
    assert!(cluster.image.cluster_settings().is_empty());
}

#[test]
fn a_broker_gets_no_more_replicas_than_its_memory_holds() {
    let mut cluster = Cluster::of(3, &[DELAY]);
    cluster.add_topic("t", 12, 3);
    cluster.start(Registration { max_replicas: 3, ..registration(4) });
    cluster.settle();
    assert_eq!(cluster.replica_counts(), [11, 11, 11, 3]);
    cluster.set_on_cluster(DECOMMISSIONED_BROKERS, "1");
    cluster.settle();
    assert!(obstacle(&cluster, 1).contains("waits for broker 4, which has no room"));
}

#[test]
fn a_broker_that_is_low_on_disk_space_or_drained_is_given_nothing() {
    let mut cluster = moving();
    cluster.ask(Command::ReportRoom { sender: cluster.sender(4), is_low: true });
    assert!(cluster.balance() && cluster.is_idle());
    cluster.set_on_cluster(DECOMMISSIONED_BROKERS, "1");
    assert!(cluster.is_idle() && obstacle(&cluster, 1).contains("4, which is low on disk space"));
    cluster.set_on_cluster(DRAINED_BROKERS, "4");
    cluster.ask(Command::ReportRoom { sender: cluster.sender(4), is_low: false });
    assert!(cluster.is_idle() && obstacle(&cluster, 1).contains("4, which is drained"));
    assert_eq!(cluster.replica_counts(), [12, 12, 12, 0]);
}

#[test]
fn no_replica_moves_while_only_some_brokers_have_a_rack() {
    let mut cluster = growing();
    cluster.add_broker(4, Some("east"));
    assert!(cluster.is_idle());
}

#[test]
fn dead_brokers_are_replaced_together_and_an_only_copy_is_waited_for() {
    let mut cluster = Cluster::with_replicas(&[1, 2, 3]);
    cluster.set_on_topic("min.insync.replicas", "3");
    cluster.kill(&[2, 3]);
    cluster.set_on_cluster(DECOMMISSIONED_BROKERS, "2,3");
    cluster.settle();
    assert_eq!(numbers(&cluster.partition().isr), [1, 4, 5]);

    let mut cluster = Cluster::with_replicas(&[1]);
    cluster.kill(&[1]);
    cluster.set_on_cluster(DECOMMISSIONED_BROKERS, "1");
    assert!(cluster.is_idle() && obstacle(&cluster, 1).contains("has no leader to copy from"));
}

#[test]
fn the_lists_take_only_known_brokers_and_only_for_the_whole_cluster() {
    let mut cluster = Cluster::of(2, &[]);
    let mut set = |resource, value: &str| {
        let operations = vec![(DRAINED_BROKERS.into(), Operation::Set(value.into()))];
        let changes = vec![(resource, Alteration::Incremental(operations))];
        match cluster.ask(Command::AlterSettings { changes, validate_only: true }) {
            Answer::SettingsAltered { outcomes } => errors(outcomes)[0],
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(set(Resource::Cluster, " 1, 2"), None);
    assert_eq!(set(Resource::Cluster, "3"), Some(ResponseError::BrokerIdNotRegistered));
    for wrong in ["one", "1,1", "01"] {
        assert_eq!(set(Resource::Cluster, wrong), Some(ResponseError::InvalidRequest));
    }
    assert_eq!(set(Resource::Broker(NodeId(1)), "1"), Some(ResponseError::InvalidRequest));
    assert!(BrokerConfig::from_settings([(DRAINED_BROKERS.into(), "1".into())]).is_err());
}

#[test]
fn internal_topics_grow_to_three_replicas_unless_their_factor_was_set() {
    let factors = |settings: &[(&str, &str)], asked: i16| {
        let mut cluster = Cluster::of(1, &[settings, &[DELAY]].concat());
        cluster.add_topic("__consumer_offsets", 10, asked);
        cluster.add_topic("__share_group_state", 10, -1);
        cluster.add_topic("__transaction_state", 10, -1);
        cluster.add_topic("orders", 10, -1);
        (2..=4).for_each(|id| cluster.add_broker(id, None));
        cluster.settle();
        let total = |all: &[Partition]| all.iter().map(|it| it.isr.len()).sum::<usize>();
        Vec::from_iter(cluster.image.topics().map(|topic| total(&topic.partitions)))
    };
    assert_eq!(factors(&[], -1), [30, 30, 30, 10]);
    assert_eq!(factors(&[], 1), [10, 30, 30, 10]);
    assert_eq!(factors(&[("offsets.topic.replication.factor", "1")], -1), [10, 30, 30, 10]);
    let set = [("share.coordinator.state.topic.replication.factor", "1")];
    assert_eq!(factors(&set, -1), [30, 10, 30, 10]);
}

#[test]
fn a_large_cluster_is_planned_seldom_and_a_few_moves_at_a_time() {
    let mut cluster = Cluster::of(3, &[DELAY]);
    (0..10)
        .for_each(|number| assert_eq!(cluster.add_topic(&format!("t{number}"), 10_000, 3), None));
    cluster.add_broker(4, None);
    cluster.set_on_cluster("hotspool.balancing.delay.ms", "0");
    let start = std::time::Instant::now();
    assert!(cluster.balance());
    println!("A plan for 100,000 partitions took {:?}", start.elapsed());
    assert_eq!(cluster.moves().len(), 8);
    cluster.copy(|| true);
    assert_eq!([(); 4].map(|()| cluster.balance()), [false, false, false, true]);
}

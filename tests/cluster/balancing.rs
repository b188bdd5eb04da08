//! A cluster grows and shrinks with no plan from its operator.

use anyhow::{Context, Result};
use harness::Role::{Broker, Combined};
use harness::commands::{assert_says, kcat, read, send};
use harness::requests::{creatable, text};
use harness::{Cluster, PartitionView, Tools};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, ListPartitionReassignmentsRequest};

use crate::load::{LARGE, Load, SMALL, TOPIC};
use crate::{BINARY, THREE_COMBINED, topics};

const PARTITIONS: usize = 12;
const RATE: &str = "hotspool.balancing.bytes.per.second";

fn impatient(roles: &[harness::Role]) -> Result<Cluster> {
    let mut cluster = Cluster::new(BINARY, roles)?;
    cluster.set("hotspool.balancing.delay.ms", 500);
    Ok(cluster)
}

/// Whether each of the brokers has within a tenth of its share of replicas and of leaders.
fn is_even(partitions: &[PartitionView], brokers: &[i32]) -> bool {
    let is_near =
        |count: usize, total: usize| (count * brokers.len()).abs_diff(total) * 10 <= total;
    let replicas = partitions.iter().flat_map(|partition| &partition.replicas);
    partitions.iter().all(|it| it.is_in_sync() && it.replicas.len() == 3)
        && replicas.clone().all(|id| brokers.contains(id))
        && brokers.iter().all(|&id| {
            let led = partitions.iter().filter(|partition| partition.leader == Some(id)).count();
            let held = replicas.clone().filter(|&&replica| replica == id).count();
            is_near(held, 3 * partitions.len()) && is_near(led, partitions.len())
        })
}

fn await_even(cluster: &mut Cluster, brokers: &[i32]) -> Result<()> {
    let mut partitions = Vec::new();
    let outcome = cluster.wait_for("an even cluster", |cluster| {
        let mut client = cluster.any_client()?;
        partitions = client.partitions(TOPIC)?.unwrap_or_default();
        let all_work = brokers.iter().all(|&id| partitions.iter().any(|it| it.leader == Some(id)));
        partitions.extend(client.partitions("__consumer_offsets")?.unwrap_or_default());
        Ok((all_work && is_even(&partitions, brokers)).then_some(()))
    });
    outcome.with_context(|| format!("{partitions:#?}"))
}

fn count_moves(cluster: &Cluster) -> Result<usize> {
    let request = ListPartitionReassignmentsRequest::default().with_topics(None);
    let topics = cluster.any_client()?.call(0, &request)?.topics;
    Ok(topics.iter().map(|topic| topic.partitions.len()).sum())
}

fn obstacle(cluster: &Cluster, broker: i32) -> Result<String> {
    let name = text(&format!("hotspool.balancing.obstacle.{broker}"));
    let defaults = DescribeConfigsResource::default().with_resource_type(4);
    let request = DescribeConfigsRequest::default()
        .with_resources(vec![defaults.with_configuration_keys(Some(vec![name]))]);
    let entry = cluster.any_client()?.call(4, &request)?.results.remove(0).configs.pop();
    Ok(entry.and_then(|entry| entry.value).unwrap_or_default().to_string())
}

#[test]
fn three_brokers_become_four_and_three_again_under_load() -> Result<()> {
    let mut cluster = impatient(THREE_COMBINED)?;
    cluster.set("leader.imbalance.check.interval.seconds", 1);
    cluster.set("hotspool.balancing.shard.interval.ms", 500);
    cluster.set("hotspool.balancing.shard.busy.bytes.per.second", 0);
    cluster.start_all()?;
    let settings = [("segment.bytes", "1048576")];
    cluster.any_client()?.create(creatable(TOPIC, PARTITIONS as i32, &settings))?;
    cluster.await_in_sync(TOPIC)?;
    let mut load = Load::start_on_topic(&mut cluster, PARTITIONS, &[SMALL, LARGE])?;

    // The consumer has had it made, with 50 partitions.
    cluster.await_in_sync("__consumer_offsets")?;

    cluster.add(Broker)?;
    cluster.start(&[4])?;
    cluster.wait_for("the first moves", |cluster| Ok((count_moves(cluster)? > 0).then_some(())))?;
    let controller = cluster.active_controller()?;
    cluster.kill(&[controller])?;
    cluster.start(&[controller])?;
    await_even(&mut cluster, &[1, 2, 3, 4])?;
    load.await_progress(&mut cluster)?;

    let mut tools = Tools::start()?;
    let decommission =
        "kafka-configs --alter --broker-defaults --add-config hotspool.decommissioned.brokers=4";
    assert_says(tools.run(cluster.bootstrap(), decommission)?, &["Completed updating"]);
    await_even(&mut cluster, &[1, 2, 3])?;
    assert_eq!(obstacle(&cluster, 4)?, "");
    cluster.wait_for("the emptied broker to delete its copies", |cluster| {
        let is_gone = |partition| topics::folders(cluster, 4, TOPIC, partition).is_empty();
        Ok((0..PARTITIONS).all(is_gone).then_some(()))
    })?;
    cluster.stop(&[4])?;
    let described =
        tools.run(cluster.bootstrap(), "kafka-configs --describe --entity-type topics")?;
    assert!(described.contains("segment.bytes") && !described.contains("throttled"), "{described}");

    cluster.any_client()?.set_cluster(&[("hotspool.decommissioned.brokers", "3,4")])?;
    assert_says(obstacle(&cluster, 3)?, &["has 3 replica(s), and 2 broker(s) would be left"]);
    load.finish(&mut cluster)
}

/// Partitions are dealt out in turn, so these two begin on the same shard.
#[test]
fn two_busy_partitions_come_to_have_a_shard_each() -> Result<()> {
    let mut cluster = impatient(&[Combined])?;
    cluster.set("hotspool.balancing.shard.interval.ms", 500);
    cluster.set("hotspool.balancing.shard.busy.bytes.per.second", 0);
    cluster.start_all()?;
    cluster.any_client()?.create_topic("orders", 4, &[])?;
    let mut sent = Vec::new();
    cluster.wait_for("a partition to change shards", |cluster| {
        let has_moved = cluster.stderr(1).contains("has moved from shard");
        for partition in [0, 2] {
            sent.push(format!("{:06}", sent.len()));
            send(cluster, &format!("-t orders -p {partition}"), &sent[sent.len() - 1])?;
        }
        Ok(has_moved.then_some(()))
    })?;
    let mut found = read(&cluster, "orders")?;
    found.sort();
    assert_eq!(found, sent);
    Ok(())
}

#[test]
fn one_broker_becomes_three_at_the_rate_that_is_set() -> Result<()> {
    let mut cluster = impatient(&[Combined, Broker, Broker])?;
    cluster.set("offsets.topic.num.partitions", 3);
    cluster.set("group.initial.rebalance.delay.ms", 0);
    cluster.start(&[1])?;
    cluster.any_client()?.create_topic("archive", 3, &[])?;
    (0..3).try_for_each(|partition| topics::fill(&mut cluster, "archive", partition, 3))?;
    send(&cluster, "-t orders", "first")?;
    let consume =
        |cluster: &Cluster| kcat(cluster, "-q -e -X auto.offset.reset=earliest -G shop orders");
    assert_eq!(consume(&cluster)?, "first\n");

    // At this rate the moves would take an hour.
    cluster.any_client()?.set_cluster(&[(RATE, "1000")])?;
    cluster.start(&[2, 3])?;
    let is_copying = |cluster: &Cluster, id| {
        (0..3).any(|index| !topics::folders(cluster, id, "archive", index).is_empty())
    };
    cluster.wait_for("a first piece to be copied", |cluster| {
        Ok((is_copying(cluster, 2) || is_copying(cluster, 3)).then_some(()))
    })?;
    cluster.any_client()?.set_cluster(&[("hotspool.balancing.enable", "false")])?;
    cluster
        .wait_for("the moves to be called off", |it| Ok((count_moves(it)? == 0).then_some(())))?;
    assert!(cluster.await_in_sync("archive")?.iter().all(|partition| partition.replicas == [1]));

    cluster
        .any_client()?
        .set_cluster(&[("hotspool.balancing.enable", "true"), (RATE, "100000000")])?;
    cluster.await_partitions("__consumer_offsets", |partition| partition.isr == [1, 2, 3])?;
    cluster.wait_for("the archive to spread", |cluster| {
        let partitions = cluster.any_client()?.partitions("archive")?.unwrap_or_default();
        Ok((2..=3).all(|id| partitions.iter().any(|it| it.replicas == [id])).then_some(()))
    })?;
    cluster.any_client()?.set_cluster(&[("hotspool.decommissioned.brokers", "1")])?;
    cluster.await_partitions("__consumer_offsets", |it| it.leader.is_some_and(|id| id != 1))?;
    send(&cluster, "-t orders", "second")?;
    assert_eq!(consume(&cluster)?, "second\n");
    Ok(())
}

#[test]
fn a_new_rack_gets_a_replica_of_all_but_what_was_placed_by_hand() -> Result<()> {
    let mut cluster = impatient(&[Combined, Broker, Broker])?;
    (1..=3).for_each(|id| cluster.set_on(id, "broker.rack", if id < 3 { "east" } else { "west" }));
    cluster.start(&[1, 2])?;
    cluster.await_brokers(&[1, 2])?;
    // First in the balancer's order, so it would be among the first to move.
    topics::create(&mut cluster, "by-hand", &[&[1, 2]])?;
    cluster.any_client()?.create(creatable("orders", 4, &[]).with_replication_factor(2))?;
    send(&cluster, "-t orders", "kept")?;
    cluster.start(&[3])?;
    cluster.await_partitions("orders", |it| it.replicas.len() == 2 && it.isr.contains(&3))?;
    assert_eq!(cluster.await_in_sync("by-hand")?[0].replicas, [1, 2]);
    assert_eq!(read(&cluster, "orders")?, ["kept"]);
    Ok(())
}

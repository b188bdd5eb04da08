//! Which brokers belong to a cluster, and what each of them says of it.

use anyhow::Result;
use harness::Role::{Broker, Combined};
use harness::commands::{assert_says, read, send, tool};
use harness::requests::creatable;
use harness::{Cluster, Hotspool};
use kafka_protocol::messages::{DescribeClusterRequest, MetadataRequest};

use crate::{BINARY, THREE_AND_A_CONTROLLER, THREE_COMBINED, started, topics};

fn cluster_id(mut client: harness::Client) -> Result<String> {
    Ok(client.call(12, &MetadataRequest::default())?.cluster_id.unwrap_or_default().to_string())
}

#[test]
fn any_broker_takes_an_admin_request_and_shows_its_effect_at_once() -> Result<()> {
    let mut cluster = started(&[Combined, Combined, Combined, Broker])?;
    for round in 0..40 {
        let (mut client, name) = (cluster.client(round % 4 + 1)?, format!("topic-{round}"));
        client.create(creatable(&name, 2, &[]))?;
        let partitions = client.partitions(&name)?.expect("it has just been created");
        assert_eq!(Vec::from_iter(partitions.iter().map(|it| it.replicas.len())), [3, 3]);
    }
    // No id may be given out twice, whoever is asked and whoever is the controller.
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..2 {
        for id in cluster.healthy_brokers() {
            assert!(ids.insert(cluster.client(id)?.producer_id()?));
        }
        let controller = cluster.active_controller()?;
        cluster.kill(&[controller])?;
        cluster.start(&[controller])?;
    }
    Ok(())
}

#[test]
fn tools_change_the_cluster_through_a_controller_listener() -> Result<()> {
    let mut cluster = started(THREE_AND_A_CONTROLLER)?;
    topics::create(&mut cluster, "orders", &[&[1, 2, 3]])?;
    let direct = format!("--bootstrap-controller {}", cluster.layout().controller_address(4));
    let change = "--alter --topic orders --add-config max.message.bytes=4321";
    tool(&cluster, &format!("kafka-configs {direct} {change}"))?;
    cluster.stop(&[3])?;
    tool(&cluster, &format!("kafka-cluster unregister {direct} --id 3"))?;
    let listing = tool(&cluster, &format!("kafka-reassign-partitions {direct} --list"))?;
    assert_says(listing, &["No partition reassignments found"]);
    let settings = tool(&cluster, "kafka-configs @ --describe --topic orders")?;
    assert_says(settings, &["max.message.bytes=4321"]);
    let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
    assert_eq!(cluster.client(1)?.call(2, &request)?.brokers.len(), 2);
    Ok(())
}

#[test]
fn a_second_node_with_the_same_id_is_refused() -> Result<()> {
    let mut cluster = started(&[Combined, Broker])?;
    topics::create(&mut cluster, "orders", &[&[2]])?;
    send(&cluster, "-t orders", "kept")?;
    let twin = cluster.add(Broker)?;
    cluster.set_on(twin, "node.id", 2);
    assert_says(cluster.builder(twin).refusal()?, &["node.id 2 belongs to another node"]);

    cluster.await_brokers(&[1, 2])?;
    assert_eq!(cluster.any_client()?.brokers()?[&2], cluster.layout().address(2));
    assert_eq!(read(&cluster, "orders")?, ["kept"]);
    Ok(())
}

#[test]
fn a_node_of_another_cluster_is_refused() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    let stranger = cluster.add(Broker)?;
    let alone = Hotspool::builder(BINARY, &cluster.log_dirs(stranger)[0]).set("node.id", stranger);
    let mut other = alone.clone().start()?;
    other.client()?.create_topic("theirs", 1, &[])?;
    let theirs = cluster_id(other.client()?)?;
    other.stop()?;

    assert_says(cluster.builder(stranger).refusal()?, &[&theirs]);
    cluster.await_brokers(&[1, 2, 3])?;
    assert_eq!(cluster.any_client()?.partitions("theirs")?, None);
    assert!(alone.start()?.client()?.partitions("theirs")?.is_some());
    Ok(())
}

#[test]
fn a_wiped_broker_does_not_lead_what_it_alone_held() -> Result<()> {
    let mut cluster = started(&[Combined, Broker])?;
    topics::create(&mut cluster, "single", &[&[2]])?;
    topics::create(&mut cluster, "double", &[&[2, 1]])?;
    send(&cluster, "-t single", "gone")?;
    send(&cluster, "-t double", "kept")?;
    cluster.wipe(2)?;
    cluster.start(&[2])?;
    cluster.await_in_sync("double")?;
    assert_eq!(cluster.await_partitions("single", |_| true)?[0].leader, None);
    assert_eq!(read(&cluster, "double")?, ["kept"]);
    topics::stop_and_compare_replicas(&mut cluster, &["double"])
}

#[test]
fn kafka_cluster_lists_and_unregisters_brokers() -> Result<()> {
    let mut cluster = started(THREE_AND_A_CONTROLLER)?;
    let id = cluster_id(cluster.client(2)?)?;
    assert_says(tool(&cluster, "kafka-cluster cluster-id @")?, &[&format!("Cluster ID: {id}")]);
    assert_says(tool(&cluster, "kafka-features @ describe")?, &["Feature: metadata.version"]);

    cluster.stop(&[3])?;
    cluster.await_brokers(&[1, 2])?;
    let list = "kafka-cluster list-endpoints @ --include-fenced-brokers";
    let [second, third] =
        [2, 3].map(|id| cluster.layout().address(id).to_string().replace(':', " "));
    assert_says(
        tool(&cluster, list)?,
        &[&format!("2 {second} null unfenced"), &format!("3 {third} null fenced")],
    );
    let unregister = "kafka-cluster unregister @ --id 3";
    assert_says(tool(&cluster, unregister)?, &["Broker 3 is no longer registered"]);
    let endpoints = tool(&cluster, list)?;
    assert!(endpoints.contains("unfenced") && !endpoints.contains(" fenced"), "{endpoints}");

    cluster.start(&[3])?;
    cluster.await_brokers(&[1, 2, 3])
}

#[test]
fn a_cluster_forms_from_bootstrap_servers() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, &[Combined, Combined, Combined, Broker])?;
    let servers = [1, 2, 3].map(|id| cluster.layout().controller_address(id).to_string());
    cluster.set("controller.quorum.bootstrap.servers", servers.join(","));
    for id in 1..=4 {
        cluster.settings_of(id).remove("controller.quorum.voters");
    }
    cluster.start_all()?;
    let quorum = cluster.await_quorum(|quorum| quorum.observers.contains_key(&4))?;
    assert_eq!(Vec::from_iter(quorum.voters.into_keys()), [1, 2, 3]);
    Ok(())
}

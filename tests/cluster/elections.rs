//! Who leads a partition, and how clients learn of it.

use anyhow::Result;
use harness::Role::{Broker, Controller};
use harness::commands::{assert_says, read, send, tool};
use harness::requests::{self, LAST_VERSION_WITH_NAMES};
use harness::{Batch, Cluster, PartitionView};
use kafka_protocol::ResponseError;

use crate::load::{Load, TOPIC};
use crate::{BINARY, THREE_AND_A_CONTROLLER, THREE_COMBINED, started, topics};

#[test]
fn a_replica_that_is_behind_leads_only_by_an_unclean_election() -> Result<()> {
    let mut cluster = started(&[Broker, Broker, Controller])?;
    let all = ["careful", "by-tool", "by-setting"];
    for topic in all {
        topics::create(&mut cluster, topic, &[&[1, 2]])?;
        send(&cluster, &format!("-t {topic}"), "on both")?;
    }
    cluster.kill(&[2])?;
    all.iter().try_for_each(|topic| send(&cluster, &format!("-t {topic}"), "on the first"))?;
    cluster.kill(&[1])?;
    cluster.start(&[2])?;
    for topic in all {
        cluster.await_partitions(topic, |partition| partition.leader.is_none())?;
    }

    let elect = "kafka-leader-election @ --election-type unclean --topic by-tool --partition 0";
    assert_says(tool(&cluster, elect)?, &["Successfully completed leader election (UNCLEAN)"]);
    let allow = "--alter --topic by-setting --add-config unclean.leader.election.enable=true";
    tool(&cluster, &format!("kafka-configs @ {allow}"))?;
    for topic in &all[1..] {
        send(&cluster, &format!("-t {topic}"), "on the second")?;
    }
    assert_eq!(cluster.await_partitions("careful", |_| true)?[0].leader, None);

    cluster.start(&[1])?;
    assert_eq!(read(&cluster, "careful")?, ["on both", "on the first"]);
    for topic in &all[1..] {
        assert_eq!(read(&cluster, topic)?, ["on both", "on the second"]);
    }
    topics::stop_and_compare_replicas(&mut cluster, &all)
}

#[test]
fn an_eligible_replica_leads_when_the_last_in_sync_is_lost() -> Result<()> {
    let mut cluster = started(THREE_AND_A_CONTROLLER)?;
    topics::create(&mut cluster, "orders", &[&[1, 2, 3]])?;
    cluster.kill(&[3])?;
    send(&cluster, "-t orders", "committed")?;
    cluster.kill(&[2])?;
    cluster.await_partitions("orders", |partition| partition.isr == [1])?;
    assert_says(tool(&cluster, "kafka-topics @ --describe --topic orders")?, &["Isr: 1 Elr: 2 "]);
    // Broker 2 stays eligible only because nothing is committed without it.
    send(&cluster, "-t orders -X acks=1", "on one broker")?;
    assert_eq!(read(&cluster, "orders")?, ["committed"]);

    cluster.kill(&[1])?;
    cluster.start(&[3])?;
    cluster.await_partitions("orders", |it| it.leader.is_none() && it.eligible == [1, 2])?;
    cluster.start(&[2])?;
    send(&cluster, "-t orders", "under the eligible one")?;
    cluster.start(&[1])?;
    assert_eq!(read(&cluster, "orders")?, ["committed", "under the eligible one"]);
    topics::stop_and_compare_replicas(&mut cluster, &["orders"])
}

#[test]
fn kafka_leader_election_returns_leadership_to_preferred_replicas() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    cluster.set("auto.leader.rebalance.enable", false);
    cluster.start_all()?;
    let load = Load::start(&mut cluster)?;
    cluster.stop(&[1])?;
    cluster.start(&[1])?;
    let partitions = cluster.await_in_sync(TOPIC)?;
    assert!(partitions.iter().all(|partition| partition.leader != Some(1)), "{partitions:?}");

    let elect = "kafka-leader-election @ --election-type preferred --all-topic-partitions";
    assert_says(tool(&cluster, elect)?, &["Successfully completed", "payments-0", "payments-3"]);
    cluster.await_partitions(TOPIC, PartitionView::has_preferred_leader)?;
    load.finish(&mut cluster)
}

#[test]
fn leadership_returns_by_itself_and_replies_point_to_the_new_leader() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_AND_A_CONTROLLER)?;
    cluster.set("leader.imbalance.check.interval.seconds", 1);
    cluster.start_all()?;
    topics::create(&mut cluster, "orders", &[&[1, 2, 3]])?;
    cluster.kill(&[1])?;
    cluster.await_partitions("orders", |partition| partition.leader == Some(2))?;
    cluster.start(&[1])?;
    let epoch =
        cluster.await_partitions("orders", PartitionView::has_preferred_leader)?[0].leader_epoch;
    let address = cluster.layout().address(1).to_string();
    let mut deposed = cluster.client(2)?;

    let request = requests::produce("orders", [(0, Batch::of(["late"]).encode())]);
    let reply = deposed.call(LAST_VERSION_WITH_NAMES, &request)?;
    let (refused, node) = (&reply.responses[0].partition_responses[0], &reply.node_endpoints[0]);
    assert_eq!(refused.error_code, ResponseError::NotLeaderOrFollower.code());
    assert_eq!(
        (refused.current_leader.leader_id.0, refused.current_leader.leader_epoch),
        (1, epoch)
    );
    assert_eq!(format!("{}:{}", node.host, node.port), address);

    let mut request = requests::fetch("", [(0, 0)]);
    request.topics[0].topic_id = deposed.topic_id("orders")?;
    request.topics[0].partitions[0].current_leader_epoch = epoch - 1;
    let reply = deposed.call(16, &request)?;
    let (refused, node) = (&reply.responses[0].partitions[0], &reply.node_endpoints[0]);
    assert_eq!(refused.error_code, ResponseError::FencedLeaderEpoch.code());
    assert_eq!(
        (refused.current_leader.leader_id.0, refused.current_leader.leader_epoch),
        (1, epoch)
    );
    assert_eq!(format!("{}:{}", node.host, node.port), address);
    Ok(())
}

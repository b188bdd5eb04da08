//! What is served, and what is refused, while nodes are down.

use std::time::SystemTime;

use anyhow::Result;
use harness::Role::{Broker, Controller};
use harness::commands::{assert_says, read, send};
use harness::requests::{fetch, topic_name};
use harness::{Batch, Client};
use kafka_protocol::ResponseError::{NotLeaderOrFollower, OffsetOutOfRange};
use kafka_protocol::messages::OffsetForLeaderEpochRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::load::{Load, TOPIC};
use crate::{THREE_COMBINED, started, topics};

#[test]
fn with_one_of_three_down_writes_go_on_and_with_two_none_is_acknowledged() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    topics::create(&mut cluster, "probe", &[&[1, 2, 3]])?;
    let mut load = Load::start(&mut cluster)?;
    cluster.kill(&[3])?;
    load.await_progress(&mut cluster)?;
    send(&cluster, "-t probe", "on two")?;

    cluster.kill(&[2])?;
    let since = SystemTime::now();
    // Longer than a session, after which a broker might wrongly carry on alone.
    let refusal = send(&cluster, "-t probe -X message.timeout.ms=5000", "on one").unwrap_err();
    assert_says(refusal, &["Delivery failed"]);
    assert_eq!(read(&cluster, "probe")?, ["on two"]);
    assert_eq!(load.acknowledged_since(since)?.count(), 0);

    cluster.start(&[2, 3])?;
    load.finish(&mut cluster)
}

#[test]
fn with_separate_controllers_two_down_is_not_enough_replicas() -> Result<()> {
    let mut cluster = started(&[Broker, Broker, Broker, Controller, Controller, Controller])?;
    topics::create(&mut cluster, "probe", &[&[1, 2, 3]])?;
    let mut load = Load::start(&mut cluster)?;
    let controller = cluster.active_controller()?;
    cluster.kill(&[1, controller])?;
    load.await_progress(&mut cluster)?;

    cluster.kill(&[2])?;
    let since = SystemTime::now();
    cluster.await_partitions(TOPIC, |partition| partition.isr == [3])?;
    cluster.await_partitions("probe", |partition| partition.isr == [3])?;
    let refusal = send(&cluster, "-t probe -X retries=0", "refused").unwrap_err();
    assert_says(refusal, &["Broker: Not enough in-sync replicas"]);
    assert_eq!(load.acknowledged_since(since)?.count(), 0);

    cluster.start(&[1])?;
    load.await_progress(&mut cluster)?;
    send(&cluster, "-t probe", "accepted")?;
    assert_eq!(read(&cluster, "probe")?, ["accepted"]);
    cluster.start(&[2])?;
    load.finish(&mut cluster)
}

#[test]
fn partitions_serve_while_the_quorum_is_down() -> Result<()> {
    let mut cluster = started(crate::THREE_AND_A_CONTROLLER)?;
    topics::create(&mut cluster, "probe", &[&[1, 2, 3]])?;
    let mut load = Load::start(&mut cluster)?;
    cluster.kill(&[4])?;

    // The wait for this refusal outlasts every broker's session.
    let mut request =
        harness::requests::create_topics([harness::requests::creatable("new", 1, &[])]);
    request.timeout_ms = 5000;
    assert_ne!(cluster.any_client()?.call(7, &request)?.topics[0].error_code, 0);
    load.await_progress(&mut cluster)?;
    send(&cluster, "-t probe -X enable.idempotence=true", "from a new client")?;
    assert_eq!(read(&cluster, "probe")?, ["from a new client"]);

    cluster.start(&[4])?;
    cluster.active_controller()?;
    topics::create(&mut cluster, "later", &[&[1, 2, 3]])?;
    load.finish(&mut cluster)
}

#[test]
fn a_leader_that_is_cut_off_makes_no_consumer_reset_its_position() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    topics::create(&mut cluster, "probe", &[&[1, 2, 3]])?;
    let error_at = |client: &mut Client, offset| {
        let reply = client.call(12, &fetch("probe", [(0, offset)]))?;
        anyhow::Ok(reply.responses[0].partitions[0].error_code)
    };
    let mut deposed = cluster.client(1)?;
    cluster.wait_for("a leader that refuses a wrong offset", |_| {
        Ok((error_at(&mut deposed, 1)? == OffsetOutOfRange.code()).then_some(()))
    })?;

    cluster.cut_off_from_nodes(1)?;
    let partitions = cluster.await_partitions("probe", |it| it.leader > Some(1))?;
    let heir = partitions[0].leader.expect("it has a leader");
    cluster.client(heir)?.produce("probe", 0, &Batch::of(["read, and committed"]))?;

    assert_eq!(error_at(&mut deposed, 1)?, NotLeaderOrFollower.code());
    let later_epoch = OffsetForLeaderPartition::default().with_leader_epoch(1);
    let topic = OffsetForLeaderTopic::default()
        .with_topic(topic_name("probe"))
        .with_partitions(vec![later_epoch]);
    let reply =
        deposed.call(4, &OffsetForLeaderEpochRequest::default().with_topics(vec![topic]))?;
    assert_eq!(reply.topics[0].partitions[0].error_code, NotLeaderOrFollower.code());
    Ok(())
}

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::quotas::{MUTATIONS, PRODUCED_BYTES, REQUEST_TIME};
use harness::requests::{produce, topic_name};
use harness::{Batch, Client, Tools};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};

use super::{Broker, kcat};

/// Each line is a command, and after ` => ` words that it must print.
const SETTING: &str = "
kafka-configs --alter --client slow --add-config producer_byte_rate=100000,consumer_byte_rate=100000 => exit 0
kafka-configs --alter --user ANONYMOUS --client busy --add-config request_percentage=0.000001 => exit 0
kafka-configs --alter --user-defaults --add-config controller_mutation_rate=0.001 => exit 0
kafka-configs --alter --ip 127.0.0.2 --add-config connection_creation_rate=5 => exit 0
kafka-configs --alter --ip-defaults --add-config connection_creation_rate=1000 => exit 0
kafka-configs --alter --broker-defaults --add-config max.connections=500,max.connections.per.ip.overrides=[localhost:400] => exit 0
kafka-configs --alter --broker 1 --add-config listener.name.plaintext.max.connection.creation.rate=900 => exit 0
kafka-configs --alter --client slow --add-config producer_byte_rate=-1 => above 0
kafka-topics --create --topic first --partitions 2 => Created topic first
kafka-topics --create --topic second => throttling quota has been exceeded
kafka-topics --delete --topic first => throttling quota has been exceeded
";
const AFTER_A_RESTART: &str = "
kafka-configs --describe --client slow => consumer_byte_rate=100000.0
kafka-configs --describe --user ANONYMOUS --client busy => request_percentage=1.0E-6
kafka-configs --describe --user-defaults => controller_mutation_rate=0.001
kafka-configs --describe --entity-type ips => '127.0.0.2' are connection_creation_rate=5.0
kafka-configs --describe --broker-defaults => max.connections=500
kafka-configs --alter --user-defaults --delete-config controller_mutation_rate => exit 0
kafka-topics --create --topic second --partitions 2 => Created topic second
kafka-topics --delete --topic second => exit 0
";

fn follow(tools: &mut Tools, broker: &Broker, script: &str) -> Result<()> {
    for (command, wanted) in script.lines().filter_map(|line| line.split_once(" => ")) {
        let printed = tools.run(broker.process.address(), command)?;
        ensure!(printed.contains(wanted), "{command} printed:\n{printed}");
    }
    Ok(())
}

#[test]
fn kafka_configs_sets_quotas_and_real_clients_are_held_to_them() -> Result<()> {
    let (mut broker, mut tools) = (Broker::start(&[])?, Tools::start()?);
    follow(&mut tools, &broker, SETTING)?;
    broker.process.restart()?;
    follow(&mut tools, &broker, AFTER_A_RESTART)?;

    let takes_at_least = |milliseconds, arguments: &str, input: &str| {
        let start = Instant::now();
        let printed = kcat(broker.process.address(), arguments, input)?;
        let elapsed = start.elapsed();
        ensure!(elapsed >= Duration::from_millis(milliseconds), "{arguments} took {elapsed:?}");
        Ok(printed)
    };
    // 100 kB are the burst, and the last request, of at most as much, is not waited for.
    let lines = format!("{}\n", "x".repeat(999)).repeat(300);
    takes_at_least(1800, "-P -t first -p 0 -X client.id=slow -X batch.size=10000", &lines)?;
    let read = takes_at_least(1000, "-C -e -q -t first -p 0 -X client.id=slow", "")?;
    assert!(read == lines, "the records came back changed");
    // ApiVersions uses up its time, so its Metadata request waits.
    assert!(takes_at_least(1000, "-L -X client.id=busy", "")?.contains("first"));
    Ok(())
}

#[test]
fn a_throttled_client_is_answered_at_once_and_then_not_read() -> Result<()> {
    let broker = Broker::start(&[])?;
    let mut admin = broker.process.client()?;
    admin.create_topic("orders", 1, &[])?;
    let connect = |id: &str| anyhow::Ok(broker.process.client()?.named(id));
    let request = produce("orders", [(0, Batch::of([vec![0; 130_000]]).encode())]);
    let pause_ms = |client: &mut Client| anyhow::Ok(client.call(9, &request)?.throttle_time_ms);

    // An open connection comes under a new quota, and is told of it though it asks for no reply.
    let (mut told, mut untold) = (connect("told")?, connect("untold")?);
    assert_eq!(pause_ms(&mut told)?, 0);
    admin.set_quota("client-id", PRODUCED_BYTES, Some(100_000.0))?;
    let start = Instant::now();
    assert!((300..=302).contains(&pause_ms(&mut told)?));
    told.call(0, &ApiVersionsRequest::default())?;
    assert!(start.elapsed() >= Duration::from_millis(300));
    let start = Instant::now();
    untold.send_unanswered(9, &request.clone().with_acks(0))?;
    untold.call(0, &ApiVersionsRequest::default())?;
    assert!(start.elapsed() >= Duration::from_millis(300));

    // Its pause outlasts the test, and the debt is there for connections on both shards.
    admin.set_quota("client-id=starved", PRODUCED_BYTES, Some(1.0))?;
    let mut starved = [connect("starved")?, connect("starved")?, connect("starved")?];
    for (client, turn) in starved.iter_mut().zip(1..) {
        assert!(pause_ms(client)? > turn * 129_000_000);
    }
    admin.set_quota("client-id=starved", PRODUCED_BYTES, Some(1e15))?;
    assert_eq!(pause_ms(&mut connect("starved")?)?, 0, "a new rate applies to an old debt");

    admin.set_quota("client-id=busy", REQUEST_TIME, Some(1e-9))?;
    let reply = connect("busy")?.call(12, &MetadataRequest::default())?;
    assert_eq!(reply.throttle_time_ms, 1000, "such a pause is at most one window");

    admin.set_quota("client-id=curious", MUTATIONS, Some(1e-6))?;
    for name in ["granted", "refused"] {
        let topic = MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default().with_topics(Some(vec![topic]));
        assert_eq!(connect("curious")?.call(12, &request)?.throttle_time_ms, 0);
        assert_eq!(admin.partitions(name)?.is_some(), name == "granted");
    }

    let mut process = broker.process;
    process.stop()
}

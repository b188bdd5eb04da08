//! Kafka's administration tools, and librdkafka's admin client.

use anyhow::Result;
use harness::programs::python;
use harness::{Tools, output_of, wait_for};

use crate::broker::Broker;
use crate::text::filled_lines;

#[track_caller]
fn assert_says(output: impl ToString, wanted: &[&str]) {
    let output = output.to_string();
    for words in wanted {
        assert!(output.contains(words), "{words:?} is not in:\n{output}");
    }
}

#[test]
fn kafka_topics_creates_grows_deletes_and_recreates() -> Result<()> {
    let mut broker = Broker::start(&[("node.id", "7")])?;
    let create = "kafka-topics @ --create --topic orders --partitions 2 --config segment.ms=60000";
    assert_says(broker.tool(create)?, &["Created topic orders."]);
    assert_says(broker.tool(create).unwrap_err(), &["orders", "already exists"]);
    broker.tool("kafka-topics @ --alter --topic orders --partitions 5")?;
    broker.produce("-t orders -p 0", "old\nolder\n")?;
    broker.produce("-t orders -p 4", "in a new partition\n")?;

    broker.process.restart()?;
    assert_says(
        broker.tool("kafka-topics @ --describe --topic orders")?,
        &[
            "PartitionCount: 5\tReplicationFactor: 1",
            "segment.ms=60000",
            "Partition: 4\tLeader: 7\tReplicas: 7\tIsr: 7",
        ],
    );
    assert_eq!(broker.consume("-t orders -p 4")?, "in a new partition\n");
    assert_eq!(broker.tool("kafka-topics @ --list")?, "orders\n");

    broker.tool("kafka-topics @ --delete --topic orders")?;
    assert_eq!(broker.tool("kafka-topics @ --list")?.trim(), "");
    wait_for("the folders to go", || Ok((!broker.data().join("orders-4").exists()).then_some(())))?;

    broker.tool(create)?;
    broker.produce("-t orders -p 0", "new\n")?;
    broker.process.kill()?;
    broker.process.restart()?;
    assert_eq!(broker.consume(r"-t orders -f %p/%o/%s\n")?, "0/0/new\n");
    Ok(())
}

#[test]
fn of_the_sasl_settings_only_those_that_mean_nothing_can_be_altered() -> Result<()> {
    let broker = Broker::start(&[])?;
    let mut client = broker.process.client()?;
    assert_eq!(client.set_broker(1, &[("sasl.kerberos.min.time.before.relogin", "58000")])?, 0);
    assert_ne!(client.set_broker(1, &[("sasl.enabled.mechanisms", "PLAIN")])?, 0);
    Ok(())
}

#[test]
fn kafka_configs_changes_what_is_logged() -> Result<()> {
    const HANG_UP: &str = "closed the connection from";
    let (broker, mut tools) = (Broker::start(&[])?, Tools::start()?);
    let mut configs = |arguments: &str| {
        tools.run(broker.process.address(), &format!("kafka-configs --broker-logger 1 {arguments}"))
    };
    assert_says(configs("--describe")?, &["root=INFO", "hotspool.network=INFO"]);
    assert_says(configs("--alter --add-config hotspool.storage=DEBUG")?, &["exit 0"]);
    assert_says(configs("--alter --add-config root=ERROR")?, &["exit 0"]);
    assert_says(configs("--describe")?, &["hotspool.network=ERROR", "hotspool.storage=DEBUG"]);
    assert!(!broker.process.stderr().contains(HANG_UP));

    assert_says(configs("--alter --add-config hotspool.network=DEBUG")?, &["exit 0"]);
    wait_for("the tool's hang-up", || Ok(broker.process.stderr().contains(HANG_UP).then_some(())))?;
    assert_says(configs("--alter --delete-config hotspool.network")?, &["exit 0"]);
    assert_says(configs("--describe")?, &["hotspool.network=ERROR"]);
    let log = broker.process.stderr();
    assert!(log.contains("sets the logger root to ERROR") && !log.contains("logger hotspool.net"));
    Ok(())
}

#[test]
fn kafka_configs_changes_a_topic_at_once_and_for_good() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    broker.create_topic("orders", 1, &[])?;
    let alter = "kafka-configs @ --alter --topic orders";
    let line = "x".repeat(2000) + "\n";
    broker.produce("-t orders", &line)?;

    broker.tool(&format!("{alter} --add-config max.message.bytes=1000,retention.ms=-1"))?;
    assert_says(broker.produce("-t orders", &line).unwrap_err(), &["Message size too large"]);
    let refusal = broker.tool(&format!("{alter} --add-config segment.bytes=many")).unwrap_err();
    assert_says(refusal, &["InvalidConfigurationException"]);

    broker.process.restart()?;
    assert_says(
        broker.tool("kafka-configs @ --describe --topic orders")?,
        &["max.message.bytes=1000 sensitive=false", "DYNAMIC_TOPIC_CONFIG:retention.ms=-1"],
    );
    broker.tool(&format!("{alter} --delete-config max.message.bytes"))?;
    broker.produce("-t orders", &line)?;
    assert_says(
        broker.tool("kafka-configs @ --describe --topic orders --all")?,
        &["max.message.bytes=1048588", "cleanup.policy=delete"],
    );
    Ok(())
}

#[test]
fn kafka_configs_changes_a_brokers_defaults() -> Result<()> {
    let broker = Broker::start(&[("node.id", "7"), ("num.partitions", "3")])?;
    broker.create_topic("orders", 1, &[])?;
    broker.tool("kafka-configs @ --alter --broker 7 --add-config message.max.bytes=1000")?;
    let refusal = broker.produce("-t orders", "x".repeat(2000)).unwrap_err();
    assert_says(refusal, &["Message size too large"]);
    assert_says(
        broker.tool("kafka-configs @ --describe --broker 7 --all")?,
        &["DYNAMIC_BROKER_CONFIG:message.max.bytes=1000", "STATIC_BROKER_CONFIG:num.partitions=3"],
    );
    Ok(())
}

#[test]
fn kafka_log_dirs_reports_the_size_of_a_partition() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    broker.produce("-t orders", filled_lines(300_000))?;
    let report = broker.tool("kafka-log-dirs @ --describe")?;
    broker.process.stop()?;
    let size = broker.files("orders-0", "log")?[0].metadata()?.len();
    let directory = format!(r#""logDir":"{}""#, broker.data().display());
    assert_says(report, &[&format!(r#""partition":"orders-0","size":{size},"#), &directory]);
    Ok(())
}

#[test]
fn kafka_cluster_prints_an_id_that_lasts_and_is_the_clusters_own() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    let id = broker.tool("kafka-cluster cluster-id @")?;
    assert_eq!(id.trim().strip_prefix("Cluster ID: ").map(str::len), Some(22), "{id}");
    broker.process.restart()?;
    assert_eq!(broker.tool("kafka-cluster cluster-id @")?, id);
    assert_ne!(Broker::start(&[])?.tool("kafka-cluster cluster-id @")?, id);
    Ok(())
}

#[test]
fn kafka_broker_api_versions_lists_the_newest_versions_as_usable() -> Result<()> {
    let broker = Broker::start(&[("node.id", "7"), ("broker.rack", "east")])?;
    assert_says(
        broker.tool("kafka-broker-api-versions @")?,
        &[
            &format!("{} (id: 7 rack: east isFenced: false)", broker.address()),
            "Produce(0): 0 to 13 [usable: 13]",
            "Fetch(1): 4 to 18 [usable: 18]",
            "Metadata(3): 0 to 13 [usable: 13]",
        ],
    );
    Ok(())
}

#[test]
fn confluent_kafka_takes_a_topic_through_its_life() -> Result<()> {
    let broker = Broker::start(&[("node.id", "7")])?;
    assert_eq!(
        output_of(python("administer.py").arg(broker.address()))?,
        "brokers 7\n\
         2 partitions, segment.ms=60000\n\
         TOPIC_ALREADY_EXISTS\n\
         5 partitions, compression.type=zstd segment.ms=60000\n\
         end 0\n\
         topics []\n"
    );
    Ok(())
}

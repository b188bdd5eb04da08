//! The broker under Kafka's own `kafka-producer-perf-test` and `kafka-consumer-perf-test`.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::{kafka_tool, output_of};

use crate::broker::Broker;
use crate::load::{Bound, Shape};
use crate::meter;
use crate::rows::Row;
use crate::sample::{Sample, Work};
use crate::topic::Topic;

const PARTITIONS: usize = 16;
const RECORDS: u64 = 2_000_000;
const RECORD_BYTES: u64 = 100;
const CONSUMED_BYTES: u64 = 1_000_000_000;

fn tool(name: &str, broker: &Broker, topic: &Topic, records: u64) -> Result<Command> {
    let mut command = kafka_tool(name)?;
    command
        .env("JAVA_HOME", broker.setup.options.java_home()?)
        .env("KAFKA_JVM_PERFORMANCE_OPTS", "-XX:+UseSerialGC")
        .args(["--bootstrap-server", &broker.address().to_string(), "--topic", &topic.name])
        .args(["--num-records", &records.to_string()]);
    Ok(command)
}

pub fn produce(broker: &Broker) -> Result<Sample> {
    let records = broker.setup.options.scaled(RECORDS);
    let topic = Topic::create(broker, PARTITIONS)?;
    let mut command = tool("kafka-producer-perf-test", broker, &topic, records)?;
    command.args(["--record-size", &RECORD_BYTES.to_string(), "--throughput", "-1"]);
    broker.setup.cgroup.fill_page_cache()?;
    let (output, cost) = meter::measure(&broker.pids(), || output_of(&mut command))?;
    let stored: i64 = topic.end_offsets(broker)?.iter().sum();
    ensure!(stored as u64 == records, "{stored} of {records} records were stored:\n{output}");
    topic.delete(broker)?;

    let summary = output.lines().last().unwrap_or_default();
    let before = |label: &str| {
        let number = || summary.split_once(label)?.0.rsplit(' ').next()?.parse::<f64>().ok();
        number().with_context(|| format!("no {label:?} in the tool's summary: {summary}"))
    };
    let work = Work {
        records,
        bytes: records * RECORD_BYTES,
        produced_bytes: records * RECORD_BYTES,
        seconds: records as f64 / before(" records/sec")?,
        latency_ms: [before(" ms 50th")?, before(" ms 99th")?, before(" ms 99.9th")?],
    };
    Ok(Sample::new(work, &cost))
}

pub fn filled_topic(broker: &Broker) -> Result<Topic> {
    let topic = Topic::create(broker, PARTITIONS)?;
    let shape = Shape { partitions: PARTITIONS, ..Row::ConsumerPerfTest.shape() };
    topic
        .generator(broker, shape)?
        .run(Bound::bytes(broker.setup.options.scaled(CONSUMED_BYTES)))?;
    Ok(topic)
}

/// A new group reads all of the topic.
pub fn consume(broker: &Broker, topic: &Topic) -> Result<Sample> {
    let records = topic.end_offsets(broker)?.iter().sum::<i64>() as u64;
    let mut command = tool("kafka-consumer-perf-test", broker, topic, records)?;
    command.args(["--group", &format!("readers-{:08x}", fastrand::u32(..))]);
    let (output, cost) = meter::measure(&broker.pids(), || output_of(&mut command))?;
    let mut lines = output.lines().skip_while(|line| !line.starts_with("start.time"));
    let [names, values] = [(); 2].map(|()| lines.next().unwrap_or_default().split(", "));
    let column = |wanted: &str| {
        let found = names.clone().zip(values.clone()).find(|(name, _)| *name == wanted);
        let number = found.and_then(|(_, value)| value.parse::<f64>().ok());
        number.with_context(|| format!("no {wanted} in the tool's summary: {output}"))
    };
    ensure!(column("data.consumed.in.nMsg")? as u64 == records, "not {records} records:\n{output}");
    let work = Work {
        records,
        bytes: records * RECORD_BYTES,
        produced_bytes: 0,
        seconds: column("fetch.time.ms")? / 1e3,
        latency_ms: [f64::NAN; 3],
    };
    Ok(Sample::new(work, &cost))
}

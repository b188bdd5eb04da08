//! The broker under Kafka's own `kafka-producer-perf-test`.

use anyhow::{Context, Result, ensure};
use harness::{kafka_tool, output_of};

use crate::broker::Broker;
use crate::meter;
use crate::sample::{Sample, Work};
use crate::topic::Topic;

const PARTITIONS: usize = 16;
const RECORDS: u64 = 2_000_000;
const RECORD_BYTES: u64 = 100;

pub fn run(broker: &Broker) -> Result<Sample> {
    let options = broker.setup.options;
    let records = options.scaled(RECORDS);
    let topic = Topic::create(broker, PARTITIONS)?;
    let mut command = kafka_tool("kafka-producer-perf-test")?;
    command
        .env("JAVA_HOME", options.java_home()?)
        .env("KAFKA_JVM_PERFORMANCE_OPTS", "-XX:+UseSerialGC")
        .args(["--bootstrap-server", &broker.address().to_string(), "--topic", &topic.name])
        .args(["--num-records", &records.to_string(), "--record-size", &RECORD_BYTES.to_string()])
        .args(["--throughput", "-1"]);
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

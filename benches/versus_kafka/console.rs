//! `hotspool produce` and `hotspool consume` against Kafka's console tools, on the same broker. Each
//! is timed from its start to its exit, on one core.

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use harness::{ScratchDirectory, kafka_tool, output_of};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::broker::Broker;
use crate::lifecycle::Fact;
use crate::topic::Topic;

/// Kafka's consumer joins a group, and is not to wait for others.
pub const SETTINGS: &[(&str, &str)] = &[("group.initial.rebalance.delay.ms", "0")];

const PARTITIONS: usize = 16;
const RECORDS: u64 = 3_000_000;

pub fn measure(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (options, files) = (broker.setup.options, ScratchDirectory::new()?);
    let records = options.scaled(RECORDS);
    let [input, output] = ["input", "output"].map(|name| files.path().join(name));
    fs::write(&input, String::from_iter((0..records).map(|number| format!("{number:0100}\n"))))?;
    let ours = |words: String| {
        let mut command = Command::new(&options.hotspool);
        command.args(words.split(' '));
        anyhow::Ok(command)
    };
    let theirs = |name, words: String| {
        let mut command = kafka_tool(name)?;
        command.args(words.split(' ')).env("JAVA_HOME", options.java_home()?);
        command.env("KAFKA_JVM_PERFORMANCE_OPTS", "-XX:+UseSerialGC");
        anyhow::Ok(command)
    };
    let mut facts = Vec::new();
    let mut time = |name: &str, mut command: Command| {
        command.args(["--bootstrap-server", &broker.address().to_string()]);
        command.stdin(File::open(&input)?).stdout(File::create(&output)?);
        let (began, cpu_before) = (Instant::now(), children_cpu_seconds()?);
        output_of(&mut command)?;
        let (seconds, cpu_seconds) =
            (began.elapsed().as_secs_f64(), children_cpu_seconds()? - cpu_before);
        let thousands = records as f64 / 1e3;
        facts.push((format!("`{name}` (k records/s)"), thousands / seconds));
        facts.push((format!("`{name}` (k records per own CPU-second)"), thousands / cpu_seconds));
        anyhow::Ok(())
    };
    // Kafka's tools go first, and so warm Kafka up.
    for is_ours in [false, true] {
        let topic = Topic::create(broker, PARTITIONS)?;
        let name = &topic.name;
        if is_ours {
            time("hotspool produce", ours(format!("produce {name}"))?)?;
            time("hotspool consume", ours(format!("consume {name} --until-end"))?)?;
        } else {
            let [producer, consumer] = ["kafka-console-producer", "kafka-console-consumer"];
            time(producer, theirs(producer, format!("--topic {name}"))?)?;
            let words = format!("--topic {name} --from-beginning --max-messages {records}");
            time(consumer, theirs(consumer, words)?)?;
        }
        let stored: i64 = topic.end_offsets(broker)?.iter().sum();
        ensure!(stored as u64 == records, "{stored} of {records} records were stored");
        ensure!(output.metadata()?.len() == input.metadata()?.len(), "not all came back");
        topic.delete(broker)?;
    }
    Ok(facts)
}

fn children_cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

//! Kafka's tools and kcat, pointed at the healthy brokers of a cluster.

use anyhow::Result;

use crate::{Cluster, kafka_tool, output_of, programs};

/// The line is split at spaces, and `@` stands for the brokers.
pub fn tool(cluster: &Cluster, line: &str) -> Result<String> {
    let line = line.replace('@', &format!("--bootstrap-server {}", cluster.bootstrap()));
    let (name, arguments) = line.split_once(' ').expect("every tool takes arguments");
    output_of(kafka_tool(name)?.args(arguments.split(' ')))
}

/// The arguments are split at spaces.
pub fn kcat(cluster: &Cluster, arguments: &str) -> Result<String> {
    output_of(programs::kcat(cluster.bootstrap()).args(arguments.split(' ')))
}

/// Sends one record, with `acks=all` unless the arguments say otherwise.
pub fn send(cluster: &Cluster, arguments: &str, value: &str) -> Result<()> {
    let file = cluster.directory().join("value");
    std::fs::write(&file, value)?;
    kcat(cluster, &format!("-P {arguments} {}", file.display())).map(drop)
}

/// The values that a consumer is given.
pub fn read(cluster: &Cluster, topic: &str) -> Result<Vec<String>> {
    let lines = kcat(cluster, &format!("-C -e -q -X fetch.wait.max.ms=10 -t {topic}"))?;
    Ok(lines.lines().map(Into::into).collect())
}

/// Any run of white space in the output counts as one space.
#[track_caller]
pub fn assert_says(output: impl ToString, wanted: &[&str]) {
    let output = output.to_string();
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in wanted {
        assert!(words.contains(phrase), "{phrase:?} is not in:\n{output}");
    }
}

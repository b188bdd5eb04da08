//! Kafka's tools, one after another in one JVM.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};

use crate::programs::java;

/// Under `org.apache.kafka.tools`.
const CLASSES: &[(&str, &str)] = &[
    ("kafka-acls", "AclCommand"),
    ("kafka-broker-api-versions", "BrokerApiVersionsCommand"),
    ("kafka-client-metrics", "ClientMetricsCommand"),
    ("kafka-configs", "ConfigCommand"),
    ("kafka-console-consumer", "consumer.ConsoleConsumer"),
    ("kafka-console-share-consumer", "consumer.ConsoleShareConsumer"),
    ("kafka-consumer-groups", "consumer.group.ConsumerGroupCommand"),
    ("kafka-delegation-tokens", "DelegationTokenCommand"),
    ("kafka-delete-records", "DeleteRecordsCommand"),
    ("kafka-features", "FeatureCommand"),
    ("kafka-get-offsets", "GetOffsetShell"),
    ("kafka-groups", "GroupsCommand"),
    ("kafka-share-groups", "consumer.group.ShareGroupCommand"),
    ("kafka-streams-groups", "streams.StreamsGroupCommand"),
    ("kafka-topics", "TopicCommand"),
    ("kafka-producer-perf-test", "ProducerPerformance"),
];

/// `Tools.java`. It ends when its input closes.
pub struct Tools {
    jvm: Child,
    answers: BufReader<ChildStdout>,
}

impl Tools {
    pub fn start() -> Result<Self> {
        let mut jvm = java("Tools")?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { answers: BufReader::new(jvm.stdout.take().expect("it was piped")), jvm })
    }

    /// `command` is split at spaces. Returns all that it printed, and then `exit STATUS`.
    pub fn run(&mut self, bootstrap: impl Display, command: &str) -> Result<String> {
        let (name, arguments) = command.split_once(' ').unwrap_or((command, ""));
        let (_, class) = CLASSES.iter().find(|it| it.0 == name).context("an unknown tool")?;
        let input = self.jvm.stdin.as_mut().expect("it was piped");
        writeln!(
            input,
            "org.apache.kafka.tools.{class} --bootstrap-server {bootstrap} {arguments}"
        )?;
        let mut answer = Vec::new();
        self.answers.read_until(0, &mut answer)?;
        ensure!(answer.pop() == Some(0), "the JVM ended during {command}");
        Ok(String::from_utf8(answer)?)
    }
}

impl Drop for Tools {
    fn drop(&mut self) {
        let _ = self.jvm.kill();
        let _ = self.jvm.wait();
    }
}

//! The client libraries, each behind a small program in `programs/` that moves lines of text.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use harness::{ScratchDirectory, kafka_tool, output_of, tools_directory};

use crate::broker::Broker;

#[derive(Clone, Copy)]
pub enum Program {
    Kcat,
    Python,
    KafkaJs,
    Java,
}

impl Program {
    /// Sends the lines of the first file to partition 0, and so on.
    pub fn produce(
        self,
        broker: &Broker,
        topic: &str,
        codec: &str,
        files: &[PathBuf],
    ) -> Result<()> {
        let mut command = match self {
            Self::Kcat => return produce_with_kcat(broker, topic, codec, files),
            Self::Python => python("lines.py"),
            Self::KafkaJs => node("lines.js"),
            Self::Java => java("Lines")?,
        };
        output_of(command.args(["produce", &broker.address(), topic, codec]).args(files)).map(drop)
    }

    /// The lines of one partition after another.
    pub fn consume(self, broker: &Broker, topic: &str, partitions: usize) -> Result<String> {
        let mut command = match self {
            // kafkajs can consume only in a group.
            Self::Kcat | Self::KafkaJs => {
                // kcat's default queue holds 100,000 records and then rests for a second.
                let arguments = format!("-t {topic} -X queued.min.messages=10000000 -p");
                let read = |partition| broker.consume(&format!("{arguments} {partition}"));
                return (0..partitions).map(read).collect();
            }
            Self::Python => python("lines.py"),
            Self::Java => java("Lines")?,
        };
        output_of(command.args(["consume", &broker.address(), topic, &partitions.to_string()]))
    }
}

/// kcat skips an empty line, so each line gets an empty key and its delimiter in front.
fn produce_with_kcat(broker: &Broker, topic: &str, codec: &str, files: &[PathBuf]) -> Result<()> {
    for (partition, file) in files.iter().enumerate() {
        let lines = output_of(Command::new("sed").arg("s/^/|/").arg(file).env("LC_ALL", "C"))?;
        broker.produce(&format!("-t {topic} -p {partition} -z {codec} -K |"), lines)?;
    }
    Ok(())
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients/programs").join(name)
}

pub fn python(script: &str) -> Command {
    let mut command = Command::new(tools_directory().join("python/bin/python"));
    command.arg(source(script));
    command
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.env("NODE_PATH", tools_directory().join("node/node_modules")).arg(source(script));
    command
}

fn java(class: &str) -> Result<Command> {
    static CLASSES: LazyLock<ScratchDirectory> = LazyLock::new(|| {
        let classes = ScratchDirectory::new().unwrap();
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp"]).arg(tools_directory().join("kafka/libs/*"));
        output_of(javac.arg("-d").arg(classes.path()).arg(source("Lines.java"))).unwrap();
        classes
    });
    let mut command = kafka_tool("kafka-run-class")?;
    command.env("CLASSPATH", CLASSES.path()).arg(class);
    Ok(command)
}

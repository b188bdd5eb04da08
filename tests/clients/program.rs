//! The client libraries, each behind a small program in `programs/` that moves lines of text.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use harness::output_of;
use harness::programs::{java, node, python};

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
            Self::Kcat => {
                // kcat's default queue holds 100,000 records and then rests for a second.
                let arguments = format!("-t {topic} -X queued.min.messages=10000000 -p");
                let read = |partition| broker.consume(&format!("{arguments} {partition}"));
                return (0..partitions).map(read).collect();
            }
            Self::Python => python("lines.py"),
            Self::KafkaJs => node("lines.js"),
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

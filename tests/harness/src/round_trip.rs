//! One record there and back through a real client, to show that it can connect.

use std::fmt::Display;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::programs::{go, node, python};
use crate::{ScratchDirectory, output_of};

#[derive(Clone, Copy, Debug)]
pub enum RoundTrip {
    Kcat,
    ConfluentKafka,
    Kafkajs,
    FranzGo,
}

impl RoundTrip {
    pub const ALL: [Self; 4] = [Self::Kcat, Self::ConfluentKafka, Self::Kafkajs, Self::FranzGo];

    /// The topic must have one empty partition. `settings` are librdkafka's, as `NAME=VALUE`.
    pub fn run(self, bootstrap: impl Display, topic: &str, settings: &[String]) -> Result<()> {
        let bootstrap = bootstrap.to_string();
        let run =
            |command: &mut Command| output_of(command.args([&bootstrap, topic]).args(settings));
        let read = match self {
            Self::Kcat => kcat(&bootstrap, topic, settings),
            Self::ConfluentKafka => run(&mut python("round_trip.py")),
            Self::Kafkajs => run(&mut node("round_trip.js")),
            Self::FranzGo => run(go("members").arg("round-trip")),
        };
        let read = read.with_context(|| format!("{self:?} failed"))?;
        ensure!(read.trim_end() == topic, "{self:?} read {read:?} from {topic}");
        Ok(())
    }
}

fn kcat(bootstrap: &str, topic: &str, settings: &[String]) -> Result<String> {
    let kcat = || {
        let mut command = crate::programs::kcat(bootstrap);
        command.args(["-t", topic]);
        command.args(settings.iter().flat_map(|setting| ["-X", setting]));
        command
    };
    let directory = ScratchDirectory::new()?;
    let value = directory.path().join("value");
    std::fs::write(&value, topic)?;
    output_of(kcat().arg("-P").arg(value))?;
    output_of(kcat().args(["-C", "-q", "-c", "1", "-X", "fetch.wait.max.ms=10"]))
}

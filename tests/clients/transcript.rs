//! What Kafka's tools print against a broker, to be compared with what they print against another.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use harness::Tools;

/// Each command, and the lines that it printed.
#[derive(Default)]
pub struct Transcript(Vec<(String, String)>);

impl Transcript {
    /// Each line of the script is a command, and after ` => ` words that it must print, so that two
    /// brokers cannot agree on a tool that never ran.
    pub fn add(
        &mut self,
        tools: &mut Tools,
        address: SocketAddr,
        member_ids: &[String],
        script: &str,
    ) -> Result<()> {
        let mut surprises = String::new();
        for line in script.trim().lines() {
            let (command, wanted) = line.split_once(" => ").expect("every command prints");
            let printed = tools.run(address, command)?;
            let printed = (member_ids.iter()).fold(printed, |text, id| text.replace(id, "MEMBER"));
            // Columns are as wide as the ids in them.
            let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
            let printed = printed.replace(&address.to_string(), "ADDRESS");
            let mut lines = Vec::from_iter(printed.lines().map(squeeze));
            if !squeeze(&printed).contains(wanted) {
                surprises += &format!("\n$ {line}\n{printed}\n");
            }
            // Kafka takes these from hash tables.
            if command.contains("--list") || command.contains("--describe") {
                lines.sort();
            }
            self.0.push((command.into(), lines.join("\n")));
        }
        ensure!(surprises.is_empty(), "{surprises}");
        Ok(())
    }

    pub fn assert_same_as(&self, of_kafka: &Self) {
        let differing =
            of_kafka.0.iter().zip(&self.0).filter(|(wanted, found)| wanted.1 != found.1);
        let differences = String::from_iter(differing.map(|((command, wanted), (_, found))| {
            format!("\n$ {command}\nKafka:\n{wanted}\nHotspool:\n{found}\n")
        }));
        assert!(differences.is_empty(), "{differences}");
    }
}

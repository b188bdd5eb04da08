//! The command line: a file or a folder for each subcommand.

mod manuals;
mod providers;
mod secrets;
mod start;
mod tune;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// A drop-in replacement for Apache Kafka. With no command, it starts on its defaults.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a broker until SIGTERM or SIGINT.
    Start(start::Start),
    /// Reports what to tune on this machine, and measures the data disks.
    Tune(tune::Tune),
    /// Writes the man pages and the shell completions.
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Start(start) => start.run(),
            Self::Tune(tune) => tune.run(),
            Self::Manuals(manuals) => manuals.run(),
        }
    }
}

pub fn main() -> ExitCode {
    let command = Arguments::parse().command.unwrap_or(Command::Start(start::Start::default()));
    match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hotspool: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as key=value")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

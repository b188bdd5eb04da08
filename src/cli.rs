//! The command line.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{BrokerConfig, parse_properties};
use crate::runtime::linux::{host, task};
use crate::server;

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
    Start(Start),
}

#[derive(Args, Default)]
struct Start {
    /// A file of settings, such as Kafka's server.properties.
    properties: Option<PathBuf>,
    /// A setting that goes before the file's. May be repeated.
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
}

fn parse_override(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as key=value")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

pub fn main() -> ExitCode {
    let Command::Start(start) =
        Arguments::parse().command.unwrap_or(Command::Start(Start::default()));
    let stderr = std::io::stderr;
    tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .finish()
        // glommio warns about its own buffers, which nothing here uses.
        .with(Targets::new().with_default(Level::INFO).with_target("glommio_ng", Level::ERROR))
        .init();
    // A shard that has panicked may have broken an invariant, so no other may go on.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    match start.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hotspool: {error:#}");
            ExitCode::FAILURE
        }
    }
}

impl Start {
    fn run(self) -> Result<()> {
        let mut settings = Vec::new();
        if let Some(path) = &self.properties {
            let read = || anyhow::Ok(parse_properties(&std::fs::read(path)?)?);
            settings = read().with_context(|| format!("cannot read {path:?}"))?;
        }
        let (config, warnings) =
            BrokerConfig::from_settings(settings.into_iter().chain(self.overrides))?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        host::raise_open_file_limit()?;
        let termination = host::termination()?;
        let options = server::Options { storage: None, on_listening };
        task::run(async move || server::run(config, options, termination).await)
    }
}

fn on_listening(listener: &str, address: SocketAddr) {
    // A broker serves even if nobody reads its output.
    let _ = writeln!(std::io::stdout(), "Hotspool is listening on {address} ({listener})");
}

//! `hotspool start`.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use tracing::Level;
use tracing_subscriber::prelude::*;

use super::{parse_setting, providers, secrets};
use crate::config::{BrokerConfig, parse_properties};
use crate::loggers::Loggers;
use crate::runtime::linux::{heap, host, task};
use crate::server;

const DIRECTORY_SETTINGS: [&str; 3] = ["log.dir", "log.dirs", "metadata.log.dir"];

#[derive(Args, Default)]
pub struct Start {
    /// A file of settings, such as Kafka's server.properties.
    properties: Option<PathBuf>,
    /// A setting that goes before the file's. May be repeated.
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = parse_setting)]
    overrides: Vec<(String, String)>,
}

impl Start {
    pub fn run(self) -> Result<()> {
        log_to_standard_error();
        abort_on_panic();
        secrets::hide_overrides(&self.overrides);
        let settings = read_properties(self.properties.as_deref())?;
        if let Some(path) = &self.properties {
            secrets::check_file(path, &settings)?;
        }
        let settings = providers::substitute(settings.into_iter().chain(self.overrides))?;
        let (config, warnings) = BrokerConfig::from_settings(settings)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        heap::keep_freed_pages_longer();
        host::raise_open_file_limit()?;
        let termination = host::termination()?;
        let supervisor = server::Supervisor::of_this_process();
        let options = server::Options { storage: None, supervisor, on_listening };
        task::run(async move || server::run(config, options, termination).await)
    }
}

/// Those that a start with this file would use, the metadata's first.
pub(super) fn read_data_directories(path: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut settings = read_properties(path)?;
    // The others may refer to secrets that only the service is given.
    settings.retain(|(name, _)| {
        DIRECTORY_SETTINGS.contains(&name.trim()) || name.starts_with(providers::PROVIDERS)
    });
    let (config, _) = BrokerConfig::from_settings(providers::substitute(settings)?)?;
    let others = config.log_dirs.iter().filter(|&it| *it != config.metadata_log_dir);
    Ok([&config.metadata_log_dir].into_iter().chain(others).cloned().collect())
}

pub(super) fn read_properties(path: Option<&Path>) -> Result<Vec<(String, String)>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let read = || anyhow::Ok(parse_properties(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {path:?}"))
}

fn log_to_standard_error() {
    let stderr = std::io::stderr;
    tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .with_max_level(Level::TRACE)
        .finish()
        .with(Loggers::default())
        .init();
}

/// A shard that has panicked may have broken an invariant, so no other may go on.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

fn on_listening(listener: &str, address: SocketAddr) {
    // A broker serves even if nobody reads its output.
    let _ = writeln!(std::io::stdout(), "Hotspool is listening on {address} ({listener})");
}

//! `hotspool tune`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::output::unless_pipe_closed;
use super::start::read_data_directories;
use crate::tuning::measure::{Speed, measure};
use crate::tuning::{self, Item, Machine, Report, Setting, State};

const INSTALLED_PROPERTIES: &str = "/etc/hotspool/server.properties";

#[derive(Args)]
pub struct Tune {
    /// The broker's settings, which name its directories [default: /etc/hotspool/server.properties,
    /// if it exists]
    properties: Option<PathBuf>,
    /// A data directory, in place of those in the settings. May be repeated.
    #[arg(long = "data-dir", value_name = "DIRECTORY", conflicts_with = "properties")]
    data_directories: Vec<PathBuf>,
    /// Makes the changes, until the next reboot. hotspool-tune.service makes them at every boot.
    #[arg(long)]
    apply: bool,
    /// Puts back what was there before the first --apply.
    #[arg(long, conflicts_with = "apply")]
    undo: bool,
    /// Takes only these items.
    #[arg(long, value_name = "ITEM", value_delimiter = ',')]
    only: Vec<Item>,
    /// Leaves these items out.
    #[arg(long, value_name = "ITEM", value_delimiter = ',')]
    skip: Vec<Item>,
    /// Does not measure the disks, which keeps each of them busy for up to three seconds.
    #[arg(long)]
    no_measure: bool,
    /// Works on a copy of the kernel's files, in sys/ and proc/ of this directory.
    #[arg(long, value_name = "DIRECTORY", default_value = "/")]
    root: PathBuf,
    /// Prints JSON, for scripts.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Findings {
    items: Vec<Report>,
    disks: Vec<Disk>,
}

#[derive(Serialize)]
struct Disk {
    directory: PathBuf,
    #[serde(flatten)]
    speed: Option<Speed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Tune {
    pub fn run(self) -> Result<()> {
        let findings = self.act()?;
        let mut output = io::stdout().lock();
        unless_pipe_closed(if self.json {
            writeln!(output, "{}", serde_json::to_string_pretty(&findings)?)
        } else if self.undo && findings.items.is_empty() {
            writeln!(output, "There is nothing to undo.")
        } else {
            findings.print(&mut output)
        })?;
        let failures = findings.count(|state| matches!(state, State::Failed(_)));
        ensure!(failures == 0, "{failures} of the changes failed; --skip leaves an item out");
        Ok(())
    }

    fn act(&self) -> Result<Findings> {
        let machine = Machine::at(&self.root)?;
        let mut items = Item::value_variants().to_vec();
        items.retain(|item| self.only.is_empty() || self.only.contains(item));
        items.retain(|item| !self.skip.contains(item));
        if self.undo {
            return Ok(Findings { items: tuning::undo(&machine, &items)?, disks: vec![] });
        }
        let directories = self.directories()?;
        let mut items: Vec<_> =
            items.into_iter().map(|item| item.inspect(&machine, &directories)).collect();
        if self.apply {
            tuning::apply(&machine, &mut items)?;
        }
        let disks = directories.into_iter().filter(|_| !self.no_measure).map(|directory| {
            let speed = measure(&directory);
            let error = speed.as_ref().err().map(|error| format!("{error:#}"));
            Disk { directory, speed: speed.ok(), error }
        });
        Ok(Findings { items, disks: disks.collect() })
    }

    fn directories(&self) -> Result<Vec<PathBuf>> {
        if !self.data_directories.is_empty() {
            return Ok(self.data_directories.clone());
        }
        // One that cannot be seen is no reason to report on other directories than the broker's.
        let installed =
            Some(Path::new(INSTALLED_PROPERTIES)).filter(|it| it.try_exists().unwrap_or(true));
        read_data_directories(self.properties.as_deref().or(installed))
            .context("cannot find the data directories, which --data-dir can name")
    }
}

impl Findings {
    fn count(&self, is_counted: impl Fn(&State) -> bool) -> usize {
        let settings = self.items.iter().flat_map(|report| &report.settings);
        settings.filter(|setting| is_counted(&setting.state)).count()
    }

    fn print(&self, output: &mut impl Write) -> io::Result<()> {
        for report in &self.items {
            writeln!(output, "{}: {}\n  {}", report.item.name(), verdict(report), report.reason)?;
            let settings = report.settings.iter().filter_map(describe);
            for line in settings.chain(report.notes.iter().chain(&report.advice).cloned()) {
                writeln!(output, "  - {line}")?;
            }
            writeln!(output)?;
        }
        for Disk { directory, speed, error } in &self.disks {
            writeln!(output, "the disk of {directory:?}:")?;
            if let Some(speed) = speed {
                writeln!(
                    output,
                    "  writes {} MiB/s, reads {} MiB/s\n  flushes in {:.2} ms, 99% within {:.2} ms\n",
                    speed.write_bytes_per_second >> 20,
                    speed.read_bytes_per_second >> 20,
                    speed.flush_median_us as f64 / 1000.0,
                    speed.flush_99th_percentile_us as f64 / 1000.0
                )?;
            }
            if let Some(error) = error {
                writeln!(output, "  not measured: {error}\n")?;
            }
        }
        match (self.count(|it| *it == State::ToChange), self.count(|it| *it == State::Changed)) {
            (0, changed) => writeln!(output, "Settings changed: {changed}."),
            (waiting, _) => writeln!(
                output,
                "Settings to change: {waiting}. As root, --apply changes them and --undo puts them back."
            ),
        }
    }
}

fn verdict(report: &Report) -> &'static str {
    let has = |state: State| report.settings.iter().any(|setting| setting.state == state);
    if report.settings.iter().any(|setting| matches!(setting.state, State::Failed(_))) {
        "FAILED"
    } else if has(State::ToChange) {
        "to change"
    } else if !report.advice.is_empty() {
        "needs your attention"
    } else if has(State::Changed) {
        "changed"
    } else if report.settings.is_empty() && report.notes.is_empty() {
        "nothing to set on this machine"
    } else {
        "good"
    }
}

fn describe(Setting { path, found, wanted, state }: &Setting) -> Option<String> {
    let outcome = match state {
        State::Good => return None,
        State::ToChange => format!("is {found}, should be {wanted}"),
        State::Changed => format!("was {found}, is now {wanted}"),
        State::Managed => format!("stays {found}, as the kernel manages it"),
        State::Failed(error) => format!("cannot be set to {wanted}: {error}"),
    };
    Some(format!("{} {outcome}", path.display()))
}

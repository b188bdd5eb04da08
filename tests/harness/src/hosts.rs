//! Processes that each host many clients. They obey lines on their input, and report with one write
//! for each line. All append to one file, so the order of the lines is the order in time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::ScratchDirectory;

const REPORTS: &str = "reports";
const LOG: &str = "log";
const LINES_SHOWN: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(usize);

/// The processes are killed on drop, and end by themselves when their input closes.
pub(crate) struct Hosts {
    bootstrap: String,
    running: BTreeMap<Host, Child>,
    started: usize,
    reports: BufReader<File>,
    unfinished_line: String,
    directory: ScratchDirectory,
}

impl Hosts {
    pub fn new(bootstrap: String) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        let reports = BufReader::new(File::create_new(directory.path().join(REPORTS))?);
        let (running, started, unfinished_line) = Default::default();
        Ok(Self { bootstrap, running, started, reports, unfinished_line, directory })
    }

    /// The brokers become its last argument.
    pub fn start(&mut self, mut command: Command) -> Result<Host> {
        let directory = self.directory.path();
        let open = |name| File::options().create(true).append(true).open(directory.join(name));
        command.arg(&self.bootstrap).stdin(Stdio::piped());
        command.stdout(open(REPORTS)?).stderr(open(LOG)?);
        self.started += 1;
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        self.running.insert(Host(self.started), child);
        Ok(Host(self.started))
    }

    pub fn tell(&mut self, host: Host, line: &str) -> Result<()> {
        let input = self.running.get_mut(&host).and_then(|child| child.stdin.as_mut());
        Ok(input.context("the process is gone")?.write_all(format!("{line}\n").as_bytes())?)
    }

    /// `kill -9`.
    pub fn kill(&mut self, host: Host) -> Result<()> {
        let mut child = self.running.remove(&host).context("it has been killed before")?;
        child.kill()?;
        Ok(child.wait().map(drop)?)
    }

    pub fn check_running(&mut self) -> Result<()> {
        for child in self.running.values_mut() {
            if let Some(status) = child.try_wait()? {
                bail!("a client ended by itself with {status}");
            }
        }
        Ok(())
    }

    /// `None` until another whole line has been written.
    pub fn next_report(&mut self) -> Result<Option<String>> {
        self.reports.read_line(&mut self.unfinished_line)?;
        let is_whole = self.unfinished_line.ends_with('\n');
        Ok(is_whole.then(|| std::mem::take(&mut self.unfinished_line).trim_end().into()))
    }

    pub fn last_words(&self) -> String {
        let tail = |name| {
            let path = self.directory.path().join(name);
            let text = std::fs::read_to_string(path).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
        };
        format!("The last reports:\n{}\nThe clients' log:\n{}", tail(REPORTS), tail(LOG))
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for child in self.running.values_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("{}", self.last_words());
        }
    }
}

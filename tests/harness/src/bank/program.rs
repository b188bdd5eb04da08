//! A client program that obeys lines on its input, and reports in lines on its output.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::{Cluster, programs, wait_for};

const LINES_SHOWN: usize = 25;

/// Makes a JVM small, and has it log warnings.
pub fn frugal(mut java: Command) -> Command {
    java.env("KAFKA_HEAP_OPTS", "-Xmx256m").env("KAFKA_OPTS", "-Dlog4j2.level=WARN");
    java
}

/// The words with which `bank.py` reaches a cluster that has TLS.
pub fn common_settings(cluster: &Cluster) -> Vec<String> {
    cluster.librdkafka_settings().iter().map(|setting| format!("all.{setting}")).collect()
}

/// Killed on drop, when its last words go to the test's output, which a failure shows.
pub struct Program {
    pub name: String,
    child: Child,
    output: BufReader<File>,
    unfinished_line: String,
    reports: Vec<String>,
    log: NamedTempFile,
}

impl Program {
    pub fn start(name: &str, command: &mut Command) -> Result<Self> {
        let (output, log) = (NamedTempFile::new()?, NamedTempFile::new()?);
        command.stdin(Stdio::piped()).stdout(output.reopen()?).stderr(log.reopen()?);
        Ok(Self {
            name: name.into(),
            child: command.spawn().with_context(|| format!("cannot run {command:?}"))?,
            output: BufReader::new(output.into_file()),
            unfinished_line: String::new(),
            reports: Vec::new(),
            log,
        })
    }

    /// A `read_committed` consumer that follows these topics, and reads to their ends to finish.
    pub fn auditor(cluster: &Cluster, topics: &[&str]) -> Result<Self> {
        let mut command = programs::python("bank.py");
        command.args(["audit", &cluster.bootstrap()]).args(common_settings(cluster));
        Self::start("auditor", command.args(topics))
    }

    pub fn tell(&mut self, line: &str) -> Result<()> {
        let input = self.child.stdin.as_mut().context("its input is closed")?;
        Ok(input.write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn reports(&self) -> &[String] {
        &self.reports
    }

    /// What follows the verb, in each report that has it.
    pub fn said<'a>(&'a self, verb: &'a str) -> impl Iterator<Item = &'a str> {
        self.reports.iter().filter_map(move |line| line.strip_prefix(verb)?.strip_prefix(' '))
    }

    /// Each partition's in the order of their offsets.
    pub fn values_read(&self) -> impl Iterator<Item = &str> {
        self.said("read").filter_map(|rest| rest.splitn(3, ' ').nth(2))
    }

    /// Takes in new reports. Fails if the program has ended.
    pub fn catch_up(&mut self) -> Result<&Self> {
        match self.exit_status()? {
            Some(status) => bail!("{} ended with {status}: {:?}", self.name, self.reports.last()),
            None => Ok(self),
        }
    }

    /// Takes in new reports, which are the last if it has ended.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        while self.output.read_line(&mut self.unfinished_line)? > 0 {
            if let Some(line) = self.unfinished_line.strip_suffix('\n') {
                self.reports.push(line.into());
                self.unfinished_line.clear();
            }
        }
        Ok(status)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.catch_up()?;
        Ok(kill(Pid::from_raw(self.child.id() as i32), signal)?)
    }

    pub fn await_exit(&mut self) -> Result<ExitStatus> {
        wait_for(&format!("{} to end", self.name), || self.exit_status())
    }

    /// `kill -9`.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL)?;
        self.await_exit().map(drop)
    }

    /// Closes its input, and fails unless it then ends well.
    pub fn finish(&mut self) -> Result<()> {
        self.child.stdin = None;
        let status = self.await_exit()?;
        ensure!(status.success(), "{} ended with {status}: {:?}", self.name, self.reports.last());
        Ok(())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.exit_status();
        let log = std::fs::read_to_string(self.log.path()).unwrap_or_default();
        let (reports, log) = (last_lines(&self.reports.join("\n")), last_lines(&log));
        eprintln!("{} last reported:\n{reports}\nand logged:\n{log}\n", self.name);
    }
}

fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
}

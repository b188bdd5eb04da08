//! The Hotspool binary as a child process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use crate::process::Process;
use crate::{Client, wait_for};

/// How to start a broker. Made by [`Hotspool::builder`].
#[derive(Clone)]
pub struct HotspoolBuilder {
    binary: PathBuf,
    port: u16,
    settings: BTreeMap<String, String>,
    wrapper: Vec<OsString>,
    environment: Vec<(String, OsString)>,
    command_line: Option<Vec<OsString>>,
}

impl HotspoolBuilder {
    /// Passes `--override name=value`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }

    pub fn set_all(
        self,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl ToString)>,
    ) -> Self {
        settings.into_iter().fold(self, |builder, (name, value)| builder.set(name.as_ref(), value))
    }

    /// Leaves a setting to the broker's own default.
    pub fn unset(mut self, name: &str) -> Self {
        self.settings.remove(name);
        self
    }

    /// A fixed loopback port, where the default is any free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// Runs the broker under a command such as `taskset -c 0` or `strace -f`.
    pub fn wrapper(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.wrapper = words.into_iter().map(Into::into).collect();
        self
    }

    pub fn environment(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Passes exactly these arguments, and none for the settings or the port.
    pub fn command_line(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.command_line = Some(words.into_iter().map(Into::into).collect());
        self
    }

    /// Returns once the broker says that it listens. If it ends first, the error holds its log.
    pub fn start(self) -> Result<Hotspool> {
        let mut process = self.spawn()?;
        let address: SocketAddr = process.wait_until("the listening line", |process| {
            let stdout = process.stdout();
            let (_, rest) = stdout.split_once("Hotspool is listening on ")?;
            rest.split_once(' ')?.0.parse().ok()
        })?;
        Ok(Hotspool { builder: self.port(address.port()), process, address })
    }

    /// Returns at once, because a node of a cluster may need others to start before it can serve.
    /// `address` is that of a listener in its settings.
    pub fn launch(self, address: SocketAddr) -> Result<Hotspool> {
        Ok(Hotspool { process: self.spawn()?, builder: self, address })
    }

    /// Starts a broker that must refuse to, and returns the reason that it gives.
    pub fn refusal(self) -> Result<String> {
        let mut process = self.spawn()?;
        let status = wait_for("the broker to refuse to start", || {
            ensure!(!process.stdout().contains("listening"), "the broker started");
            process.exit_status()
        })?;
        ensure!(status.code() == Some(1), "the broker ended with {status}\n{}", process.stderr());
        Ok(process.stderr())
    }

    fn spawn(&self) -> Result<Process> {
        let mut settings = self.settings.clone();
        settings
            .entry("listeners".into())
            .or_insert(format!("PLAINTEXT://127.0.0.1:{}", self.port));
        let mut command = Command::new(&self.binary);
        command.envs(self.environment.iter().cloned());
        if let Some(words) = &self.command_line {
            return Process::spawn(&self.wrapper, command.args(words));
        }
        command.arg("start");
        for (name, value) in settings {
            command.arg("--override").arg(format!("{name}={value}"));
        }
        Process::spawn(&self.wrapper, &command)
    }
}

/// A running broker. Killed on drop.
pub struct Hotspool {
    builder: HotspoolBuilder,
    process: Process,
    address: SocketAddr,
}

impl Hotspool {
    /// A broker with a small memory budget, so that many tests can run at once.
    pub fn builder(binary: impl Into<PathBuf>, data: impl AsRef<Path>) -> HotspoolBuilder {
        HotspoolBuilder {
            binary: binary.into(),
            port: 0,
            settings: BTreeMap::new(),
            wrapper: vec![],
            environment: vec![],
            command_line: None,
        }
        .set("log.dirs", data.as_ref().display())
        .set("hotspool.memory.bytes", 256 << 20)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Of any of its listeners, by name.
    pub fn address_of(&self, listener: &str) -> Result<SocketAddr> {
        wait_for(listener, || {
            let stdout = self.process.stdout();
            let line = stdout.split_once(&format!(" ({listener})\n"));
            Ok(line.and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok()))
        })
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address)
    }

    /// Waits until a node that was launched says that it listens on its address.
    pub fn await_listening(&mut self) -> Result<()> {
        let line = format!("Hotspool is listening on {} ", self.address);
        self.process.wait_until(&line, |process| process.stdout().contains(&line).then_some(()))
    }

    /// The broker's own process id, not its wrapper's.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The most that has ever been resident.
    pub fn peak_memory_bytes(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
        Ok(line.trim().trim_end_matches(" kB").parse::<u64>()? << 10)
    }

    /// What the broker has logged since it last started.
    pub fn stderr(&self) -> String {
        self.process.stderr()
    }

    /// How the broker ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.process.exit_status()
    }

    /// Sends SIGTERM, and fails unless the broker then ends with status 0.
    pub fn stop(&mut self) -> Result<()> {
        let status = self.process.end(Signal::SIGTERM)?;
        ensure!(status.success(), "the broker ended with {status}\n{}", self.stderr());
        Ok(())
    }

    /// `kill -9`.
    pub fn kill(&mut self) -> Result<()> {
        self.process.end(Signal::SIGKILL).map(drop)
    }

    /// Starts the broker again on the same port, after a clean stop if it still runs.
    pub fn restart(&mut self) -> Result<()> {
        self.restart_with(|same| same)
    }

    /// As [`Self::restart`], with other settings or another wrapper from now on.
    pub fn restart_with(
        &mut self,
        change: impl FnOnce(HotspoolBuilder) -> HotspoolBuilder,
    ) -> Result<()> {
        if self.exit_status()?.is_none() {
            self.stop()?;
        }
        *self = change(self.builder.clone()).start()?;
        Ok(())
    }
}

impl Drop for Hotspool {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Hotspool's log:\n{}", self.stderr());
        }
    }
}

//! Child processes and directories that do not outlive the test process, however it ends.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

/// Long enough for a JVM to start on a crowded machine; it only turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value, and fails if it never does.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        let pause = start.elapsed() / 20;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
    bail!("gave up waiting for {what}")
}

/// Runs a command to its end and returns its standard output. A failure carries both streams.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{command:?} ended with {}\n{stdout}\n{stderr}",
        output.status
    );
    Ok(stdout)
}

/// A shell that runs a script if this process ends without dropping it: values in statics are
/// never dropped, and neither is anything in a test that was killed.
struct Janitor(Child);

impl Janitor {
    fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("bash")
            .args(["-c", &format!("read -r _; {script}"), "janitor"])
            .arg(argument)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self(shell))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary directory that is removed even if it is never dropped.
pub struct ScratchDirectory {
    directory: TempDir,
    _janitor: Janitor,
}

impl ScratchDirectory {
    /// Under `target/tmp`, because `/tmp` is often in memory, where nothing is durable.
    pub fn new() -> Result<Self> {
        let parent = crate::tools_directory().with_file_name("tmp");
        std::fs::create_dir_all(&parent)?;
        let directory = TempDir::new_in(parent)?;
        // The pause lets the brokers that write here be killed first.
        let _janitor = Janitor::new(r#"sleep 2; rm -rf -- "$1""#, directory.path())?;
        Ok(Self { directory, _janitor })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// A server in a process group of its own, with its output kept. Killed on drop.
pub struct Process {
    child: Child,
    pid: u32,
    /// Present until the child is reaped; after that its id may be another process's.
    janitor: Option<Janitor>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    _directory: ScratchDirectory,
}

impl Process {
    pub fn spawn(wrapper: &[OsString], command: &Command) -> Result<Self> {
        // A wrapper such as strace forks, so a shell inside it tells the server's own id.
        let announce = ["sh", "-c", r#"echo $$; exec "$@""#, "sh"].map(OsString::from);
        let words: Vec<_> = wrapper.iter().chain(&announce).collect();
        let directory = ScratchDirectory::new()?;
        let stdout = NamedTempFile::new_in(directory.path())?;
        let stderr = NamedTempFile::new_in(directory.path())?;
        let child = Command::new(words[0])
            .args(&words[1..])
            .arg(command.get_program())
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(stdout.reopen()?)
            .stderr(stderr.reopen()?)
            .spawn()
            .with_context(|| format!("cannot run {:?}", words[0]))?;
        let pid = child.id();
        let janitor = Some(Janitor::new(r#"kill -KILL -- "-$1""#, pid.to_string())?);
        let mut process = Self { child, pid, janitor, stdout, stderr, _directory: directory };
        process.pid = process.wait_until("the process id", |process| {
            process.stdout().split_once('\n')?.0.parse().ok()
        })?;
        Ok(process)
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            self.janitor = None;
        }
        Ok(status)
    }

    /// As [`wait_for`], but fails at once, with the process's output, if the process ends.
    pub fn wait_until<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Option<T>) -> Result<T> {
        let outcome = wait_for(what, || match (self.exit_status()?, probe(self)) {
            (Some(status), None) => bail!("the process ended with {status} before {what}"),
            (_, found) => Ok(found),
        });
        outcome.map_err(|error| anyhow::anyhow!("{error}\n{}{}", self.stdout(), self.stderr()))
    }

    /// Signals the server itself, and waits until it and its wrapper have ended.
    pub fn end(&mut self, signal: Signal) -> Result<ExitStatus> {
        if self.exit_status()?.is_none() {
            kill(Pid::from_raw(self.pid as i32), signal)?;
        }
        wait_for("the process to end", || self.exit_status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.janitor.is_some() {
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

fn text_of(file: &NamedTempFile) -> String {
    let bytes = std::fs::read(file.path()).expect("the output file lives as long as the process");
    String::from_utf8_lossy(&bytes).into_owned()
}

//! `./run-cluster`.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use harness::commands::assert_says;
use harness::{Client, ScratchDirectory, output_of, stop_listening, wait_for};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::BINARY;

const PORTS: [u16; 3] = [9092, 9093, 9094];

/// The script, in a process group of its own as in a terminal.
struct Script(Child);

impl Script {
    fn start(directory: &Path) -> Result<Self> {
        let mut script = Self(command(directory).process_group(0).stdout(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(script.0.stdout.take().expect("it was piped")).lines();
        let is_ready = lines.any(|line| line.is_ok_and(|line| line.contains("is ready")));
        ensure!(is_ready, "the script ended before the cluster was ready");
        Ok(script)
    }

    fn signal(&self, signal: Signal) -> nix::Result<()> {
        killpg(Pid::from_raw(self.0.id() as i32), signal)
    }

    fn press_ctrl_c(mut self) -> Result<()> {
        self.signal(Signal::SIGINT)?;
        let status = wait_for("the script to end", || Ok(self.0.try_wait()?))?;
        ensure!(status.success(), "the script ended with {status}");
        Ok(())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = self.signal(Signal::SIGKILL);
            let _ = self.0.wait();
        }
    }
}

/// `timeout` ends the brokers even if this test is killed.
fn command(directory: &Path) -> Command {
    let mut command = Command::new("timeout");
    command.args(["600", concat!(env!("CARGO_MANIFEST_DIR"), "/run-cluster")]);
    command.current_dir(directory).env("HOTSPOOL", BINARY);
    command
}

fn address(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

#[test]
fn run_cluster_starts_three_brokers_keeps_their_data_and_stops_them() -> Result<()> {
    // This thread and its children get a loopback of their own, on which the ports are free.
    unshare(CloneFlags::CLONE_NEWNET)?;
    output_of(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let directory = ScratchDirectory::new()?;
    let kcat = |address: &str, words: &str| {
        output_of(
            harness::programs::kcat(address).current_dir(directory.path()).args(words.split(' ')),
        )
    };
    let assert_all_stopped = || {
        for port in PORTS {
            assert!(TcpStream::connect(address(port)).is_err(), "port {port} is still open");
        }
    };

    let taken = TcpListener::bind(address(9093))?;
    let refusal = output_of(&mut command(directory.path())).unwrap_err();
    assert_says(refusal, &["Broker 2 did not start", "127.0.0.1:9093"]);
    stop_listening(taken)?;
    assert_all_stopped();

    let script = Script::start(directory.path())?;
    std::fs::write(directory.path().join("value"), "hello")?;
    kcat("127.0.0.1:9092", "-P -t greetings value")?;
    let partitions = Client::connect(address(9092))?.partitions("greetings")?;
    assert_eq!(partitions.map(|all| all[0].replicas.len()), Some(3));
    script.press_ctrl_c()?;
    assert_all_stopped();
    for id in 1..=3 {
        assert!(directory.path().join(format!("data-cluster/node-{id}/greetings-0")).exists());
    }

    let script = Script::start(directory.path())?;
    assert_eq!(kcat("127.0.0.1:9094", "-C -q -c 1 -t greetings")?, "hello\n");
    script.press_ctrl_c()
}

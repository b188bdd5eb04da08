//! Debian's Burrow, and the ZooKeeper without which it does not start.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::process::Process;
use crate::{Ports, ScratchDirectory};

/// ZooKeeper may never answer a question that comes while it starts.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// Watches one cluster, which it calls `local`. Killed on drop.
pub struct Burrow {
    process: Process,
    address: SocketAddr,
    _zookeeper: Process,
    _directory: ScratchDirectory,
}

impl Burrow {
    /// Reads `__consumer_offsets` from its start, so that topic must exist.
    pub fn start(broker: SocketAddr) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        let (home, ports) = (directory.path().display(), Ports::free()?);
        let [address, zookeeper] =
            [ports.clients, ports.controller].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));

        let settings = format!(
            "dataDir={home}\nclientPortAddress={}\nclientPort={}\nadmin.enableServer=false\n",
            zookeeper.ip(),
            zookeeper.port()
        );
        let file = directory.path().join("zoo.cfg");
        std::fs::write(&file, settings)?;
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/zookeeper.jar"]);
        java.arg("org.apache.zookeeper.server.ZooKeeperServerMain").arg(file);
        let _zookeeper = serving(&java, zookeeper, "srvr", "Mode: standalone")?;

        let settings = format!(
            r#"
            general = {{ pidfile = "{home}/burrow.pid" }}
            zookeeper = {{ servers = ["{zookeeper}"], timeout = 30 }}
            [client-profile.new]
            kafka-version = "2.1.0"
            [cluster.local]
            class-name = "kafka"
            servers = ["{broker}"]
            client-profile = "new"
            offset-refresh = 1
            [consumer.local]
            class-name = "kafka"
            cluster = "local"
            servers = ["{broker}"]
            client-profile = "new"
            [storage.default]
            class-name = "inmemory"
            # With more, a commit may overtake the news of its topic, and be dropped.
            workers = 1
            [evaluator.default]
            class-name = "caching"
            expire-cache = 1
            [httpserver.default]
            address = "{address}"
            "#
        );
        std::fs::write(directory.path().join("burrow.toml"), settings)?;
        let mut burrow = Command::new("Burrow");
        burrow.arg("-config-dir").arg(directory.path());
        let process = serving(&burrow, address, &get("/burrow/admin"), "GOOD")?;
        Ok(Self { process, address, _zookeeper, _directory: directory })
    }

    /// The HTTP reply, whose body is JSON.
    pub fn lag_report(&self, group: &str) -> Result<String> {
        ask(self.address, &get(&format!("/v3/kafka/local/consumer/{group}/lag")))
    }

    pub fn log(&self) -> String {
        self.process.stdout() + &self.process.stderr()
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.0\r\n\r\n")
}

fn ask(address: SocketAddr, question: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    stream.write_all(question.as_bytes())?;
    Ok(std::io::read_to_string(stream)?)
}

/// ZooKeeper listens before it serves.
fn serving(
    command: &Command,
    address: SocketAddr,
    question: &str,
    answer: &str,
) -> Result<Process> {
    let mut process = Process::spawn(&[], command)?;
    process.wait_until(answer, |_| ask(address, question).ok().filter(|it| it.contains(answer)))?;
    Ok(process)
}

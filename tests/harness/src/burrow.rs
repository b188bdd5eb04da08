//! Debian's Burrow, and the ZooKeeper without which it does not start.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use anyhow::Result;

use crate::process::Process;
use crate::{Ports, ScratchDirectory};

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
        let _zookeeper = listening(
            java.arg("org.apache.zookeeper.server.ZooKeeperServerMain").arg(file),
            zookeeper,
        )?;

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
            [evaluator.default]
            class-name = "caching"
            expire-cache = 1
            [httpserver.default]
            address = "{address}"
            "#
        );
        std::fs::write(directory.path().join("burrow.toml"), settings)?;
        let process =
            listening(Command::new("Burrow").arg("-config-dir").arg(directory.path()), address)?;
        Ok(Self { process, address, _zookeeper, _directory: directory })
    }

    /// Of its HTTP server.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn log(&self) -> String {
        self.process.stdout() + &self.process.stderr()
    }
}

fn listening(command: &Command, address: SocketAddr) -> Result<Process> {
    let mut process = Process::spawn(&[], command)?;
    process.wait_until("it listens", |_| TcpStream::connect(address).ok())?;
    Ok(process)
}

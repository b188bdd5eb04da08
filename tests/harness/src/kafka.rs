//! A real Apache Kafka, as one KRaft node, and its command-line tools.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use kafka_protocol::messages::MetadataRequest;
use nix::sys::signal::Signal;

use crate::process::Process;
use crate::{Client, Ports, ScratchDirectory, output_of};

const CLUSTER_ID: &str = "aG90c3Bvb2wtaGFybmVzcw";

/// Where the scripts in `tests/tools` install what the tests need.
pub fn tools_directory() -> PathBuf {
    repository().join("target/tools")
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is tests/harness")
}

/// Tests wait on a JVM's start far more than on its compiled code.
fn quick_start_flags() -> String {
    let classes = tools_directory().join("kafka/classes.jsa");
    format!("-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:SharedArchiveFile={}", classes.display())
}

/// One of Kafka's tools, such as `kafka-topics`, ready for its arguments.
pub fn kafka_tool(name: &str) -> Result<Command> {
    let script = tools_directory().join(format!("kafka/bin/{name}.sh"));
    ensure!(script.exists(), "{} is missing: run tests/tools/install-kafka", script.display());
    let mut command = Command::new(script);
    command.env("KAFKA_JVM_PERFORMANCE_OPTS", quick_start_flags());
    Ok(command)
}

/// How to start a Kafka node. Made by [`Kafka::builder`].
pub struct KafkaBuilder {
    settings: BTreeMap<String, String>,
    heap_flags: String,
    jvm_flags: String,
    java_home: Option<PathBuf>,
    wrapper: Vec<OsString>,
}

impl KafkaBuilder {
    /// A line of `server.properties`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }

    /// Replaces `-Xmx512m`.
    pub fn heap_flags(mut self, flags: &str) -> Self {
        self.heap_flags = flags.into();
        self
    }

    /// Replaces the flags that favour a quick start over speed.
    pub fn jvm_flags(mut self, flags: &str) -> Self {
        self.jvm_flags = flags.into();
        self
    }

    /// The JDK to run, where the default is `JAVA_HOME` or else the `java` on the path.
    pub fn java_home(mut self, directory: impl Into<PathBuf>) -> Self {
        self.java_home = Some(directory.into());
        self
    }

    /// Runs the JVM under a command such as `taskset -c 0`.
    pub fn wrapper(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.wrapper = words.into_iter().map(Into::into).collect();
        self
    }

    /// Formats the data directory if it is new, and returns once the broker serves clients.
    pub fn start(self) -> Result<Kafka> {
        let ports = Ports::free()?;
        let address = SocketAddr::from(([127, 0, 0, 1], ports.clients));
        let properties =
            ports.settings().into_iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        self.start_with(properties, address, Some(ports))
    }

    /// As [`Self::start`], for a node whose settings name its listeners and voters. It serves only
    /// once most of those run too.
    pub fn start_in_cluster(self, address: SocketAddr) -> Result<Kafka> {
        self.start_with(String::new(), address, None)
    }

    fn start_with(
        self,
        mut properties: String,
        address: SocketAddr,
        ports: Option<Ports>,
    ) -> Result<Kafka> {
        properties.extend(self.settings.iter().map(|(name, value)| format!("{name}={value}\n")));
        let directory = ScratchDirectory::new()?;
        let file = directory.path().join("server.properties");
        std::fs::write(&file, properties)?;

        let format = ["format", "--ignore-formatted", "--cluster-id", CLUSTER_ID, "--config"];
        output_of(kafka_tool("kafka-storage")?.args(format).arg(&file))?;

        let mut command = kafka_tool("kafka-server-start")?;
        command
            .arg(&file)
            .env("KAFKA_HEAP_OPTS", self.heap_flags)
            .env("KAFKA_JVM_PERFORMANCE_OPTS", self.jvm_flags)
            .envs(self.java_home.map(|directory| ("JAVA_HOME", directory)));
        let mut process = Process::spawn(&self.wrapper, &command)?;
        process.wait_until("Kafka's first reply", |_| {
            let reply =
                Client::connect(address).ok()?.call(12, &MetadataRequest::default()).ok()?;
            reply.brokers.first().map(drop)
        })?;
        Ok(Kafka { process, address, ports, _directory: directory })
    }
}

/// A running Kafka node. Killed on drop.
pub struct Kafka {
    process: Process,
    address: SocketAddr,
    ports: Option<Ports>,
    _directory: ScratchDirectory,
}

impl Kafka {
    /// Node 1, both broker and controller, on free loopback ports.
    pub fn builder(data: impl AsRef<Path>) -> KafkaBuilder {
        KafkaBuilder {
            settings: BTreeMap::new(),
            heap_flags: "-Xmx512m".into(),
            jvm_flags: quick_start_flags(),
            java_home: None,
            wrapper: vec![],
        }
        .set("log.dirs", data.as_ref().display())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn ports(&self) -> Ports {
        self.ports.expect("a node of a cluster has the ports of its layout")
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address)
    }

    /// The JVM's process id, not its wrapper's.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The errors that Kafka has logged.
    pub fn log(&self) -> String {
        self.process.stdout() + &self.process.stderr()
    }

    /// Sends SIGTERM and waits for the JVM to end.
    pub fn stop(&mut self) -> Result<()> {
        self.process.end(Signal::SIGTERM).map(drop)
    }

    /// `kill -9`.
    pub fn kill(&mut self) -> Result<()> {
        self.process.end(Signal::SIGKILL).map(drop)
    }
}

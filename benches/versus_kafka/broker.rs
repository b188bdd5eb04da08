//! Either broker, confined and set up as the method demands.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use harness::{Client, Hotspool, Kafka, ScratchDirectory};

use crate::cgroup::Cgroup;
use crate::options::Options;

const KAFKA_HEAP_FLAGS: &str = "-Xms1g -Xmx1g";
const KAFKA_JVM_FLAGS: &str = "-XX:+UseParallelGC -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages";
const KAFKA_SETTINGS: [(&str, i32); 6] = [
    // More threads on one core only add switches.
    ("num.network.threads", 1),
    ("num.io.threads", 1),
    // The kernel sizes the buffers.
    ("socket.send.buffer.bytes", -1),
    ("socket.receive.buffer.bytes", -1),
    // A deleted topic's files go before the next run, not a minute later in the middle of one.
    ("log.initial.task.delay.ms", 0),
    ("log.segment.delete.delay.ms", 250),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Product {
    Hotspool,
    Kafka,
}

impl fmt::Display for Product {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// What to start, and where.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub product: Product,
    /// Kafka has none.
    pub shards: usize,
    pub options: &'a Options,
    pub cgroup: &'a Cgroup,
}

enum Process {
    Hotspool(Hotspool),
    Kafka(Kafka),
}

/// Killed on drop, and its data deleted.
pub struct Broker<'a> {
    pub setup: Setup<'a>,
    process: Process,
    data: ScratchDirectory,
}

impl<'a> Setup<'a> {
    /// Starts a broker on an empty directory.
    pub fn start(self) -> Result<Broker<'a>> {
        let data = ScratchDirectory::new()?;
        let broker = Broker { setup: self, process: self.spawn(data.path())?, data };
        broker.announce();
        Ok(broker)
    }

    fn spawn(self, data: &Path) -> Result<Process> {
        Ok(match self.product {
            Product::Hotspool => {
                let builder = Hotspool::builder(&self.options.hotspool, data)
                    .wrapper(self.cgroup.launcher())
                    .unset("hotspool.memory.bytes")
                    .set("hotspool.shards", self.shards);
                let overrides = self.options.overrides.iter();
                let builder = overrides.fold(builder, |builder, (key, to)| builder.set(key, to));
                Process::Hotspool(builder.start()?)
            }
            Product::Kafka => {
                let builder = Kafka::builder(data)
                    .wrapper(self.cgroup.launcher())
                    .java_home(self.options.java_home()?)
                    .heap_flags(KAFKA_HEAP_FLAGS)
                    .jvm_flags(KAFKA_JVM_FLAGS);
                let settings = KAFKA_SETTINGS.iter();
                let builder = settings.fold(builder, |builder, (key, to)| builder.set(key, to));
                Process::Kafka(builder.start()?)
            }
        })
    }
}

impl Broker<'_> {
    pub fn pid(&self) -> u32 {
        match &self.process {
            Process::Hotspool(hotspool) => hotspool.pid(),
            Process::Kafka(kafka) => kafka.pid(),
        }
    }

    pub fn address(&self) -> SocketAddr {
        match &self.process {
            Process::Hotspool(hotspool) => hotspool.address(),
            Process::Kafka(kafka) => kafka.address(),
        }
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address())
    }

    pub fn data_directory(&self) -> &Path {
        self.data.path()
    }

    /// Runs `work`, and prints the broker's log if it fails.
    pub fn attend<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).inspect_err(|_| {
            let log = match &self.process {
                Process::Hotspool(hotspool) => hotspool.stderr(),
                Process::Kafka(kafka) => kafka.log(),
            };
            eprintln!("{}'s log:\n{log}", self.setup.product);
        })
    }

    /// Makes the broker forget the records in its own memory. Kafka keeps none there, and a
    /// restart would cost it its compiled code.
    pub fn empty_own_cache(&mut self) -> Result<()> {
        if let Process::Hotspool(hotspool) = &mut self.process {
            hotspool.restart()?;
            self.announce();
        }
        Ok(())
    }

    /// `kill -9`, and a new process on the same data.
    pub fn crash_and_restart(&mut self) -> Result<()> {
        match &mut self.process {
            Process::Hotspool(hotspool) => hotspool.kill()?,
            Process::Kafka(kafka) => kafka.kill()?,
        }
        self.process = self.setup.spawn(self.data.path())?;
        self.announce();
        Ok(())
    }

    fn announce(&self) {
        eprintln!("{} is process {}, on {}", self.setup.product, self.pid(), self.address());
    }
}

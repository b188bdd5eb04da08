//! Either broker, alone or as a cluster of three, confined and set up as the method demands.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use harness::{Client, Hotspool, Kafka, Layout, Role, ScratchDirectory, wait_for};

use crate::cgroup::Cgroup;
use crate::options::Options;
use crate::tls::Tls;

const KAFKA_HEAP_FLAGS: &str = "-Xms1g -Xmx1g";
const KAFKA_JVM_FLAGS: &str = "-XX:+UseParallelGC -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages";
const KAFKA_SETTINGS: [(&str, i32); 14] = [
    // More threads on one core only add switches.
    ("num.network.threads", 1),
    ("num.io.threads", 1),
    ("group.coordinator.threads", 1),
    // The kernel sizes the buffers.
    ("socket.send.buffer.bytes", -1),
    ("socket.receive.buffer.bytes", -1),
    // A deleted topic's files go before the next run, not a minute later in the middle of one.
    ("log.initial.task.delay.ms", 0),
    ("log.segment.delete.delay.ms", 250),
    ("offsets.topic.replication.factor", 1),
    ("transaction.state.log.replication.factor", 1),
    ("transaction.state.log.min.isr", 1),
    ("share.coordinator.state.topic.replication.factor", 1),
    ("share.coordinator.state.topic.min.isr", 1),
    // Acknowledgements then share batches.
    ("share.coordinator.state.topic.num.partitions", 1),
    // With the default, a transaction that follows another closely sleeps for 20 ms.
    ("add.partitions.to.txn.retry.backoff.ms", 1),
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
    /// What a row needs of either broker.
    pub settings: &'a [(&'a str, &'a str)],
    /// With it, the generated load goes over TLS.
    pub tls: Option<&'a Tls>,
    pub options: &'a Options,
    pub cgroup: &'a Cgroup,
}

enum Process {
    Hotspool(Hotspool),
    Kafka(Kafka),
}

/// One process, or the three of a cluster. Killed on drop, and its data deleted.
pub struct Broker<'a> {
    pub setup: Setup<'a>,
    /// Node 1 comes first.
    processes: Vec<Process>,
    layout: Option<Layout>,
    data: ScratchDirectory,
}

impl<'a> Setup<'a> {
    /// Starts on empty directories.
    pub fn start(self) -> Result<Broker<'a>> {
        let nodes = self.cgroup.nodes;
        let layout = (nodes > 1 || self.tls.is_some())
            .then(|| Layout::on_loopback(&vec![Role::Combined; nodes]));
        let data = ScratchDirectory::new()?;
        let directories = directories(&data, nodes);
        let launcher = Launcher::of(self, layout.as_ref());
        // No node of a cluster serves until the others have started.
        let processes = std::thread::scope(|scope| {
            let launcher = &launcher;
            let starting = (1..).zip(&directories);
            let starting = starting.map(|(id, data)| scope.spawn(move || launcher.spawn(id, data)));
            let threads: Vec<_> = starting.collect();
            threads.into_iter().map(|it| it.join().expect("it cannot panic")).collect::<Result<_>>()
        })?;
        let broker = Broker { setup: self, processes, layout, data };
        if nodes > 1 {
            for process in &broker.processes {
                let mut client = Client::connect(process.address())?;
                wait_for("every broker", || Ok((client.brokers()?.len() == nodes).then_some(())))?;
            }
        }
        broker.announce();
        Ok(broker)
    }
}

fn directories(data: &ScratchDirectory, nodes: usize) -> Vec<PathBuf> {
    (1..=nodes).map(|id| data.path().join(id.to_string())).collect()
}

/// The part of a setup that threads can share.
struct Launcher<'a> {
    product: Product,
    shards: usize,
    settings: &'a [(&'a str, &'a str)],
    tls: Option<&'a Tls>,
    options: &'a Options,
    wrapper: Vec<String>,
    node_memory_bytes: u64,
    layout: Option<&'a Layout>,
}

impl<'a> Launcher<'a> {
    fn of(
        Setup { product, shards, settings, tls, options, cgroup }: Setup<'a>,
        layout: Option<&'a Layout>,
    ) -> Self {
        let node_memory_bytes = cgroup.limit_bytes() / cgroup.nodes as u64;
        Self {
            product,
            shards,
            settings,
            tls,
            options,
            wrapper: cgroup.launcher(),
            node_memory_bytes,
            layout,
        }
    }

    fn spawn(&self, id: i32, data: &Path) -> Result<Process> {
        let mut shared = self.layout.map(|layout| layout.settings(id)).unwrap_or_default();
        shared.extend(self.settings.iter().map(|&(key, to)| (key.into(), to.into())));
        shared.extend(
            self.tls.zip(self.layout).into_iter().flat_map(|(tls, all)| tls.settings(all, id)),
        );
        Ok(match self.product {
            Product::Hotspool => {
                let builder = Hotspool::builder(&self.options.hotspool, data)
                    .wrapper(&self.wrapper)
                    .unset("hotspool.memory.bytes")
                    .set("hotspool.shards", self.shards);
                // Its default is two thirds of the whole cgroup, which it would take for its own.
                let budget = self.layout.map(|_| self.node_memory_bytes / 3 * 2);
                let budget =
                    budget.map(|bytes| ("hotspool.memory.bytes".into(), bytes.to_string()));
                let settings =
                    shared.into_iter().chain(budget).chain(self.options.overrides.clone());
                let builder = settings.fold(builder, |builder, (key, to)| builder.set(&key, to));
                Process::Hotspool(match self.layout {
                    None => builder.start()?,
                    Some(layout) => {
                        let mut node = builder.launch(layout.address(id))?;
                        node.await_listening().map(|()| node)?
                    }
                })
            }
            Product::Kafka => {
                let builder = Kafka::builder(data)
                    .wrapper(&self.wrapper)
                    .java_home(self.options.java_home()?)
                    .heap_flags(KAFKA_HEAP_FLAGS)
                    .jvm_flags(KAFKA_JVM_FLAGS);
                let settings =
                    KAFKA_SETTINGS.iter().map(|(key, to)| (key.to_string(), to.to_string()));
                let settings = settings.chain(shared);
                let builder = settings.fold(builder, |builder, (key, to)| builder.set(&key, to));
                Process::Kafka(match self.layout {
                    None => builder.start()?,
                    Some(layout) => builder.start_in_cluster(layout.address(id))?,
                })
            }
        })
    }
}

impl Process {
    fn pid(&self) -> u32 {
        match self {
            Self::Hotspool(hotspool) => hotspool.pid(),
            Self::Kafka(kafka) => kafka.pid(),
        }
    }

    fn address(&self) -> SocketAddr {
        match self {
            Self::Hotspool(hotspool) => hotspool.address(),
            Self::Kafka(kafka) => kafka.address(),
        }
    }
}

impl Broker<'_> {
    /// Node 1's.
    pub fn pid(&self) -> u32 {
        self.processes[0].pid()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().map(Process::pid).collect()
    }

    /// Node 1's.
    pub fn address(&self) -> SocketAddr {
        self.address_of(1)
    }

    pub fn address_of(&self, id: i32) -> SocketAddr {
        self.processes[id as usize - 1].address()
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address())
    }

    pub fn data_directories(&self) -> Vec<PathBuf> {
        directories(&self.data, self.processes.len())
    }

    /// Runs `work`, and prints the broker's log if it fails.
    pub fn attend<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).inspect_err(|_| {
            for process in &self.processes {
                let log = match process {
                    Process::Hotspool(hotspool) => hotspool.stderr(),
                    Process::Kafka(kafka) => kafka.log(),
                };
                eprintln!("{}'s log:\n{log}", self.setup.product);
            }
        })
    }

    /// Makes the broker forget the records in its own memory. Kafka keeps none there, and a
    /// restart would cost it its compiled code.
    pub fn empty_own_cache(&mut self) -> Result<()> {
        if let Process::Hotspool(hotspool) = &mut self.processes[0] {
            hotspool.restart()?;
            self.announce();
        }
        Ok(())
    }

    /// `kill -9`.
    pub fn kill(&mut self, id: i32) -> Result<()> {
        match &mut self.processes[id as usize - 1] {
            Process::Hotspool(hotspool) => hotspool.kill(),
            Process::Kafka(kafka) => kafka.kill(),
        }
    }

    /// `kill -9` if the node still runs, and a new process on the same data.
    pub fn crash_and_restart(&mut self, id: i32) -> Result<()> {
        self.kill(id)?;
        let index = id as usize - 1;
        let launcher = Launcher::of(self.setup, self.layout.as_ref());
        self.processes[index] = launcher.spawn(id, &self.data_directories()[index])?;
        self.announce();
        Ok(())
    }

    fn announce(&self) {
        for process in &self.processes {
            let (pid, address) = (process.pid(), process.address());
            eprintln!("{} is process {pid}, on {address}", self.setup.product);
        }
    }
}

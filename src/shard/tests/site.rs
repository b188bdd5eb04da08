//! Machines with two log directories each, and what an operator can do to them.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tempfile::NamedTempFile;
use tracing_subscriber::fmt::TestWriter;
use tracing_subscriber::fmt::writer::MakeWriterExt;

use crate::config::BrokerConfig;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::runtime::simulated::{self, Machine, Process};
use crate::runtime::{self, Signal, random_u64, sleep};
use crate::server;
use crate::storage::Tuning;

pub const PORT: u16 = 9092;
/// Of a listener that is not the one between brokers.
pub const OUTSIDE_PORT: u16 = 9094;
pub const DIRECTORIES: [&str; 2] = ["/a", "/b"];
const METADATA_DIRECTORY: &str = "/metadata";
pub const PARTITIONS: usize = 4;

const DEFAULT_SEEDS: u64 = 6;

struct Running {
    process: Process<()>,
    stop: Rc<Signal>,
}

/// Nodes are numbered from 0, and each has a replica of every partition.
pub struct Site {
    pub machines: Vec<Machine>,
    processes: RefCell<Vec<Option<Running>>>,
    /// Those of the next starts.
    settings: RefCell<Vec<(String, String)>>,
    /// Why a broker has exited.
    pub exit: Rc<RefCell<Option<String>>>,
    /// How many records of each partition have been acknowledged.
    pub acknowledged: [Cell<i64>; PARTITIONS],
    /// At the next starts.
    pub headroom_bytes: Cell<u64>,
    log: PathBuf,
}

pub fn below(bound: usize) -> usize {
    random_u64() as usize % bound
}

pub async fn sleep_ms(milliseconds: usize) {
    sleep(Duration::from_millis(milliseconds as u64)).await;
}

pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = runtime::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(runtime::now() < deadline, "waited in vain for {what}");
        sleep_ms(30).await;
    }
}

/// Runs the story for each seed, on running brokers that have the topic.
pub fn on_sites(nodes: usize, story: impl AsyncFn(&Site) + Copy + 'static) {
    on_many_sites(1, nodes, story);
}

/// As [`on_sites`], with `factor` times the seeds.
pub fn on_many_sites(factor: u64, nodes: usize, story: impl AsyncFn(&Site) + Copy + 'static) {
    let seeds = simulated::seed_count("HOTSPOOL_DISK_SEEDS", DEFAULT_SEEDS);
    for seed in 0..factor * seeds {
        println!("seed {seed}");
        let (file, log) = NamedTempFile::new().unwrap().into_parts();
        let writer = Arc::new(file).and(TestWriter::new());
        let subscriber = tracing_subscriber::fmt().without_time().with_writer(writer).finish();
        let _logging = tracing::subscriber::set_default(subscriber);
        simulated::run(seed, async move || {
            let (settings, exit, acknowledged) = Default::default();
            let machines = (0..nodes).map(|_| Machine::add()).collect();
            let processes = RefCell::new((0..nodes).map(|_| None).collect());
            let site = Site {
                machines,
                processes,
                settings,
                exit,
                acknowledged,
                headroom_bytes: Cell::new(16 << 20),
                log: log.to_path_buf(),
            };
            (0..nodes).for_each(|node| site.start(node));
            site.create_topic().await;
            story(&site).await;
            assert_eq!(site.exit.take(), None);
        });
    }
}

impl Site {
    pub fn set(&self, name: &str, value: impl ToString) {
        self.settings.borrow_mut().push((name.into(), value.to_string()));
    }

    /// What all brokers have logged.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn start(&self, node: usize) {
        self.start_after(node, async || ());
    }

    fn start_after(&self, node: usize, prelude: impl AsyncFnOnce() + 'static) {
        let voters =
            self.machines.iter().enumerate().map(|(id, it)| format!("{id}@{}:9093", it.address()));
        let address = self.machines[node].address();
        let listeners = [("PLAINTEXT", PORT), ("OUTSIDE", OUTSIDE_PORT), ("CONTROLLER", 9093)]
            .map(|(name, port)| format!("{name}://{address}:{port}"));
        let protocols = "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT";
        let settings = [
            ("listener.security.protocol.map", protocols.into()),
            ("node.id", node.to_string()),
            ("process.roles", "broker,controller".into()),
            ("controller.quorum.voters", voters.collect::<Vec<_>>().join(",")),
            ("controller.listener.names", "CONTROLLER".into()),
            ("listeners", listeners.join(",")),
            ("log.dirs", DIRECTORIES.join(",")),
            ("metadata.log.dir", METADATA_DIRECTORY.into()),
            // The records are years old.
            ("log.retention.ms", "-1".into()),
            ("hotspool.http.listener", "off".into()),
            ("hotspool.shards", (1 + below(3)).to_string()),
        ];
        let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value));
        let config =
            BrokerConfig::from_settings(settings.chain(self.settings.borrow().clone())).unwrap().0;
        let tuning = Tuning {
            cache_bytes: 128 << 10,
            chunk_bytes: 4 << 10,
            direct_batch_bytes: 8 << 10,
            run_bytes: 16 << 10,
            frame_bytes: 20 << 10,
            journal_file_bytes: 64 << 10,
            key_map_bytes: 1 << 10,
            headroom_bytes: self.headroom_bytes.get(),
            open_segments: 2,
            ..Tuning::for_shard(64 << 20, 1)
        };
        let stop = Rc::new(Signal::default());
        let (exit, stopped) = (self.exit.clone(), stop.clone());
        let process = self.machines[node].start(async move || {
            prelude().await;
            let options = server::Options {
                storage: Some(tuning),
                supervisor: Default::default(),
                on_listening: |_, _| (),
            };
            if let Err(error) = server::run(config, options, stopped.wait()).await {
                exit.replace(Some(format!("{error:#}")));
            }
        });
        self.processes.borrow_mut()[node] = Some(Running { process, stop });
    }

    /// As SIGTERM does.
    pub async fn stop(&self, node: usize) {
        let mut running = self.processes.borrow_mut()[node].take().expect("it runs");
        running.stop.raise();
        running.process.exit().await.expect("it ends by itself");
    }

    pub fn crash(&self, node: usize) {
        tracing::info!("node {node} crashes");
        let process = self.processes.borrow_mut()[node].take().expect("it runs").process;
        if below(3) == 0 { process.kill() } else { self.machines[node].cut_power() }
    }

    pub fn restart(&self, node: usize) {
        self.crash(node);
        self.start(node);
    }

    /// `hotspool check` must find nothing in between.
    pub fn cut_power_check_and_start(&self, node: usize) {
        tracing::info!("node {node} loses power");
        self.machines[node].cut_power();
        self.start_after(node, async || {
            let directories = [METADATA_DIRECTORY, DIRECTORIES[0], DIRECTORIES[1]];
            server::inspection::expect_no_fault(&directories).await.unwrap();
        });
    }

    /// Some of them before the broker serves, and some after.
    pub async fn crash_a_few_times(&self, node: usize) {
        for _ in 0..below(4) {
            let span_ms = [100, 1000, 3000][below(3)];
            sleep_ms(below(span_ms)).await;
            self.restart(node);
        }
    }

    pub async fn await_exit(&self) -> String {
        eventually("the broker to exit", async || self.exit.take()).await
    }

    pub fn list(&self, node: usize, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = self.machines[node].with_disk(|disk| disk.list(directory.as_ref()));
        entries
            .unwrap_or_default()
            .iter()
            .map(|entry| directory.as_ref().join(&entry.name))
            .collect()
    }

    /// The directories in which the partition has a folder.
    pub fn homes(&self, node: usize, partition: usize) -> Vec<&'static str> {
        let holds = |directory: &&str| {
            !self.list(node, format!("{directory}/orders-{partition}")).is_empty()
        };
        DIRECTORIES.into_iter().filter(holds).collect()
    }

    /// Oldest first.
    pub fn files(&self, node: usize, partition: usize, extension: &str) -> Vec<PathBuf> {
        let mut files =
            self.list(node, format!("{}/orders-{partition}", self.homes(node, partition)[0]));
        files.retain(|path| path.extension().is_some_and(|found| found == extension));
        files
    }

    pub fn peek(&self, node: usize, path: &Path) -> Option<Bytes> {
        self.machines[node].with_disk(|disk| disk.peek(path)).ok()
    }

    /// Doing it again restores the byte.
    pub async fn flip(&self, node: usize, path: &Path, position: usize) {
        let byte = self.peek(node, path).unwrap()[position] ^ 0x10;
        self.overwrite(node, path, position, vec![byte]).await;
    }

    pub async fn overwrite(&self, node: usize, path: &Path, position: usize, bytes: Vec<u8>) {
        let path = path.to_owned();
        let mut writing = self.machines[node].start(async move || {
            let file = File::open(&path, Mode::Write).await?;
            file.write_at(position as u64, vec![bytes.into()], Flush::Yes).await
        });
        writing.exit().await.unwrap().unwrap();
    }

    pub async fn rename(&self, node: usize, from: &'static str, to: &'static str) {
        let mut renaming = self.machines[node].start(async move || {
            fs::rename(Path::new(from), Path::new(to)).await?;
            fs::sync_dir(Path::new("/")).await
        });
        renaming.exit().await.unwrap().unwrap();
    }

    pub fn break_directory(&self, node: usize, directory: Option<&str>) {
        self.machines[node]
            .with_disk(|disk| disk.set_broken_directory(directory.map(PathBuf::from)));
    }
}

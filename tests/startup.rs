//! How the process starts, refuses to start, and stops. Some of these tests need root.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result};
use harness::requests::{self, LAST_VERSION_WITH_NAMES};
use harness::{Batch, Hotspool, HotspoolBuilder, Kafka, MemoryCgroup, ScratchDirectory, output_of};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, FetchRequest, MetadataRequest,
};
use nix::sched::{CloneFlags, unshare};

fn broker_in(data: impl AsRef<Path>) -> HotspoolBuilder {
    Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data)
}

#[track_caller]
fn assert_names(message: &str, wanted: &[&str]) {
    for words in wanted {
        assert!(message.contains(words), "{words:?} is not in:\n{message}");
    }
    assert!(!message.contains("panicked"), "{message}");
}

/// Stores a record in a new topic.
fn store(broker: &Hotspool, topic: &str) -> Result<()> {
    let mut client = broker.client()?;
    client.create_topic(topic, 1, &[])?;
    client.produce(topic, 0, &Batch::of(["stored"])).map(drop)
}

fn assert_stored(broker: &Hotspool, topic: &str) -> Result<()> {
    assert_eq!(broker.client()?.consume(topic, 0, 0)?[0].records, Batch::of(["stored"]).records);
    Ok(())
}

/// When each file and folder was last changed, and the length and checksum of each file.
fn fingerprint(path: &Path) -> Result<BTreeMap<PathBuf, (SystemTime, u64, u32)>> {
    let metadata = path.metadata()?;
    let bytes = if metadata.is_file() { std::fs::read(path)? } else { vec![] };
    let own = (metadata.modified()?, metadata.len(), crc32c::crc32c(&bytes));
    let mut found = BTreeMap::from([(path.to_owned(), own)]);
    if metadata.is_dir() {
        for entry in path.read_dir()? {
            found.extend(fingerprint(&entry?.path())?);
        }
    }
    Ok(found)
}

#[test]
fn without_arguments_it_serves_port_9092_from_the_data_folder() -> Result<()> {
    // This thread and its children get a loopback of their own, on which the port is free.
    unshare(CloneFlags::CLONE_NEWNET).context("this test needs root: use tests/run")?;
    output_of(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let directory = ScratchDirectory::new()?;
    let in_directory = [Path::new("env"), Path::new("--chdir"), directory.path()];
    let mut broker = broker_in("unused").command_line([""; 0]).wrapper(in_directory).start()?;

    assert_eq!(broker.address().to_string(), "127.0.0.1:9092");
    let sockets = output_of(Command::new("ss").args(["--no-header", "--listening", "-tn"]))?;
    assert!(sockets.lines().all(|socket| socket.contains(" 127.0.0.1:")), "{sockets}");
    store(&broker, "orders")?;
    broker.restart()?;
    assert_stored(&broker, "orders")?;
    assert!(directory.path().join("data/orders-0/00000000000000000000.log").exists());
    Ok(())
}

#[test]
fn a_properties_file_is_read_and_overrides_win() -> Result<()> {
    let directory = ScratchDirectory::new()?;
    let (file, data) = (directory.path().join("server.properties"), directory.path().join("logs"));
    let properties = format!(
        "# As saved on Windows.\r\nprocess.roles=broker,controller\r\nnode.id = 5 \r\n\
         listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093\r\n\
         controller.listener.names=CONTROLLER\r\n\
         advertised.listeners=PLAINTEXT://broker.invalid:19092\r\nlog.dirs={}\r\n\
         broker.rack=west\r\nnum.network.threads=3\r\nnum.partitons=4\r\n",
        data.display()
    );
    std::fs::write(&file, properties)?;
    let words = ["start", file.to_str().unwrap(), "--override", "broker.rack=east"];
    let broker = broker_in("unused").command_line(words).start()?;

    let node = &broker.client()?.call(12, &MetadataRequest::default())?.brokers[0];
    assert_eq!((node.node_id.0, node.host.as_str(), node.port), (5, "broker.invalid", 19092));
    assert_eq!(node.rack.as_deref(), Some("east"));
    store(&broker, "orders")?;
    assert!(data.join("journal").exists());
    assert_names(&broker.stderr(), &["num.network.threads", "num.partitons", "num.partitions"]);
    Ok(())
}

#[test]
fn a_missing_file_a_bad_value_and_a_taken_port_are_named() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let builder = broker_in(data.path());
    let missing = builder.clone().command_line(["start", "/missing/server.properties"]);
    assert_names(&missing.refusal()?, &["/missing/server.properties", "No such file"]);
    let bad = builder.clone().set("num.partitions", "many");
    assert_names(&bad.refusal()?, &["num.partitions", "many"]);

    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = taken.local_addr()?;
    assert_names(&builder.port(address.port()).refusal()?, &[&address.to_string(), "in use"]);
    Ok(())
}

#[test]
fn sigterm_stops_it_cleanly_although_clients_are_waiting() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = broker_in(data.path()).start()?;
    store(&broker, "orders")?;
    let (mut waiting, mut halfway) = (broker.client()?, broker.client()?);
    let fetch = requests::fetch("orders", [(0, 1)]).with_min_bytes(1).with_max_wait_ms(i32::MAX);
    waiting.send::<FetchRequest>(LAST_VERSION_WITH_NAMES, &fetch)?;
    halfway.send_raw(&[0, 0, 1, 0, 0, 3])?;

    broker.stop()?;
    let segment = std::fs::read(data.path().join("orders-0/00000000000000000000.log"))?;
    assert_eq!(Batch::parse(&segment)?.records, Batch::of(["stored"]).records);
    Ok(())
}

#[test]
fn a_second_process_on_the_directory_is_refused() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut first = broker_in(data.path()).start()?;
    store(&first, "before")?;
    let refusal = broker_in(data.path()).refusal()?;
    assert_names(&refusal, &[data.path().to_str().unwrap(), "another Hotspool"]);

    store(&first, "after")?;
    first.kill()?;
    let second = broker_in(data.path()).start()?;
    assert_stored(&second, "before").and(assert_stored(&second, "after"))
}

#[test]
fn kafkas_data_directory_is_refused_and_left_as_it_was() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut kafka = Kafka::builder(data.path()).start()?;
    kafka.client()?.create_topic("orders", 1, &[])?;
    kafka.client()?.produce("orders", 0, &Batch::of(["Kafka's"]))?;
    kafka.stop()?;

    let before = fingerprint(data.path())?;
    assert!(before.contains_key(&data.path().join("orders-0/00000000000000000000.log")));
    assert_names(&broker_in(data.path()).refusal()?, &[data.path().to_str().unwrap(), "Kafka"]);
    assert_eq!(fingerprint(data.path())?, before);
    Ok(())
}

#[test]
fn a_foreign_directory_is_refused_and_nothing_is_written_beside_it_either() -> Result<()> {
    let parent = ScratchDirectory::new()?;
    let (empty, foreign) = (parent.path().join("empty"), parent.path().join("foreign"));
    std::fs::create_dir(&empty)?;
    std::fs::create_dir(&foreign)?;
    std::fs::write(foreign.join("thesis.tex"), "years of work")?;

    let before = fingerprint(parent.path())?;
    let refusal = broker_in(format!("{},{}", empty.display(), foreign.display())).refusal()?;
    assert_names(&refusal, &[foreign.to_str().unwrap(), "log.dirs"]);
    assert_eq!(fingerprint(parent.path())?, before);
    Ok(())
}

#[test]
fn without_io_uring_it_names_cause_and_cure() -> Result<()> {
    let data = ScratchDirectory::new()?;
    for (error, wanted) in [
        ("EPERM", ["io_uring is forbidden", "kernel.io_uring_disabled", "seccomp"]),
        ("ENOSYS", ["io_uring is missing", "Linux 6.1", "seccomp"]),
    ] {
        let inject = format!("--inject=io_uring_setup:error={error}");
        let strace = ["strace", "-f", "--output=/dev/null", "--trace=io_uring_setup", &inject];
        assert_names(&broker_in(data.path()).wrapper(strace).refusal()?, &wanted);
    }
    Ok(())
}

#[test]
fn without_direct_io_it_names_cause_and_cure() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let path = data.path().to_str().unwrap();
    let on_ramfs =
        ["unshare", "--mount", "sh", "-c", r#"mount -t ramfs none "$0" && exec "$@""#, path];
    assert_names(
        &broker_in(path).wrapper(on_ramfs).refusal()?,
        &[path, "direct I/O", "ext4", "XFS"],
    );
    Ok(())
}

#[test]
fn with_too_little_locked_memory_it_names_cause_and_cure() -> Result<()> {
    let data = ScratchDirectory::new()?;
    // Root is exempt from the limit until it gives up this capability.
    let wrapper = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"];
    let refusal = broker_in(data.path()).wrapper(wrapper).refusal()?;
    assert_names(&refusal, &["locked memory", "ulimit -l", "LimitMEMLOCK"]);
    Ok(())
}

#[test]
fn it_has_a_shard_for_each_core_that_it_may_use() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let shard_count = |broker: Hotspool| -> Result<usize> {
        let threads = Path::new("/proc").join(broker.pid().to_string()).join("task").read_dir()?;
        let names = threads.flat_map(|thread| std::fs::read_to_string(thread?.path().join("comm")));
        let shards = names.filter(|name| name.starts_with("shard-"));
        Ok(shards.collect::<std::collections::BTreeSet<_>>().len())
    };
    let cores: usize =
        output_of(Command::new("nproc").env_remove("OMP_NUM_THREADS"))?.trim().parse()?;
    let builder = broker_in(data.path()).unset("hotspool.memory.bytes");
    assert_eq!(shard_count(builder.clone().start()?)?, cores);
    let one_core = nix::sched::sched_getcpu()?.to_string();
    assert_eq!(shard_count(builder.wrapper(["taskset", "-c", &one_core]).start()?)?, 1);
    Ok(())
}

#[test]
fn the_default_memory_budget_fits_a_cgroup_limit() -> Result<()> {
    const LIMIT_BYTES: usize = 256 << 20;
    const PARTITIONS: i32 = 8;
    let data = ScratchDirectory::new()?;
    let cgroup =
        MemoryCgroup::create(&format!("hotspool-{}", std::process::id()), LIMIT_BYTES as u64)?;
    let builder = broker_in(data.path()).unset("hotspool.memory.bytes").set("hotspool.shards", 2);
    let mut broker = builder.wrapper(cgroup.launcher()).start()?;
    let mut client = broker.client()?;
    client.create_topic("bulk", PARTITIONS, &[])?;

    // A budget taken from the machine's memory would keep all this, and the kernel would end it.
    let batch = Batch::of([vec![7; 500_000]]).encode();
    let request = requests::produce("bulk", (0..PARTITIONS).map(|index| (index, batch.clone())));
    let rounds = 3 * LIMIT_BYTES / (batch.len() * PARTITIONS as usize);
    for _ in 0..rounds {
        client.call(LAST_VERSION_WITH_NAMES, &request)?;
    }
    for partition in 0..PARTITIONS {
        assert_eq!(client.consume("bulk", partition, 0)?.len(), rounds);
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", broker.pid()))?;
    let swapped = status.lines().find_map(|line| line.strip_prefix("VmSwap:"));
    assert_eq!(swapped.map(str::trim), Some("0 kB"));
    broker.stop()
}

#[test]
fn two_thousand_partitions_need_few_open_files() -> Result<()> {
    const PARTITIONS: i32 = 2000;
    let data = ScratchDirectory::new()?;
    let builder = broker_in(data.path()).set("hotspool.shards", 2);
    let mut broker = builder.wrapper(["prlimit", "--nofile=512"]).start()?;
    broker.client()?.create_topic("wide", PARTITIONS, &[])?;
    let batch = |partition| Batch::of([format!("{partition:5000}")]);
    let produce =
        requests::produce("wide", (0..PARTITIONS).map(|index| (index, batch(index).encode())));

    for end in [Hotspool::kill, Hotspool::stop] {
        let reply = broker.client()?.call(LAST_VERSION_WITH_NAMES, &produce)?;
        assert!(reply.responses[0].partition_responses.iter().all(|reply| reply.error_code == 0));
        end(&mut broker)?;
        broker.restart()?;
    }
    let fetch = requests::fetch("wide", (0..PARTITIONS).map(|partition| (partition, 0)));
    let reply = broker.client()?.call(LAST_VERSION_WITH_NAMES, &fetch)?;
    assert_eq!(reply.responses[0].partitions.len(), PARTITIONS as usize);
    for fetched in &reply.responses[0].partitions {
        assert_eq!((fetched.error_code, fetched.high_watermark), (0, 2));
        let batches = Batch::parse_all(fetched.records.as_deref().unwrap_or_default())?;
        assert_eq!(batches[0].records, batch(fetched.partition_index).records);
    }
    Ok(())
}

#[test]
fn the_consumer_protocol_can_be_turned_off() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = broker_in(data.path()).set("group.coordinator.rebalance.protocols", "classic");
    let broker = broker.start()?;
    let (mut client, refused) = (broker.client()?, ResponseError::UnsupportedVersion.code());
    assert_eq!(client.call(1, &ConsumerGroupHeartbeatRequest::default())?.error_code, refused);
    let ids = vec![requests::text("readers").into()];
    let described = client.call(1, &ConsumerGroupDescribeRequest::default().with_group_ids(ids))?;
    assert_eq!(described.groups[0].error_code, refused);
    Ok(())
}

//! The way that record bytes take to and from the disk, as the kernel's tracepoints report it.
//! Files are opened, written and spliced through io_uring, where strace sees nothing. Needs root.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use harness::shares::{ShareMember, Verdict};
use harness::{Batch, Hotspool, ScratchDirectory, output_of};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const LARGE_VALUE_BYTES: usize = 512 << 10;
const SMALL_VALUE_BYTES: usize = 20_000;
const BLOCK_BYTES: usize = 4096;

const SUBMITTED: &str = "io_uring:io_uring_submit_req";
const GOT_FILE: &str = "io_uring:io_uring_file_get";
const COMPLETED: &str = "io_uring:io_uring_complete";
/// A step of direct I/O on ext4, XFS or Btrfs, among other things.
const MAPPED: &str = "iomap:iomap_iter";
const CACHED: &str = "filemap:mm_filemap_add_to_page_cache";

/// One completed io_uring operation.
#[derive(Default)]
struct Operation {
    opcode: String,
    is_on_socket: bool,
    bytes: usize,
}

#[derive(Default)]
struct Trace {
    operations: Vec<Operation>,
    /// By inode, how far direct writes reached.
    direct_ends: BTreeMap<u64, u64>,
    /// The inodes of which a page entered the page cache.
    cached: BTreeSet<u64>,
    /// How much each counter of `/proc/PID/io` rose.
    counters: BTreeMap<String, usize>,
}

impl Trace {
    fn record(broker: &Hotspool, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        let file = directory.path().join("trace");
        let process = PathBuf::from(format!("/proc/{}", broker.pid()));
        // perf may give up if a thread ends while it attaches.
        let pid = Pid::from_raw(broker.pid() as i32);
        kill(pid, Signal::SIGSTOP)?;
        // perf records from before its command starts until that command's input is closed.
        let mut perf = Command::new("perf")
            .args(["record", "--quiet", "--no-buildid", "--no-buildid-cache", "--mmap-pages=4M"])
            .args(["--event", &[SUBMITTED, GOT_FILE, COMPLETED, MAPPED, CACHED].join(",")])
            .arg(format!("--pid={}", broker.pid()))
            .arg(format!("--output={}", file.display()))
            .args(["--", "sh", "-c", "echo recording; cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(perf.stdout.take().expect("it was piped")).lines();
        lines.next().context("perf did not start; this test needs root: use tests/run")??;
        kill(pid, Signal::SIGCONT)?;

        let before = counters(&process)?;
        let worked = work();
        let mut trace = Self { counters: counters(&process)?, ..Self::default() };
        trace.counters.iter_mut().for_each(|(name, count)| *count -= before[name]);
        ensure!(perf.wait()?.success(), "perf failed");
        worked?;

        let script = ["script", "--fields=event,trace", "--input"];
        let events = output_of(Command::new("perf").args(script).arg(file))?;
        let mut in_flight = BTreeMap::new();
        for event in events.lines() {
            trace.add(event, &mut in_flight, &process).context(event.to_owned())?;
        }
        Ok(trace)
    }

    fn add(
        &mut self,
        event: &str,
        in_flight: &mut BTreeMap<u64, Operation>,
        process: &Path,
    ) -> Result<()> {
        let words: Vec<_> = event.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let field = |name| {
            let pair = words.windows(2).find(|pair| pair[0] == name);
            pair.map(|pair| pair[1]).with_context(|| format!("no {name}"))
        };
        let hex =
            |name| anyhow::Ok(u64::from_str_radix(field(name)?.trim_start_matches("0x"), 16)?);
        match words[0].trim_end_matches(':') {
            SUBMITTED => {
                let opcode = field("opcode")?.into();
                in_flight.insert(hex("req")?, Operation { opcode, ..Operation::default() });
            }
            GOT_FILE => {
                // The client's socket is still open; most files are not.
                let target = process.join("fd").join(field("fd")?).read_link().unwrap_or_default();
                in_flight.entry(hex("req")?).or_default().is_on_socket |=
                    target.to_string_lossy().starts_with("socket:");
            }
            COMPLETED => {
                let bytes = field("result")?.parse::<isize>()?.max(0) as usize;
                let operation = in_flight.remove(&hex("req")?);
                self.operations.extend(operation.map(|started| Operation { bytes, ..started }));
            }
            MAPPED if ["WRITE", "DIRECT"].iter().all(|flag| event.contains(flag)) => {
                let end = self.direct_ends.entry(hex("ino")?).or_default();
                *end = (hex("pos")? + hex("length")?).max(*end);
            }
            CACHED => drop(self.cached.insert(hex("ino")?)),
            _ => {}
        }
        Ok(())
    }

    /// What operations whose opcode begins so have moved, on sockets or on all else.
    fn bytes(&self, opcode: &str, is_on_socket: bool) -> usize {
        let matching = self.operations.iter().filter(|operation| {
            operation.opcode.starts_with(opcode) && operation.is_on_socket == is_on_socket
        });
        matching.map(|operation| operation.bytes).sum()
    }

    fn direct_bytes(&self, file: &Path) -> Result<usize> {
        Ok(self.direct_ends.get(&file.metadata()?.ino()).map_or(0, |end| *end as usize))
    }
}

fn counters(process: &Path) -> Result<BTreeMap<String, usize>> {
    let text = std::fs::read_to_string(process.join("io"))?;
    let pairs = text.lines().filter_map(|line| line.split_once(": "));
    pairs.map(|(name, count)| Ok((name.into(), count.parse()?))).collect()
}

fn segment_in(data: &ScratchDirectory) -> PathBuf {
    data.path().join("traced-0/00000000000000000000.log")
}

fn start(data: &ScratchDirectory) -> Result<Hotspool> {
    let builder = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path());
    let builder = builder.set("broker.session.timeout.ms", 600_000);
    let broker = builder.set("hotspool.shards", 2).set_all(harness::shares::BRISK).start()?;
    broker.client()?.create_topic("traced", 1, &[])?;
    Ok(broker)
}

/// Produces so many batches of one record, and returns their size.
fn produce(client: &mut harness::Client, count: usize, value_bytes: usize) -> Result<usize> {
    let batch = Batch::of([vec![7; value_bytes]]);
    (0..count).try_for_each(|_| client.produce("traced", 0, &batch).map(drop))?;
    Ok(count * batch.encode().len())
}

/// Reads the partition from its start, and expects so many batches.
fn trace_consumer(broker: &Hotspool, count: usize) -> Result<Trace> {
    let mut client = broker.client()?;
    // Once answered, the connection has its descriptor, which no file can then have had.
    client.await_leaders("traced", 1)?;
    Trace::record(broker, || {
        assert_eq!(client.consume("traced", 0, 0)?.len(), count);
        Ok(())
    })
}

/// The same, as a new share group that accepts what it gets.
fn trace_share_consumer(broker: &Hotspool, count: usize) -> Result<Trace> {
    let mut client = broker.client()?;
    let mut member = ShareMember::joined(&mut client, "traced", "traced")?;
    Trace::record(broker, || {
        let (mut received, mut answers) = (0, Vec::new());
        harness::wait_for("every batch", || {
            let reply = client.call(ShareMember::VERSION, &member.fetch(&answers))?;
            answers.clear();
            for partition in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
                assert_eq!((partition.error_code, partition.acknowledge_error_code), (0, 0));
                received += Batch::parse_all(&partition.records.unwrap_or_default())?.len();
                let ranges = partition.acquired_records.iter();
                answers.extend(
                    ranges.map(|it| (0, it.first_offset..=it.last_offset, Verdict::Accept)),
                );
            }
            Ok((received == count).then_some(()))
        })
    })
}

type Consumer = fn(&Hotspool, usize) -> Result<Trace>;
const CONSUMERS: [Consumer; 2] = [trace_consumer, trace_share_consumer];

#[test]
fn segments_and_the_journal_are_written_directly_through_io_uring() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = start(&data)?;
    let mut client = broker.client()?;
    client.await_leaders("traced", 1)?;
    let (mut small, mut large) = (0, 0);
    let trace = Trace::record(&broker, || {
        small = produce(&mut client, 50, SMALL_VALUE_BYTES)?;
        large = produce(&mut client, 80, LARGE_VALUE_BYTES)?;
        Ok(())
    })?;

    let segment = trace.direct_bytes(&segment_in(&data))?;
    let journal = data.path().join("journal").read_dir()?;
    let journal: usize = journal.flat_map(|file| trace.direct_bytes(&file?.path())).sum();
    let through_ring = trace.bytes("WRITE", false);
    println!("of {small} + {large} bytes: {segment} to the segment, {journal} to the journal");
    assert!(segment > small + large - BLOCK_BYTES, "the last partial block stays in the journal");
    assert!((small..large / 2).contains(&journal), "large batches are written once");
    assert!(!trace.cached.contains(&segment_in(&data).metadata()?.ino()));
    assert!(through_ring >= segment + small, "{through_ring} bytes went through io_uring");
    // io_uring adds nothing to this count of what `write` and its kin were given.
    assert!(trace.counters["wchar"] < small / 10, "{:?}", trace.counters);
    Ok(())
}

#[test]
fn the_tail_is_served_without_reading_the_disk() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = start(&data)?;
    let mut client = broker.client()?;
    let large = produce(&mut client, 8, LARGE_VALUE_BYTES)?;
    let small = produce(&mut client, 50, SMALL_VALUE_BYTES)?;

    for consumer in CONSUMERS {
        let trace = consumer(&broker, 58)?;
        assert!(trace.bytes("SEND", true) >= large + small);
        assert_eq!(trace.bytes("SPLICE", false) + trace.bytes("SPLICE", true), 0);
        // What is read at all is the eight bytes by which one shard wakes another.
        let mut reads = trace.operations.iter().filter(|read| read.opcode.starts_with("READ"));
        assert!(reads.all(|read| read.bytes <= 8));
        assert!(trace.counters["rchar"] < BLOCK_BYTES, "{:?}", trace.counters);
        assert!(!trace.cached.contains(&segment_in(&data).metadata()?.ino()));
    }
    Ok(())
}

#[test]
fn older_data_is_spliced_from_the_segment_to_the_socket() -> Result<()> {
    CONSUMERS.into_iter().try_for_each(splice_after_a_restart)
}

fn splice_after_a_restart(consumer: Consumer) -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = start(&data)?;
    let size = produce(&mut broker.client()?, 60, LARGE_VALUE_BYTES)?;
    broker.restart()?;

    let trace = consumer(&broker, 60)?;
    let (to_pipe, to_socket) = (trace.bytes("SPLICE", false), trace.bytes("SPLICE", true));
    let read = trace.bytes("READ", false) + trace.counters["rchar"];
    println!("of {size} bytes: {to_pipe} spliced in, {to_socket} spliced out, {read} read");
    // The last partial block is in memory, and batch headers are read to find an offset.
    assert!(to_pipe > size - BLOCK_BYTES && to_socket > size - BLOCK_BYTES);
    assert!(read < size / 10);
    assert!(trace.cached.contains(&segment_in(&data).metadata()?.ino()));
    assert!(trace.counters["read_bytes"] > size / 2, "direct writes leave the page cache empty");
    Ok(())
}

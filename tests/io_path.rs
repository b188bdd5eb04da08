//! The way that record bytes take to and from the disk, as the kernel's tracepoints report it.
//! Files are opened, written and spliced through io_uring, where strace sees nothing. Needs root.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use harness::{Batch, Hotspool, ScratchDirectory, output_of};
use nix::libc;

const LARGE_VALUE_BYTES: usize = 512 << 10;
const SMALL_VALUE_BYTES: usize = 20_000;

/// One completed io_uring operation.
#[derive(Debug, Default)]
struct Operation {
    opcode: String,
    descriptors: Vec<i32>,
    result: i64,
}

struct Trace {
    operations: Vec<Operation>,
    /// The path and flags of each descriptor that was open at the end.
    open_files: BTreeMap<i32, (PathBuf, i32)>,
    /// How much each counter of `/proc/PID/io` rose.
    counters: BTreeMap<String, usize>,
}

impl Trace {
    fn record(broker: &Hotspool, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let directory = ScratchDirectory::new()?;
        let file = directory.path().join("trace");
        let process = PathBuf::from(format!("/proc/{}", broker.pid()));
        let events = ["submit_req", "file_get", "complete"];
        // perf records from before its command starts until that command's input is closed.
        let mut perf = Command::new("perf")
            .args(["record", "--quiet", "--no-buildid", "--no-buildid-cache", "--mmap-pages=4M"])
            .args(events.map(|event| format!("--event=io_uring:io_uring_{event}")))
            .arg(format!("--pid={}", broker.pid()))
            .arg(format!("--output={}", file.display()))
            .args(["--", "sh", "-c", "echo recording; cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(perf.stdout.take().expect("it was piped")).lines();
        lines.next().context("perf did not start; this test needs root: use tests/run")??;

        let before = counters(&process)?;
        let worked = work();
        let mut counters = counters(&process)?;
        counters.iter_mut().for_each(|(name, count)| *count -= before[name]);
        let open_files = open_files(&process)?;
        ensure!(perf.wait()?.success(), "perf failed");
        worked?;

        let script = ["script", "--fields=event,trace", "--input"];
        let events = output_of(Command::new("perf").args(script).arg(file))?;
        Ok(Self { operations: operations(&events)?, open_files, counters })
    }

    fn with_opcode(&self, prefix: &str) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(move |operation| operation.opcode.starts_with(prefix))
    }

    /// The bytes that such operations moved on descriptors with such a path and flags.
    fn bytes(&self, opcode: &str, matches: impl Fn(&Path, i32) -> bool) -> usize {
        let is_wanted = |descriptor| {
            self.open_files.get(descriptor).is_some_and(|(path, flags)| matches(path, *flags))
        };
        self.with_opcode(opcode)
            .filter(|operation| operation.descriptors.iter().any(is_wanted))
            .map(|operation| operation.result.max(0) as usize)
            .sum()
    }
}

fn operations(events: &str) -> Result<Vec<Operation>> {
    let (mut in_flight, mut completed) = (BTreeMap::new(), Vec::new());
    for event in events.lines() {
        let field = |name: &str| -> Result<&str> {
            let (_, rest) = event.split_once(&format!(", {name} ")).context(event.to_owned())?;
            Ok(rest.split(',').next().unwrap_or(rest).trim())
        };
        let request = field("req")?;
        if event.contains("io_uring_submit_req") {
            let opcode = field("opcode")?.into();
            in_flight.insert(request, Operation { opcode, ..Operation::default() });
        } else if event.contains("io_uring_file_get") {
            in_flight.entry(request).or_default().descriptors.push(field("fd")?.parse()?);
        } else if let Some(operation) = in_flight.remove(request) {
            completed.push(Operation { result: field("result")?.parse()?, ..operation });
        }
    }
    Ok(completed)
}

fn counters(process: &Path) -> Result<BTreeMap<String, usize>> {
    let text = std::fs::read_to_string(process.join("io"))?;
    let pairs = text.lines().filter_map(|line| line.split_once(": "));
    pairs.map(|(name, count)| Ok((name.into(), count.parse()?))).collect()
}

fn open_files(process: &Path) -> Result<BTreeMap<i32, (PathBuf, i32)>> {
    let describe = |name: &str| {
        let path = std::fs::read_link(process.join("fd").join(name)).ok()?;
        let info = std::fs::read_to_string(process.join("fdinfo").join(name)).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        Some((name.parse().ok()?, (path, i32::from_str_radix(flags.trim(), 8).ok()?)))
    };
    let entries = process.join("fd").read_dir()?;
    Ok(entries.filter_map(|entry| describe(entry.ok()?.file_name().to_str()?)).collect())
}

fn is_segment(path: &Path) -> bool {
    path.ends_with("traced-0/00000000000000000000.log")
}

fn start(data: &ScratchDirectory) -> Result<Hotspool> {
    let builder = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path());
    let broker = builder.set("hotspool.shards", 2).start()?;
    broker.client()?.create_topic("traced", 1, &[])?;
    Ok(broker)
}

/// Produces so many batches of one record, and returns their size.
fn produce(broker: &Hotspool, count: usize, value_bytes: usize) -> Result<usize> {
    let (mut client, batch) = (broker.client()?, Batch::of([vec![7; value_bytes]]));
    (0..count).try_for_each(|_| client.produce("traced", 0, &batch).map(drop))?;
    Ok(count * batch.encode().len())
}

/// Reads the partition from its start, and expects so many batches.
fn trace_consumer(broker: &Hotspool, count: usize) -> Result<Trace> {
    let mut client = broker.client()?;
    Trace::record(broker, || {
        assert_eq!(client.consume("traced", 0, 0)?.len(), count);
        Ok(())
    })
}

#[test]
fn segments_and_the_journal_are_written_directly_through_io_uring() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = start(&data)?;
    // Opens the files, so that a descriptor means the same file throughout the trace.
    produce(&broker, 1, LARGE_VALUE_BYTES)?;
    produce(&broker, 1, SMALL_VALUE_BYTES)?;

    let (mut large, mut small) = (0, 0);
    let trace = Trace::record(&broker, || {
        small = produce(&broker, 50, SMALL_VALUE_BYTES)?;
        large = produce(&broker, 40, LARGE_VALUE_BYTES)?;
        Ok(())
    })?;
    let is_direct = |flags| flags & libc::O_DIRECT != 0;
    let is_journal =
        |path: &Path| path.starts_with(data.path().canonicalize().unwrap().join("journal"));
    let segment = trace.bytes("WRITE", |path, flags| is_segment(path) && is_direct(flags));
    let journal = trace.bytes("WRITE", |path, flags| is_journal(path) && is_direct(flags));
    println!(
        "{large} + {small} bytes produced, {segment} to the segment, {journal} to the journal"
    );
    assert!(segment >= large);
    assert!(journal >= small && journal < large / 4, "large batches are written once");
    assert_eq!(trace.bytes("WRITE", |path, flags| is_segment(path) && !is_direct(flags)), 0);
    // io_uring adds nothing to this count of what `write` and its kin were given.
    assert!(trace.counters["wchar"] < small / 10, "{:?}", trace.counters);
    Ok(())
}

#[test]
fn the_tail_is_served_without_reading_the_disk() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = start(&data)?;
    let size = produce(&broker, 8, LARGE_VALUE_BYTES)? + produce(&broker, 50, SMALL_VALUE_BYTES)?;
    // Brings the code that serves a fetch into memory; the newest batch is enough for that.
    broker.client()?.consume("traced", 0, 57)?;

    let trace = trace_consumer(&broker, 58)?;
    assert!(trace.bytes("SEND", |path, _| path.to_string_lossy().starts_with("socket:")) >= size);
    assert_eq!(trace.with_opcode("SPLICE").count(), 0);
    assert_eq!(trace.bytes("READ", |path, _| path.is_absolute()), 0);
    assert_eq!(trace.counters["read_bytes"], 0);
    Ok(())
}

#[test]
fn older_data_is_spliced_from_the_segment_to_the_socket() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let mut broker = start(&data)?;
    let size = produce(&broker, 60, LARGE_VALUE_BYTES)?;
    broker.restart()?;
    // Opens the segment, so that a descriptor means the same file throughout the trace.
    let mut client = broker.client()?;
    client.call(12, &harness::requests::fetch("traced", [(0, 0)]))?;

    let trace = trace_consumer(&broker, 60)?;
    let from_segment = trace.bytes("SPLICE", |path, _| is_segment(path));
    let to_socket = trace.bytes("SPLICE", |path, _| path.to_string_lossy().starts_with("socket:"));
    let read = trace.bytes("READ", |path, _| is_segment(path)) + trace.counters["rchar"];
    println!("of {size} bytes, {from_segment} spliced in, {to_socket} spliced out, {read} read");
    // The last partial block is in memory, and batch headers are read to find an offset.
    assert!(from_segment >= size - 4096 && to_socket >= size - 4096);
    assert!(read < size / 10);
    assert!(trace.counters["read_bytes"] > 0, "direct writes leave nothing in the page cache");
    Ok(())
}

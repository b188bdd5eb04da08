//! `hotspool check`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::SystemTime;

use anyhow::{Context, Result};
use harness::{Batch, Hotspool, Record, ScratchDirectory, wait_for};
use serde_json::Value;

use super::{BINARY, Cli, columns, ends_with, start_broker};

const BLOCK_BYTES: usize = 4096;

/// Every file under a directory, with its time and checksum.
fn files(directory: &Path) -> Result<BTreeMap<PathBuf, (SystemTime, u32)>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path)?);
        } else {
            let state = (path.metadata()?.modified()?, crc32c::crc32c(&fs::read(&path)?));
            found.insert(path, state);
        }
    }
    Ok(found)
}

fn named(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::from_iter(fs::read_dir(directory)?.flatten().map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

fn check(paths: &[&Path]) -> Result<Output> {
    Ok(Command::new(BINARY).args(["check", "--json"]).args(paths).output()?)
}

fn report(paths: &[&Path], code: i32) -> Result<Value> {
    let output = check(paths)?;
    ends_with(&output, code, &[])?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The faults that are found while a file is damaged.
fn faults(data: &Path, path: &Path, damage: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<String>> {
    let sound = fs::read(path)?;
    let mut damaged = sound.clone();
    damage(&mut damaged);
    fs::write(path, damaged)?;
    let found = report(&[data], 3).with_context(|| format!("{path:?}"))?;
    fs::write(path, sound)?;
    Ok(columns(&found["faults"], "file position problem"))
}

#[test]
fn damage_is_named_by_file_and_position_and_nothing_is_changed() -> Result<()> {
    let scratch = ScratchDirectory::new()?;
    let (mut broker, data) = (start_broker(&scratch)?, scratch.path());
    let (mut client, batch) = (broker.client()?, Batch::of([vec![b'x'; 20_000]]));
    let settings =
        [("segment.bytes", "1048576"), ("segment.ms", "9000000000000"), ("retention.ms", "-1")];
    client.create_topic("orders", 1, &settings)?;
    (0..130).try_for_each(|_| client.produce("orders", 0, &batch).map(drop))?;
    ends_with(&check(&[data])?, 1, &["Stop it first"])?;
    broker.restart()?;

    // After a crash the journal has the latest records, some of them of a deleted topic.
    let (cli, mut client) = (Cli::at(broker.address()), broker.client()?);
    cli.feed("produce brief", "gone\n")?;
    for value in ["the first of three", "the second", "the third"] {
        client.produce("orders", 0, &Batch::of([value]))?;
    }
    cli.text("topic delete brief --yes")?;
    broker.kill()?;
    wait_for("the lock", || Ok(check(&[data])?.status.success().then_some(())))?;
    fs::write(data.join("journal/unfinished.tmp"), "a start would delete this")?;
    let before = files(data)?;
    let sound = report(&[data], 0)?;
    assert_eq!(sound["partitions"], 1);
    assert!(sound["bytes"].as_u64() > Some(130 * 20_000), "{sound}");
    assert_eq!(files(data)?, before);

    let is_found = |path: &Path, position: usize, problem: &str, damage: &dyn Fn(&mut Vec<u8>)| {
        let found = faults(data, path, damage)?;
        let start = format!("{} {position} ", path.display());
        assert!(
            matches!(&found[..], [it] if it.starts_with(&start) && it.contains(problem)),
            "{found:?}"
        );
        anyhow::Ok(())
    };
    let (folder, size) = (data.join("orders-0"), batch.encode().len());
    let segments = named(&folder, "log")?;
    is_found(&segments[1], 7 * size, "checksum", &|bytes| bytes[7 * size + 500] ^= 1)?;
    is_found(&segments[2], size, "wrong offset", &|bytes| bytes[size + 7] ^= 1)?;
    is_found(&segments[0], 5000, "ends or is missing", &|bytes| bytes.truncate(5000))?;
    is_found(&named(&folder, "index")?[0], 16, "fits no batch", &|bytes| bytes[23] ^= 1)?;
    is_found(&named(&folder, "timeindex")?[0], 0, "fits no batch", &|bytes| bytes[5] ^= 1)?;
    let checkpoint = named(&data.join("journal"), "checkpoint")?.pop().context("no checkpoint")?;
    is_found(&checkpoint, 0, "checksum", &|bytes| bytes[30] ^= 1)?;
    let holding = |path: PathBuf| {
        let place = memchr::memmem::find(&fs::read(&path).ok()?, b"the first of three")?;
        Some((path, place))
    };
    let journals = named(&data.join("journal"), "journal")?;
    let (journal, place) = journals.into_iter().find_map(holding).context("no journal has it")?;
    is_found(&journal, place - place % BLOCK_BYTES, "checksum", &|bytes| bytes[place] ^= 1)?;

    // The partitions are checked even without the metadata.
    let mut segment = fs::read(&segments[0])?;
    segment[100] ^= 1;
    fs::write(&segments[0], segment)?;
    let log = named(&data.join("metadata"), "raft")?.pop().context("no metadata log")?;
    let found = faults(data, &log, |bytes| bytes[BLOCK_BYTES + 20] ^= 1)?;
    let place = format!("{} {BLOCK_BYTES} ", log.display());
    assert!(found[0].contains(&place) && found[1].contains("orders-0"), "{found:?}");
    ends_with(&check(&[&folder])?, 1, &["not a data directory"])
}

#[test]
fn a_lost_metadata_log_is_a_fault() -> Result<()> {
    let scratch = ScratchDirectory::new()?;
    start_broker(&scratch)?.stop()?;
    let (data, folder) = (scratch.path(), scratch.path().join("metadata"));
    report(&[data], 0)?;
    let is_missed = || {
        let found = columns(&report(&[data], 3)?["faults"], "problem");
        assert!(matches!(&found[..], [it] if it.contains("log is missing")), "{found:?}");
        Ok(())
    };
    named(&folder, "raft")?.iter().try_for_each(fs::remove_file)?;
    is_missed()?;
    fs::remove_dir_all(&folder)?;
    is_missed()
}

#[test]
fn compacted_logs_in_several_directories_are_sound_after_a_crash() -> Result<()> {
    let scratch = ScratchDirectory::new()?;
    let [metadata, one, other] = ["metadata", "one", "other"].map(|it| scratch.path().join(it));
    let places = [
        ("log.dirs", format!("{},{}", one.display(), other.display())),
        ("metadata.log.dir", metadata.display().to_string()),
    ];
    let builder = Hotspool::builder(BINARY, &one).set("log.cleaner.backoff.ms", 20);
    let mut broker = places.iter().fold(builder, |it, (name, to)| it.set(name, to)).start()?;
    let mut client = broker.client()?;
    let eager = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1")];
    client.create_topic("table", 2, &eager)?;
    for round in 0..20 {
        let record = Record::new(vec![0; 5000]).key(format!("{}", round % 3));
        client.produce("table", round % 2, &Batch::new([record]))?;
    }
    let cli = Cli::at(broker.address());
    wait_for("compaction", || {
        Ok((cli.text("consume table -e")?.lines().count() == 6).then_some(()))
    })?;
    broker.kill()?;

    let properties = scratch.path().join("server.properties");
    fs::write(&properties, places.map(|(name, to)| format!("{name}={to}\n")).concat())?;
    wait_for("the lock", || Ok((check(&[&properties])?.status.code() != Some(1)).then_some(())))?;
    assert_eq!(report(&[&properties], 0)?["partitions"], 2);
    assert_eq!(report(&[&properties], 0)?["unchecked_directories"], Value::Array(vec![]));
    let partial = report(&[&metadata, &other], 0)?;
    assert_eq!(partial["partitions"], 1);
    let id = partial["unchecked_directories"][0].as_str().context("none is named")?;
    let identity = fs::read_to_string(one.join("hotspool.properties"))?;
    assert!(identity.contains(&format!("\ndirectory.id={id}\n")), "{id} in {identity}");
    ends_with(&check(&[&one])?, 1, &["metadata.log.dir"])
}

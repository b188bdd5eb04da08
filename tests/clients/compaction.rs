//! Compacted topics, as real clients write and read them.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::wait_for;

use crate::broker::{Broker, CODECS};
use crate::dump_log;
use crate::program::Program;
use crate::text::{assert_same_text, filled_lines};

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
const PROMPTLY: (&str, &str) = ("max.compaction.lag.ms", "200");
const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");

fn start() -> Result<Broker> {
    Broker::start(&[("log.cleaner.backoff.ms", "50"), ("log.retention.check.interval.ms", "50")])
}

/// Lines of `key|value`, in which a key comes back a few times, at irregular distances.
fn keyed_lines(bytes: usize) -> String {
    let (text, mut random) = (filled_lines(bytes), fastrand::Rng::with_seed(1));
    let keys = text.lines().count() / 4;
    text.split_inclusive('\n').map(|line| format!("{}|{line}", random.usize(..keys))).collect()
}

/// The offset and the value of each key's last line, in order.
fn survivors(lines: &str) -> BTreeMap<usize, &str> {
    let numbered = lines.split_inclusive('\n').enumerate().map(|(offset, line)| {
        let (key, value) = line.split_once('|').expect("each line has a key");
        (key, (offset, value))
    });
    BTreeMap::from_iter(numbered).into_values().collect()
}

fn await_survivors(broker: &Broker, topic: &str, lines: &str) -> Result<()> {
    let wanted = survivors(lines).into_iter().map(|(offset, value)| format!("{offset}:{value}"));
    let wanted = String::from_iter(wanted);
    let found = wait_for("compaction", || {
        let found = broker.consume(&format!(r"-t {topic} -f %o:%s\n"))?;
        Ok((found.len() <= wanted.len()).then_some(found))
    })?;
    assert_same_text(&found, &wanted);
    Ok(())
}

#[test]
fn each_key_keeps_its_last_value_at_its_offset_in_every_codec() -> Result<()> {
    let mut broker = start()?;
    let lines = keyed_lines(1_000_000);
    for codec in CODECS {
        broker.create_topic(codec, 1, &[COMPACT, PROMPTLY])?;
        broker.produce(&format!("-t {codec} -z {codec} -K | -X batch.size=50000"), &lines)?;
    }
    CODECS.iter().try_for_each(|codec| await_survivors(&broker, codec, &lines))?;
    broker.process.stop()?;
    let count = survivors(&lines).len();
    CODECS.iter().try_for_each(|codec| broker.assert_stored(&format!("{codec}-0"), count, codec))
}

#[test]
fn other_clients_and_kafka_dump_log_read_gaps_and_empty_batches() -> Result<()> {
    let mut broker = start()?;
    broker.create_topic("table", 1, &[COMPACT, SMALL_SEGMENTS])?;
    let (all, mut written) = (keyed_lines(2_000_000), String::new());
    let all = Vec::from_iter(all.split_inclusive('\n'));
    // Each producer's last batch is overwritten by the next producer, and stays empty.
    for (part, codec) in all.chunks(all.len().div_ceil(CODECS.len())).zip(CODECS) {
        let arguments = format!("-t table -z {codec} -K | -X enable.idempotence=true");
        for lines in [part.concat(), "last|word\n".into()] {
            broker.produce(&format!("{arguments} -X batch.size=20000"), &lines)?;
            written += &lines;
        }
    }
    broker.process.client()?.set_topic("table", &[PROMPTLY])?;
    await_survivors(&broker, "table", &written)?;
    let batches = broker.process.client()?.consume("table", 0, 0)?;
    assert!(batches.iter().filter(|batch| batch.records.is_empty()).count() >= 4);
    let values = String::from_iter(survivors(&written).into_values());
    for program in [Program::Python, Program::KafkaJs, Program::Java] {
        assert_same_text(&program.consume(&broker, "table", 1)?, &values);
    }

    broker.process.stop()?;
    let mut segments = broker.files("table-0", "log")?;
    // The tool complains of the indexes of a short segment, Kafka's too.
    let mut long = segments.clone();
    long.retain(|path| path.metadata().is_ok_and(|file| file.len() > 100_000));
    segments.retain(|path| path.metadata().is_ok_and(|file| file.len() > 0));
    let [indexes, times] = ["index", "timeindex"]
        .map(|extension| Vec::from_iter(long.iter().map(|path| path.with_extension(extension))));
    assert_same_text(&dump_log::verify(&segments, &indexes, &times, true)?, &values);
    Ok(())
}

/// Each record as `key=value`, with `NULL` for a tombstone's value.
fn table(broker: &Broker, topic: &str) -> Result<String> {
    broker.consume(&format!("-t {topic} -Z -f %k=%s,"))
}

fn await_table(broker: &Broker, topic: &str, wanted: &str) -> Result<()> {
    wait_for(wanted, || Ok((table(broker, topic)? == wanted).then_some(())))
}

#[test]
fn a_tombstone_stays_for_delete_retention_ms() -> Result<()> {
    let broker = start()?;
    let began = Instant::now();
    for (topic, retention_ms) in [("lasting", "86400000"), ("brief", "1500")] {
        broker.create_topic(
            topic,
            1,
            &[COMPACT, PROMPTLY, ("delete.retention.ms", retention_ms)],
        )?;
        broker.produce(&format!("-t {topic} -K = -Z"), "gone=1\nkept=1\ngone=\n")?;
        await_table(&broker, topic, "kept=1,gone=NULL,")?;
    }
    // Only a pass removes one, and only new records bring a pass.
    wait_for("the tombstone to go", || {
        broker.produce("-t brief -K =", "kept=2\n")?;
        Ok((!table(&broker, "brief")?.contains("gone")).then_some(()))
    })?;
    assert!(began.elapsed() >= Duration::from_millis(1500));
    broker.produce("-t lasting -K =", "kept=2\n")?;
    await_table(&broker, "lasting", "gone=NULL,kept=2,")
}

#[test]
fn nothing_is_compacted_before_either_lag_allows_it() -> Result<()> {
    let broker = start()?;
    let lags = [("min.compaction.lag.ms", "1500"), ("max.compaction.lag.ms", "86400000")];
    broker.create_topic("young", 1, &[COMPACT, lags[0], lags[1], ("segment.ms", "1")])?;
    broker.create_topic("quiet", 1, &[COMPACT, ("max.compaction.lag.ms", "1500")])?;
    for (topic, wanted) in [("young", "key=2,next=1,"), ("quiet", "key=2,next=1,")] {
        let began = Instant::now();
        broker.produce(&format!("-t {topic} -K ="), "key=1\nkey=2\n")?;
        broker.produce(&format!("-t {topic} -K ="), "next=1\n")?;
        await_table(&broker, topic, wanted)?;
        assert!(began.elapsed() >= Duration::from_millis(1500), "{topic}");
    }
    Ok(())
}

#[test]
fn with_both_policies_even_the_last_value_expires() -> Result<()> {
    let broker = start()?;
    broker.create_topic("window", 1, &[("cleanup.policy", "compact,delete"), PROMPTLY])?;
    broker.create_topic("table", 1, &[COMPACT, PROMPTLY, ("retention.ms", "1")])?;
    for topic in ["table", "window"] {
        broker.produce(&format!("-t {topic} -K ="), "key=1\nkey=2\n")?;
        await_table(&broker, topic, "key=2,")?;
    }
    broker.tool("kafka-configs @ --alter --topic window --add-config retention.ms=1")?;
    await_table(&broker, "window", "")?;
    assert_eq!(table(&broker, "table")?, "key=2,");
    Ok(())
}

#[test]
fn a_pass_waits_for_the_dirty_ratio() -> Result<()> {
    let broker = start()?;
    let topics = [("patient", "0.99"), ("eager", "0")];
    let ballast = format!("ballast={}\n", "x".repeat(100_000));
    let append = |topic: &str, lines: &str| {
        std::thread::sleep(Duration::from_millis(2));
        broker.produce(&format!("-t {topic} -K ="), lines)
    };
    let keys = |topic: &str| broker.consume(&format!("-t {topic} -f %k,"));
    let await_keys =
        |topic, wanted| wait_for(wanted, || Ok((keys(topic)? == wanted).then_some(())));
    for (topic, ratio) in topics {
        let settings = [COMPACT, ("segment.ms", "1"), ("min.cleanable.dirty.ratio", ratio)];
        broker.create_topic(topic, 1, &settings)?;
        append(topic, &ballast)?;
        append(topic, "key=1\n")?;
        let passes = || broker.process.stderr().matches("up to offset 1,").count();
        let wanted = if topic == "patient" { 1 } else { 2 };
        wait_for("the first pass", || Ok((passes() == wanted).then_some(())))?;
        append(topic, "key=2\n")?;
        append(topic, "last=1\n")?;
    }
    await_keys("eager", "ballast,key,last,")?;
    assert_eq!(keys("patient")?, "ballast,key,key,last,");
    broker.process.client()?.set_topic("patient", &[("min.cleanable.dirty.ratio", "0")])?;
    await_keys("patient", "ballast,key,last,")
}

#[test]
fn small_segments_are_merged() -> Result<()> {
    let broker = start()?;
    broker.create_topic("table", 1, &[("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")])?;
    let lines = Vec::from_iter((0..10).map(|key| format!("{key}|value\n")));
    for line in &lines {
        std::thread::sleep(Duration::from_millis(2));
        broker.produce("-t table -K |", line)?;
    }
    // The active segment has no file while the journal holds all of it.
    let await_closed = |count| {
        wait_for(&format!("{count} closed segments"), || {
            let mut files = broker.files("table-0", "log").unwrap_or_default();
            files.retain(|path| !path.ends_with(format!("{:020}.log", lines.len() - 1)));
            Ok((files.len() == count).then_some(()))
        })
    };
    await_closed(9)?;
    broker.process.client()?.set_topic("table", &[COMPACT])?;
    await_closed(1)?;
    await_survivors(&broker, "table", &lines.concat())
}

#[test]
fn more_keys_than_the_map_holds_take_more_passes() -> Result<()> {
    let budget = [("hotspool.shards", "1"), ("hotspool.memory.bytes", "67108864")];
    let broker = Broker::start(&[budget[0], budget[1], ("log.cleaner.backoff.ms", "50")])?;
    broker.create_topic("table", 1, &[])?;
    let lines = String::from_iter((0..100_000).map(|key| format!("{key:036}|v\n"))).repeat(2);
    broker.produce("-t table -K |", &lines)?;
    broker.process.client()?.set_topic("table", &[COMPACT, PROMPTLY])?;
    await_survivors(&broker, "table", &lines)?;
    assert!(broker.process.stderr().contains("until the key map was full"));
    Ok(())
}

#[test]
fn a_damaged_partition_does_not_stop_the_others() -> Result<()> {
    let mut broker = Broker::start(&[("hotspool.shards", "1")])?;
    let lines = keyed_lines(3_000_000);
    for topic in ["damaged", "sound"] {
        broker.create_topic(topic, 1, &[SMALL_SEGMENTS])?;
        broker.produce(&format!("-t {topic} -K | -X batch.size=50000"), &lines)?;
    }
    // Without a scrub, the pass is the first to read the segment.
    let unscrubbed = ("hotspool.scrub.bytes.per.second", "0");
    broker.restart_with(&[
        ("hotspool.shards", "1"),
        unscrubbed,
        ("log.cleaner.backoff.ms", "50"),
    ])?;
    let segment = broker.files("damaged-0", "log")?.remove(0);
    File::options().write(true).open(&segment)?.write_all_at(b"damage", 500_000)?;

    broker.process.client()?.set_topic("damaged", &[COMPACT, PROMPTLY])?;
    let name = segment.to_string_lossy();
    wait_for("the damage", || Ok(broker.process.stderr().contains(&*name).then_some(())))?;
    broker.process.client()?.set_topic("sound", &[COMPACT, PROMPTLY])?;
    await_survivors(&broker, "sound", &lines)
}

#[test]
fn kills_during_passes_lose_nothing() -> Result<()> {
    let mut broker = start()?;
    broker.create_topic("table", 1, &[COMPACT, PROMPTLY, SMALL_SEGMENTS])?;
    let lines = keyed_lines(2_000_000);
    for round in 0..5 {
        let replacements = |broker: &Broker| broker.files("table-0", "swap").unwrap_or_default();
        let before = replacements(&broker);
        broker.produce("-t table -K |", &lines)?;
        let is_under_way = || broker.files("table-0", "cleaned").is_ok_and(|it| !it.is_empty());
        wait_for(&format!("pass {round}"), || {
            Ok((is_under_way() || replacements(&broker) != before).then_some(()))
        })?;
        broker.process.kill()?;
        broker.process.restart()?;
    }
    await_survivors(&broker, "table", &lines.repeat(5))
}

//! kafka-dump-log reads and verifies closed segments and their indexes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use harness::kafka_tool;

use crate::broker::{Broker, CODECS};
use crate::text::{assert_same_text, filled_lines};

struct Dump {
    output: String,
    /// The tool reports most faults here and still ends with status 0.
    complaints: String,
}

fn dump(files: &[PathBuf], options: &[&str]) -> Result<Dump> {
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let mut tool = kafka_tool("kafka-dump-log")?;
    tool.env("KAFKA_OPTS", "-Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8");
    let ended = tool.args(["--files", &files.join(",")]).args(options).output()?;
    let complaints = String::from_utf8(ended.stderr)?;
    assert!(ended.status.success() || !complaints.is_empty(), "{}", ended.status);
    Ok(Dump { output: String::from_utf8_lossy(&ended.stdout).into_owned(), complaints })
}

/// The output of a dump that must find no fault.
fn verified(files: &[PathBuf], options: &[&str], is_compacted: bool) -> Result<String> {
    let Dump { output, complaints } = dump(files, options)?;
    // The tool takes every segment's first offset for a gap after -1, in Kafka's own files too.
    // In a compacted one it reports the real gaps too, and finds no time in an empty batch.
    let is_no_fault = |line: &&str| {
        line.starts_with("Non-consecutive offsets in ")
            || line.contains(if is_compacted { " is followed by " } else { "  -1 is followed by " })
            || is_compacted
                && (line.starts_with("Found timestamp mismatch") || line.ends_with("timestamp: -1"))
    };
    let complaints: Vec<_> = complaints.lines().filter(|line| !is_no_fault(line)).collect();
    assert_eq!(complaints, [""; 0], "{files:?} with {options:?}");
    assert!(!output.contains("invalid bytes") && !output.contains("isvalid: false"), "{files:?}");
    Ok(output)
}

/// Fills `text-0` with small and large batches in every codec, and crashes the broker in between.
fn fill(broker: &mut Broker) -> Result<String> {
    broker.create_topic("text", 1, &[("segment.bytes", "1048576")])?;
    let text = filled_lines(700_000);
    for codec in CODECS {
        for batch_bytes in [3000, 600_000] {
            broker.produce(&format!("-t text -z {codec} -X batch.size={batch_bytes}"), &text)?;
        }
        broker.process.kill()?;
        broker.process.restart()?;
    }
    Ok(text.repeat(CODECS.len() * 2))
}

fn closed(broker: &Broker, extension: &str) -> Result<Vec<PathBuf>> {
    let active = broker.files("text-0", "log")?.pop().expect("the partition has records");
    let mut files = broker.files("text-0", extension)?;
    files.retain(|file| file.file_stem() != active.file_stem());
    assert!(files.len() >= 3, "{files:?}");
    Ok(files)
}

/// Returns the records' values.
pub fn verify(
    segments: &[PathBuf],
    indexes: &[PathBuf],
    time_indexes: &[PathBuf],
    is_compacted: bool,
) -> Result<String> {
    let verified = |files, options| verified(files, options, is_compacted);
    let both = [indexes, time_indexes].concat();
    let sanity = verified(&both, &["--index-sanity-check"])?;
    assert_eq!(sanity.matches("passed sanity check").count(), both.len(), "{sanity}");
    verified(&both, &["--verify-index-only"])?;
    let entries = verified(&both, &[])?;
    assert!(entries.matches(" position: ").count() > 10 * indexes.len(), "{entries}");
    assert!(entries.matches("timestamp: ").count() >= time_indexes.len(), "{entries}");

    let records = verified(segments, &["--deep-iteration", "--print-data-log"])?;
    let values = records.split_inclusive('\n').filter_map(|line| line.split_once(" payload: "));
    Ok(values.map(|(_, value)| value).collect())
}

#[test]
fn segments_and_indexes_verify_while_the_broker_runs_and_after_it_stops() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    let text = fill(&mut broker)?;
    let [segments, indexes, times] = ["log", "index", "timeindex"].map(|end| closed(&broker, end));
    let values = verify(&segments?, &indexes?, &times?, false)?;
    assert!(values.len() > text.len() / 2);
    assert_same_text(&values, &text[..values.len()]);

    broker.process.stop()?;
    let segments = broker.files("text-0", "log")?;
    // The tool complains of an empty time index, Kafka's too, and the last one may be empty.
    let values =
        verify(&segments, &closed(&broker, "index")?, &closed(&broker, "timeindex")?, false)?;
    assert_same_text(&values, &text);
    Ok(())
}

fn flip(file: &Path, position: usize, bits: u8) -> Result<()> {
    let mut bytes = std::fs::read(file)?;
    bytes[position] ^= bits;
    Ok(std::fs::write(file, bytes)?)
}

#[test]
fn the_tool_notices_damage_in_each_kind_of_file() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    fill(&mut broker)?;
    broker.process.stop()?;

    let indexes = closed(&broker, "index")?;
    // The low byte of the second entry's offset.
    flip(&indexes[0], 11, 1)?;
    assert_ne!(dump(&indexes[..1], &["--verify-index-only"])?.complaints, "");
    // The sign of the last entry's offset.
    flip(&indexes[1], indexes[1].metadata()?.len() as usize - 8, 0x80)?;
    assert!(dump(&indexes[1..2], &["--index-sanity-check"])?.complaints.contains("Corrupt index"));

    let times = closed(&broker, "timeindex")?;
    // The low byte of the first entry's time.
    flip(&times[2], 7, 1)?;
    assert_ne!(dump(&times[2..3], &["--verify-index-only"])?.complaints, "");

    let segments = closed(&broker, "log")?;
    // Within the first batch's first record.
    flip(&segments[0], 70, 1)?;
    assert!(dump(&segments[..1], &[])?.output.contains("isvalid: false"));
    Ok(())
}

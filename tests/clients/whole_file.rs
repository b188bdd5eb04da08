//! Every client moves a real text with every codec.

use std::collections::BTreeSet;

use anyhow::Result;
use harness::ScratchDirectory;

use crate::broker::{Broker, CODECS};
use crate::program::Program;
use crate::text::{TEXT, assert_same_text, beginning, filled_lines};

/// What the slower clients send, except with lz4, unless `HOTSPOOL_WHOLE_TEXT` is set.
const SHORT_BYTES: usize = 10_000_000;

fn round_trip(program: Program, codec: &str, shards: usize, later_shards: usize) -> Result<()> {
    let is_whole = matches!(program, Program::Kcat)
        || codec == "lz4"
        || std::env::var_os("HOTSPOOL_WHOLE_TEXT").is_some();
    let text = if is_whole { TEXT.as_str() } else { beginning(SHORT_BYTES) };
    // Two partitions, so that two shards both have work.
    let halves: [&str; 2] = text.split_at(beginning(text.len() / 2).len()).into();
    let directory = ScratchDirectory::new()?;
    let files = ["first", "second"].map(|name| directory.path().join(name));
    files.iter().zip(halves).try_for_each(|(file, half)| std::fs::write(file, half))?;

    let no_delay = ("group.initial.rebalance.delay.ms", "0");
    let mut broker = Broker::start(&[("hotspool.shards", &shards.to_string()), no_delay])?;
    broker.create_topic("text", 2, &[("segment.bytes", "16777216")])?;
    program.produce(&broker, "text", codec, &files)?;
    assert_same_text(&program.consume(&broker, "text", 2)?, text);

    broker.process.stop()?;
    for (partition, half) in halves.iter().enumerate() {
        broker.assert_stored(&format!("text-{partition}"), half.lines().count(), codec)?;
    }

    broker.process.restart_with(|same| same.set("hotspool.shards", later_shards))?;
    assert_same_text(&program.consume(&broker, "text", 2)?, text);
    Ok(())
}

/// Each client and each codec is written on one shard and on two, and read on another count.
macro_rules! round_trips {
    ($($module:ident $program:ident { $($codec:ident $shards:literal to $later:literal),* })*) => {$(
        mod $module {$(
            #[test]
            fn $codec() -> anyhow::Result<()> {
                super::round_trip(super::Program::$program, stringify!($codec), $shards, $later)
            }
        )*}
    )*};
}

round_trips! {
    kcat    Kcat    { none 1 to 2, gzip 2 to 1, snappy 1 to 2, lz4 2 to 1, zstd 1 to 3 }
    python  Python  { none 2 to 1, gzip 1 to 2, snappy 2 to 3, lz4 1 to 2, zstd 2 to 1 }
    kafkajs KafkaJs { none 1 to 3, gzip 2 to 1, snappy 1 to 2, lz4 2 to 1, zstd 1 to 2 }
    java    Java    { none 2 to 1, gzip 1 to 2, snappy 2 to 1, lz4 1 to 3, zstd 2 to 1 }
}

#[test]
fn sixteen_shards_serve_a_group_and_a_transaction_through_a_kill() -> Result<()> {
    fn sorted(text: &str) -> Vec<&str> {
        let mut lines = Vec::from_iter(text.lines());
        lines.sort_unstable();
        lines
    }
    let text = filled_lines(2 << 20);
    let mut broker = Broker::start(&[
        ("hotspool.shards", "16"),
        ("hotspool.memory.bytes", "1073741824"),
        ("group.initial.rebalance.delay.ms", "0"),
    ])?;
    broker.create_topic("text", 64, &[])?;
    broker.produce("-t text -X transactional.id=one -X sticky.partitioning.linger.ms=0", &text)?;
    assert!(sorted(&broker.consume("-t text")?) == sorted(&text));

    broker.process.kill()?;
    broker.process.restart()?;
    let count = text.lines().count();
    let read =
        broker.kcat(&format!("-G readers -q -c {count} -X auto.offset.reset=earliest text"))?;
    assert!(sorted(&read) == sorted(&text));
    Ok(())
}

/// The tool draws lines at random, so each record can only be checked to be a line of its file.
#[test]
fn kafka_producer_perf_test_sends_lines_in_each_codec() -> Result<()> {
    const RECORDS: usize = 50_000;
    let directory = ScratchDirectory::new()?;
    let (file, text) = (directory.path().join("payloads"), filled_lines(1 << 20));
    std::fs::write(&file, &text)?;
    let lines: BTreeSet<_> = text.lines().collect();

    let mut broker = Broker::start(&[])?;
    for codec in CODECS {
        let report = broker.tool(&format!(
            "kafka-producer-perf-test @ --topic {codec} --num-records {RECORDS} --throughput -1 \
             --payload-file {} --command-property compression.type={codec}",
            file.display()
        ))?;
        assert!(report.contains(&format!("{RECORDS} records sent")), "{report}");
        let records = broker.consume(&format!("-t {codec}"))?;
        assert_eq!(records.lines().filter(|record| lines.contains(record)).count(), RECORDS);
    }
    broker.process.stop()?;
    CODECS.iter().try_for_each(|codec| broker.assert_stored(&format!("{codec}-0"), RECORDS, codec))
}

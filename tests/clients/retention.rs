//! Retention, as kcat and `kafka-configs` meet it.

use anyhow::Result;
use harness::wait_for;

use crate::broker::Broker;

const SEGMENT_BYTES: u64 = 1 << 20;
const LINE_BYTES: usize = 1000;

fn numbered_lines(count: usize) -> String {
    (0..count).map(|number| format!("{number:0width$}\n", width = LINE_BYTES - 1)).collect()
}

fn earliest(broker: &Broker) -> Result<usize> {
    let line = broker.kcat("-Q -t orders:0:-2")?;
    Ok(line.split_whitespace().next_back().unwrap_or_default().parse()?)
}

fn stored_bytes(broker: &Broker) -> Result<u64> {
    let files = broker.files("orders-0", "log")?;
    Ok(files.iter().filter_map(|path| path.metadata().ok()).map(|it| it.len()).sum())
}

/// It is told so, and goes on where `auto.offset.reset` says.
fn assert_one_that_fell_behind_gets(broker: &Broker, kept: &str) -> Result<()> {
    let resume = |reset| broker.consume(&format!("-t orders -o 5 -X auto.offset.reset={reset}"));
    let refusal = resume("error").unwrap_err();
    assert!(format!("{refusal:#}").contains("Offset out of range"), "{refusal:#}");
    assert!(resume("earliest")? == kept);
    assert_eq!(resume("latest")?, "");
    Ok(())
}

#[test]
fn a_topic_keeps_to_its_size_and_a_consumer_that_fell_behind_is_told() -> Result<()> {
    let broker = Broker::start(&[
        ("log.retention.check.interval.ms", "50"),
        ("log.segment.bytes", &SEGMENT_BYTES.to_string()),
    ])?;
    broker.create_topic("orders", 1, &[])?;
    let lines = numbered_lines(8000);
    broker.produce("-t orders -X batch.size=100000", &lines)?;
    assert_eq!(earliest(&broker)?, 0);

    let limit = 2 * SEGMENT_BYTES;
    let alter = "kafka-configs @ --alter --topic orders --add-config";
    broker.tool(&format!("{alter} retention.bytes={limit}"))?;
    wait_for("segments to go", || {
        Ok((stored_bytes(&broker)? < limit + SEGMENT_BYTES).then_some(()))
    })?;
    let kept = &lines[earliest(&broker)? * LINE_BYTES..];
    assert!(kept.len() as u64 > limit * 98 / 100, "{} bytes are left", kept.len());
    assert_one_that_fell_behind_gets(&broker, kept)
}

#[test]
fn a_quiet_topic_empties_with_age_and_its_offsets_go_on() -> Result<()> {
    let mut broker =
        Broker::start(&[("log.retention.check.interval.ms", "50"), ("log.retention.ms", "300")])?;
    broker.create_topic("orders", 1, &[])?;
    broker.create_topic("archive", 1, &[("retention.ms", "-1")])?;
    broker.produce("-t archive", "stays\n")?;
    broker.produce("-t orders", numbered_lines(100))?;
    wait_for("all records to go", || Ok((earliest(&broker)? == 100).then_some(())))?;
    wait_for("their files to go", || Ok((stored_bytes(&broker)? == 0).then_some(())))?;

    broker.process.kill()?;
    broker.process.restart_with(|same| same.set("log.retention.ms", -1))?;
    broker.produce("-t orders", "new\n")?;
    assert_eq!(broker.consume("-t orders -f %o=%s")?, "100=new");
    assert_one_that_fell_behind_gets(&broker, "new\n")?;
    assert_eq!(broker.consume("-t archive")?, "stays\n");
    Ok(())
}

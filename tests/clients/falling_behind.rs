//! A consumer whose next record has been deleted by retention.

use anyhow::Result;
use harness::wait_for;

use crate::broker::Broker;
use crate::text::{assert_same_text, filled_lines};

const SEGMENT_BYTES: u64 = 1 << 20;

fn start_offset(broker: &Broker) -> Result<usize> {
    Ok(broker.kcat("-Q -t news:0:-2")?.trim_start_matches("news [0] offset ").trim().parse()?)
}

/// A broker with six segments of text, of which a consumer has read the first line.
fn start(text: &str) -> Result<Broker> {
    let broker = Broker::start(&[("log.retention.check.interval.ms", "50")])?;
    broker.create_topic("news", 1, &[("segment.bytes", &SEGMENT_BYTES.to_string())])?;
    broker.produce("-t news -X batch.size=50000", text)?;
    assert_eq!(broker.consume("-t news -c 1")?.lines().next(), text.lines().next());
    Ok(broker)
}

/// It is told that it has fallen behind, and goes on where `auto.offset.reset` says.
fn assert_resets_to(broker: &Broker, wanted: &str) -> Result<()> {
    let resume = |reset| broker.consume(&format!("-t news -o 1 -X auto.offset.reset={reset}"));
    let refusal = resume("error").unwrap_err();
    assert!(refusal.to_string().contains("Broker: Offset out of range"), "{refusal}");
    assert_same_text(&resume("earliest")?, wanted);
    assert_eq!(resume("latest")?, "");
    Ok(())
}

#[test]
fn by_size_it_goes_on_with_what_is_left() -> Result<()> {
    let text = filled_lines(5 << 20);
    let mut broker = start(&text)?;
    let limit = 2 * SEGMENT_BYTES;
    broker.process.client()?.set_topic("news", &[("retention.bytes", &limit.to_string())])?;
    wait_for("the files to go", || Ok((broker.files("news-0", "log")?.len() <= 4).then_some(())))?;
    let left = String::from_iter(text.split_inclusive('\n').skip(start_offset(&broker)?));
    assert_resets_to(&broker, &left)?;

    broker.process.stop()?;
    let batches = |path: &std::path::PathBuf| Ok(path.metadata()?.len());
    let size: u64 = broker.files("news-0", "log")?.iter().map(batches).sum::<Result<_>>()?;
    assert!(size >= limit, "{size} bytes are left");
    broker.process.restart()?;
    assert_resets_to(&broker, &left)
}

#[test]
fn by_time_it_goes_on_with_the_next_record_of_a_quiet_topic() -> Result<()> {
    let text = filled_lines(5 << 20);
    let broker = start(&text)?;
    let (mut client, count) = (broker.process.client()?, text.lines().count());
    client.set_topic("news", &[("retention.ms", "100")])?;
    wait_for("all to expire", || Ok((start_offset(&broker)? == count).then_some(())))?;
    assert_resets_to(&broker, "")?;

    client.set_topic("news", &[("retention.ms", "-1")])?;
    broker.produce("-t news", "fresh\n")?;
    assert_eq!(broker.consume("-t news -f %o")?, count.to_string());
    assert_resets_to(&broker, "fresh\n")
}

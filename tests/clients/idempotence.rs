//! Idempotent producers across crashes and expiry.

use std::io::Write;
use std::process::{Child, Stdio};

use anyhow::{Result, ensure};
use harness::wait_for;

use crate::broker::Broker;
use crate::text::{assert_same_text, filled_lines};

/// A kcat that stays one producer for as long as its input is open, and outlives the broker.
struct Producer(Child);

impl Producer {
    fn start(broker: &Broker) -> Result<Self> {
        broker.create_topic("payments", 1, &[])?;
        let arguments = "-P -E -q -t payments -X enable.idempotence=true -X batch.num.messages=50 \
                         -X reconnect.backoff.max.ms=200";
        Ok(Self(broker.kcat_command(arguments).stdin(Stdio::piped()).spawn()?))
    }

    fn send(&mut self, lines: &str) -> Result<()> {
        Ok(self.0.stdin.as_mut().expect("it was piped").write_all(lines.as_bytes())?)
    }

    fn finish(mut self) -> Result<()> {
        let status = self.0.wait()?;
        ensure!(status.success(), "kcat ended with {status}");
        Ok(())
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The last sequence of each producer that the partition knows.
fn last_sequences(broker: &Broker) -> Result<Vec<usize>> {
    let table =
        broker.tool("kafka-transactions @ describe-producers --topic payments --partition 0")?;
    let mut rows = table.lines().map(|row| row.split_whitespace().nth(3).unwrap_or_default());
    assert_eq!(rows.next(), Some("LastSequence"), "{table}");
    rows.map(|sequence| Ok(sequence.parse()?)).collect()
}

#[test]
fn a_producer_goes_on_through_crashes_without_loss_or_doubles() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    let mut producer = Producer::start(&broker)?;
    let text = filled_lines(1 << 20);
    for (round, shards) in [1, 3, 2].into_iter().enumerate() {
        producer.send(&text)?;
        // Once this round's first record is in, the others are on their way.
        broker.kcat(&format!("-C -q -t payments -c {} -f %o", round * text.lines().count() + 1))?;
        broker.process.kill()?;
        broker.process.restart_with(|same| same.set("hotspool.shards", shards))?;
    }
    producer.finish()?;
    assert_same_text(&broker.consume("-t payments")?, &text.repeat(3));

    broker.process.kill()?;
    broker.process.restart()?;
    assert_eq!(last_sequences(&broker)?, [text.lines().count() * 3 - 1]);
    Ok(())
}

#[test]
fn an_idle_producer_is_forgotten_and_can_still_go_on() -> Result<()> {
    let broker = Broker::start(&[("producer.id.expiration.check.interval.ms", "100")])?;
    let mut producer = Producer::start(&broker)?;
    let text = filled_lines(100_000);
    producer.send(&text)?;
    wait_for("the producer to be known", || Ok(last_sequences(&broker)?.pop()))?;

    broker.tool(
        "kafka-configs @ --alter --entity-type brokers --entity-default \
         --add-config producer.id.expiration.ms=500",
    )?;
    wait_for("the producer to expire", || Ok(last_sequences(&broker)?.is_empty().then_some(())))?;

    producer.send(&text)?;
    producer.finish()?;
    assert_same_text(&broker.consume("-t payments")?, &text.repeat(2));
    Ok(())
}

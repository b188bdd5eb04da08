//! Whether a cluster under saturating load mistakes a busy node for a dead one.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use harness::{Client, PartitionView, wait_for};

use crate::broker::Broker;
use crate::lifecycle::Fact;
use crate::load::Bound;
use crate::rows::Row;
use crate::speed::RUN_BYTES;
use crate::topic::Topic;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Changes {
    /// Epochs only rise, so none of these is missed between two looks.
    leader_epochs: i32,
    isrs: usize,
}

pub fn measure(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (options, shape) = (broker.setup.options, Row::Steady.shape());
    let quorum_epoch =
        || Ok::<_, anyhow::Error>(wait_for("a controller", || broker.client()?.quorum())?.epoch);
    let first_epoch = quorum_epoch()?;
    let (mut loaded, mut records, mut total) = (Duration::ZERO, 0, Changes::default());
    // Each topic is deleted when it has had its bytes, or the disk would fill.
    while loaded < options.steady {
        let topic = Topic::create(broker, shape.partitions)?;
        let mut generator = topic.generator(broker, shape)?;
        let (first, client) = (topic.in_sync(broker)?, broker.client()?);
        let bound = Bound { duration: options.steady - loaded, bytes: options.scaled(RUN_BYTES) };
        let (outcome, changes) = std::thread::scope(|scope| {
            let (running, ended) = channel::<()>();
            let watcher = scope.spawn(|| watch(client, &topic.name, first, ended));
            let started = Instant::now();
            let outcome = generator.run(bound);
            loaded += started.elapsed();
            drop(running);
            (outcome, watcher.join().expect("it cannot panic"))
        });
        let changes = changes?;
        match outcome {
            Ok(tally) => records += tally.acknowledged_records,
            // The generator does not follow a leader that moves.
            Err(error) if changes.leader_epochs > 0 || changes.isrs > 0 => eprintln!("{error:#}"),
            Err(error) => return Err(error),
        }
        total.leader_epochs += changes.leader_epochs;
        total.isrs += changes.isrs;
        drop(generator);
        topic.delete(broker)?;
    }
    let during = format!("{} s of saturating load", options.steady.as_secs());
    Ok(vec![
        (format!("{during}: controller elections"), (quorum_epoch()? - first_epoch).into()),
        (format!("{during}: leader elections"), total.leader_epochs.into()),
        (format!("{during}: ISR changes"), total.isrs as f64),
        (format!("{during}: thousand records/s"), records as f64 / 1e3 / loaded.as_secs_f64()),
    ])
}

/// Looks until `ended` closes, and once more.
fn watch(
    mut client: Client,
    topic: &str,
    mut last: Vec<PartitionView>,
    ended: Receiver<()>,
) -> Result<Changes> {
    let mut changes = Changes::default();
    loop {
        let has_ended = ended.recv_timeout(LOOK_INTERVAL) != Err(RecvTimeoutError::Timeout);
        let now = client.partitions(topic)?.context("the topic has vanished")?;
        for (before, after) in last.iter().zip(&now) {
            changes.leader_epochs += after.leader_epoch - before.leader_epoch;
            changes.isrs += usize::from(after.isr != before.isr);
        }
        if has_ended {
            return Ok(changes);
        }
        last = now;
    }
}

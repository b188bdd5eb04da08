//! Starting, recovering and idling, each on a broker of its own.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kafka_protocol::messages::MetadataRequest;

use crate::broker::{Broker, Setup};
use crate::load::{Bound, Shape};
use crate::meter;
use crate::rows::{BULK, KEYED};
use crate::sample::median;
use crate::topic::Topic;

const CRASH_BYTES: u64 = 20_000_000_000;
/// The last of those bytes are small batches, so that a journal has something to replay.
const CRASH_SMALL_BATCH_BYTES: u64 = 100_000_000;
const IDLE_PARTITIONS: u64 = 10_000;
/// Time for the work that a start or a write leaves behind.
const SETTLE: Duration = Duration::from_secs(5);
const IDLE_WINDOW: Duration = Duration::from_secs(10);

/// A description with its unit, and the figure.
pub type Fact = (String, f64);

pub fn start(setup: Setup) -> Result<Vec<Fact>> {
    let (mut seconds, mut megabytes) = (Vec::new(), Vec::new());
    for _ in 0..setup.options.runs {
        setup.start()?.attend(|broker| {
            broker.client()?.call(12, &MetadataRequest::default())?;
            seconds.push(meter::age_seconds(broker.pid())?);
            sleep(Duration::from_secs(1));
            megabytes.push(resident_megabytes(broker)?);
            Ok(())
        })?;
    }
    Ok(vec![
        ("Start when empty (s)".into(), median(seconds)),
        ("Resident memory when empty (MB)".into(), median(megabytes)),
    ])
}

pub fn crash(broker: &mut Broker) -> Result<Vec<Fact>> {
    let options = broker.setup.options;
    let (bytes, small) = (options.scaled(CRASH_BYTES), options.scaled(CRASH_SMALL_BATCH_BYTES));
    let topic = Topic::create(broker, KEYED.partitions)?;
    let large_batches = Shape { partitions: KEYED.partitions, ..BULK };
    topic.generator(broker, large_batches)?.run(Bound::bytes(bytes - small))?;
    let mut generator = topic.generator(broker, KEYED)?;
    generator.run(Bound::bytes(small))?;

    broker.crash_and_restart(1)?;
    let recovered = topic.end_offsets(broker)?;
    let seconds = meter::age_seconds(broker.pid())?;
    ensure!(recovered == generator.end_offsets(), "the end offsets changed in the crash");
    let (partitions, gigabytes) = (KEYED.partitions, bytes as f64 / 1e9);
    let label = format!("Start after `kill -9`, {partitions} partitions, {gigabytes} GB (s)");
    Ok(vec![(label, seconds)])
}

pub fn idle(broker: &mut Broker) -> Result<Vec<Fact>> {
    // Kafka refuses to create 10,000 partitions at once.
    let topics = broker.setup.options.scaled(IDLE_PARTITIONS).div_ceil(KEYED.partitions as u64);
    for _ in 0..topics {
        // A partition that never had a record may have no files yet, and so cost less.
        let shape = Shape { producers: 1, batches_per_request: KEYED.partitions, ..KEYED };
        Topic::create(broker, shape.partitions)?.generator(broker, shape)?.run(Bound::bytes(1))?;
    }
    sleep(SETTLE);
    let (started, before) = (Instant::now(), meter::process_seconds(broker.pid())?);
    sleep(IDLE_WINDOW);
    let cores = (meter::process_seconds(broker.pid())? - before) / started.elapsed().as_secs_f64();
    let partitions = topics as usize * KEYED.partitions;
    Ok(vec![
        (format!("CPU with {partitions} idle partitions (% of a core)"), cores * 100.0),
        (
            format!("Resident memory with {partitions} idle partitions (MB)"),
            resident_megabytes(broker)?,
        ),
    ])
}

pub fn resident_megabytes(broker: &Broker) -> Result<f64> {
    Ok(meter::resident_bytes(broker.pid())? as f64 / 1e6)
}

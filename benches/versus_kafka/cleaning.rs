//! What compaction costs, and what it and retention do to a producer's latency.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::requests::{fetch, list_offsets, produce};
use harness::{Batch, Client, Record, now_ms, reseal};
use hdrhistogram::Histogram;
use kafka_protocol::messages::ProduceRequest;

use crate::broker::{Broker, Product};
use crate::lifecycle::Fact;
use crate::load::{Bound, Generator, MOST_IN_FLIGHT, Shape, json_like, take_checked};
use crate::meter;
use crate::rows::{BULK, LATENCY};
use crate::topic::Topic;

/// For both brokers. With that buffer Kafka too needs only one pass, and its table is not crowded.
pub const SETTINGS: &[(&str, &str)] = &[
    ("log.cleaner.dedupe.buffer.size", "400000000"),
    ("log.cleaner.backoff.ms", "100"),
    ("log.retention.check.interval.ms", "200"),
];

const KEYS: u64 = 10_000_000;
/// The Java client's 16 KiB.
const RECORDS_PER_BATCH: usize = 135;
const KEY_PREFIX: &str = "user-";
const KEY_DIGITS: usize = 7;
const VALUE_BYTES: usize = 100;
const WARM_UP_KEYS: u64 = KEYS / 20;
const EXPIRING_BYTES: u64 = 2_000_000_000;
const HOUR_MS: i64 = 3_600_000;
const VERSION: i16 = 12;

const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// Longer than either broker waits before it deletes a replaced segment.
const DELETION_DELAY: Duration = Duration::from_millis(600);
const QUIET_WINDOW: Duration = Duration::from_secs(4);

/// A partition whose closed segments hold each key twice, in random order.
struct Table {
    topic: Topic,
    keys: u64,
    bytes: u64,
    /// Of the last closed batch, which has one key twice.
    last_offset: i64,
}

impl Table {
    fn fill(broker: &Broker, keys: u64) -> Result<Self> {
        let (topic, mut client) = (Topic::create(broker, 1)?, broker.client()?);
        client.set_topic(&topic.name, &[("segment.ms", &HOUR_MS.to_string())])?;
        let mut random = fastrand::Rng::with_seed(1);
        let mut order = Vec::from_iter((0..2 * keys).map(|number| (number % keys) as u32));
        random.shuffle(&mut order);

        let now_ms = now_ms();
        let mut record = |time_ms| {
            let key = format!("{KEY_PREFIX}{:KEY_DIGITS$}", "");
            Record::new(json_like(VALUE_BYTES, &mut random)).key(key).at(time_ms)
        };
        let mut batch = |count| Batch::new((0..count).map(|_| record(now_ms - 2 * HOUR_MS)));
        let full = Template::of(&batch(RECORDS_PER_BATCH));
        let (mut bytes, mut in_flight) = (0, 0);
        for numbers in order.chunks(RECORDS_PER_BATCH) {
            let encoded = match numbers.len() {
                RECORDS_PER_BATCH => full.with_keys(numbers),
                fewer => Template::of(&batch(fewer)).with_keys(numbers),
            };
            bytes += encoded.len() as u64;
            client.send(VERSION, &produce(&topic.name, [(0, encoded.into())]))?;
            in_flight += 1;
            if in_flight == 4 * MOST_IN_FLIGHT {
                await_acknowledgement(&mut client)?;
                in_flight -= 1;
            }
        }
        (0..in_flight).try_for_each(|_| await_acknowledgement(&mut client))?;
        let last_offset = client.produce(&topic.name, 0, &batch(2))?;
        // Its time closes the segment.
        client.produce(&topic.name, 0, &Batch::new([record(now_ms)]))?;
        meter::wait_until_idle(&broker.pids())?;
        Ok(Self { topic, keys, bytes, last_offset })
    }

    fn begin_compaction(&self, client: &mut Client) -> Result<()> {
        let settings = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
        client.set_topic(&self.topic.name, &settings)
    }

    fn is_compacted(&self, client: &mut Client) -> Result<bool> {
        let reply = client.call(VERSION, &fetch(&self.topic.name, [(0, self.last_offset)]))?;
        let records = reply.responses[0].partitions[0].records.clone().unwrap_or_default();
        Ok(take_checked(&mut &records[..])?.is_some_and(|batch| batch.records == 1))
    }

    /// Returns when the replaced segments have been deleted too.
    fn compact(&self, broker: &Broker) -> Result<()> {
        let mut client = broker.client()?;
        self.begin_compaction(&mut client)?;
        while !self.is_compacted(&mut client)? {
            sleep(LOOK_AGAIN);
        }
        sleep(DELETION_DELAY);
        meter::wait_until_idle(&broker.pids())
    }

    fn check_each_key_is_left_once(&self, broker: &Broker) -> Result<()> {
        let (mut client, mut offset, mut count) = (broker.client()?, 0, 0);
        while offset < self.last_offset {
            let reply = client.call(VERSION, &fetch(&self.topic.name, [(0, offset)]))?;
            let records = reply.responses[0].partitions[0].records.clone().unwrap_or_default();
            let (mut rest, before) = (&records[..], offset);
            while let Some(batch) = take_checked(&mut rest)?
                && batch.base_offset < self.last_offset
            {
                count += batch.records as u64;
                offset = (batch.base_offset + RECORDS_PER_BATCH as i64).min(self.last_offset);
            }
            ensure!(offset > before, "nothing came from offset {offset}");
        }
        ensure!(count == self.keys, "{count} records are left of {} keys", self.keys);
        Ok(())
    }
}

fn await_acknowledgement(client: &mut Client) -> Result<()> {
    let reply = client.receive::<ProduceRequest>(VERSION)?;
    let error_code = reply.responses[0].partition_responses[0].error_code;
    ensure!(error_code == 0, "Produce failed with error {error_code}");
    Ok(())
}

/// A batch, and where its keys' digits go.
struct Template {
    bytes: Vec<u8>,
    digits_at: Vec<usize>,
}

impl Template {
    fn of(batch: &Batch) -> Self {
        let bytes = batch.encode().to_vec();
        let windows = bytes.windows(KEY_PREFIX.len()).enumerate();
        let keys = windows.filter(|(_, window)| *window == KEY_PREFIX.as_bytes());
        Self { digits_at: keys.map(|(at, _)| at + KEY_PREFIX.len()).collect(), bytes }
    }

    fn with_keys(&self, numbers: &[u32]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for (&at, &(mut number)) in self.digits_at.iter().zip(numbers) {
            for digit in bytes[at..][..KEY_DIGITS].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
        reseal(&mut bytes);
        bytes
    }
}

/// Has a JVM compile its cleaner.
fn warm_up(broker: &Broker) -> Result<()> {
    let table = Table::fill(broker, broker.setup.options.scaled(WARM_UP_KEYS))?;
    table.compact(broker)?;
    table.topic.delete(broker)
}

pub fn compaction(broker: &mut Broker) -> Result<Vec<Fact>> {
    warm_up(broker)?;
    broker.setup.cgroup.fill_page_cache()?;
    let table = Table::fill(broker, broker.setup.options.scaled(KEYS))?;
    let ((), cost) = meter::measure(&broker.pids(), || table.compact(broker))?;
    table.check_each_key_is_left_once(broker)?;
    let (megabytes, keys) = (table.bytes as f64 / 1e6, table.keys);
    Ok(vec![
        (format!("Compacted at {keys} keys (MB per CPU-second)"), megabytes / cost.broker_seconds),
        (format!("Compacted at {keys} keys (MB per second)"), megabytes / cost.window_seconds),
    ])
}

pub fn latency_while_cleaning(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (options, mut client) = (broker.setup.options, broker.client()?);
    broker.setup.cgroup.fill_page_cache()?;
    let expiring = Topic::create(broker, 1)?;
    let mut filler = expiring.generator(broker, Shape { partitions: 1, ..BULK })?;
    filler.run(Bound::bytes(options.scaled(EXPIRING_BYTES)))?;
    let table = Table::fill(broker, options.scaled(KEYS))?;

    let shape = Shape { consumers: 0, ..LATENCY };
    let mut producers = Topic::create(broker, shape.partitions)?.generator(broker, shape)?;
    let for_a_while = |duration| Bound { duration, bytes: u64::MAX };
    let warm_up_factor = if broker.setup.product == Product::Kafka { 2 } else { 1 };
    producers.run(for_a_while(warm_up_factor * QUIET_WINDOW))?;
    nix::unistd::sync();
    let quiet = producers.run(for_a_while(QUIET_WINDOW))?.latency_ns;

    table.begin_compaction(&mut client)?;
    client.set_topic(&expiring.name, &[("retention.ms", "1")])?;
    let busy = produce_until(&mut producers, || table.is_compacted(&mut client))?;
    let reply = client.call(7, &list_offsets(&expiring.name, [(0, -2)]))?;
    let start_offset = reply.topics[0].partitions.first().context("no partition")?.offset;
    ensure!(start_offset == filler.end_offsets()[0], "retention did not run meanwhile");

    let p99_ms = |latency_ns: &Histogram<u64>| latency_ns.value_at_quantile(0.99) as f64 / 1e6;
    Ok(vec![
        ("Produce p99 alone (ms)".into(), p99_ms(&quiet)),
        ("Produce p99 beside retention and compaction (ms)".into(), p99_ms(&busy)),
    ])
}

/// The latencies of all requests until then.
fn produce_until(
    producers: &mut Generator,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<Histogram<u64>> {
    let slice = Bound { duration: 2 * LOOK_AGAIN, bytes: u64::MAX };
    let mut latency_ns = producers.run(slice)?.latency_ns;
    while !is_done()? {
        latency_ns.add(producers.run(slice)?.latency_ns)?;
    }
    Ok(latency_ns)
}

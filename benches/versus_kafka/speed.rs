//! The rows that measure speed: a warm-up until the figure is flat, then the runs.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::broker::Broker;
use crate::commits::Commits;
use crate::load::{Bound, Generator, Shape};
use crate::rows::{BULK, Row};
use crate::sample::{Sample, Work};
use crate::share::Share;
use crate::topic::Topic;
use crate::transactions::Transactions;
use crate::{meter, perf_test, report, tls};

/// The most that one topic is given, lead-in aside.
pub const RUN_BYTES: u64 = 6_000_000_000;
const CATCH_UP_BYTES: u64 = 4_000_000_000;
/// Unmeasured load on a new topic, which pays for its files and producer states.
const LEAD_IN: Duration = Duration::from_secs(1);
/// Three JVMs take turns on the core, and each has the code of a follower to compile too.
const CLUSTER_WARM_UP_FACTOR: u32 = 12;
const WARM_UP_SLICE: Duration = Duration::from_secs(1);
/// A figure is flat when two slices in a row beat the best before them by less than this share,
/// and the JVM's compilers took less than this share of the last one.
const FLAT_SHARE: f64 = 0.03;

pub struct Measured {
    pub median: Sample,
    /// False if the warm-up ran out of time first.
    pub flat: bool,
}

/// A load on a coordinator, which keeps its topic and its clients from one run to the next.
pub trait CoordinatorLoad {
    fn topic(&self) -> &Topic;

    fn measure(&mut self, broker: &Broker, duration: Duration) -> Result<Sample>;
}

fn coordinator_load(broker: &Broker, row: Row) -> Result<Option<Box<dyn CoordinatorLoad>>> {
    Ok(Some(match row {
        Row::Commits => Box::new(Commits::begin(broker, row.shape())?),
        Row::Share => Box::new(Share::begin(broker, row.shape())?),
        Row::Transactions | Row::TransactionsAlone => {
            Box::new(Transactions::begin(broker, row.shape())?)
        }
        _ => return Ok(None),
    }))
}

fn warm_up_factor(broker: &Broker) -> u32 {
    if broker.setup.cgroup.nodes > 1 { CLUSTER_WARM_UP_FACTOR } else { 1 }
}

/// Shows a JVM the load of every row before any is measured, so that no row pays for the
/// recompilation that a new kind of request causes.
pub fn warm_up_jvm(broker: &Broker, rows: &[Row]) -> Result<()> {
    let share = broker.setup.options.jvm_warm_up * warm_up_factor(broker) / rows.len() as u32;
    for row in rows {
        eprintln!("Warming up on {row}");
        if let Some(mut load) = coordinator_load(broker, *row)? {
            load.measure(broker, share)?;
            load.topic().delete(broker)?;
            continue;
        }
        let mut loaded = LEAD_IN;
        if *row == Row::TlsConsume {
            let topic = tls::filled_topic(broker)?;
            while loaded < share {
                loaded += Duration::from_secs_f64(tls::consume(broker, &topic)?.load_seconds);
            }
            topic.delete(broker)?;
            continue;
        }
        let mut trial = Trial::begin(broker, row.shape())?;
        while loaded < share {
            loaded += Duration::from_secs_f64(trial.measure(broker, share - loaded)?.load_seconds);
        }
        trial.end(broker)?;
    }
    Ok(())
}

pub fn measure(broker: &mut Broker, row: Row) -> Result<Measured> {
    let options = broker.setup.options;
    match row {
        Row::CatchUp => {
            let topic = Topic::create(broker, BULK.partitions)?;
            topic.generator(broker, BULK)?.run(Bound::bytes(options.scaled(CATCH_UP_BYTES)))?;
            broker.empty_own_cache()?;
            let measured = repeat(broker, row, || catch_up(broker, &topic))?;
            topic.delete(broker).map(|()| measured)
        }
        Row::Backlog => repeat(broker, row, || drain_under_load(broker)),
        Row::TlsConsume => {
            let topic = tls::filled_topic(broker)?;
            let measured = repeat(broker, row, || tls::consume(broker, &topic))?;
            topic.delete(broker).map(|()| measured)
        }
        _ if let Some(mut load) = coordinator_load(broker, row)? => {
            let flat = warm_up(broker, row, || load.measure(broker, WARM_UP_SLICE))?;
            let median = median_of_runs(broker, row, || load.measure(broker, options.seconds))?;
            load.topic().delete(broker)?;
            Ok(Measured { median, flat })
        }
        Row::ProducerPerfTest => repeat(broker, row, || perf_test::produce(broker)),
        Row::ConsumerPerfTest => {
            let topic = perf_test::filled_topic(broker)?;
            let measured = repeat(broker, row, || perf_test::consume(broker, &topic))?;
            topic.delete(broker).map(|()| measured)
        }
        _ => {
            let mut trial = Trial::begin(broker, row.shape())?;
            let flat = warm_up(broker, row, || trial.measure(broker, WARM_UP_SLICE))?;
            trial.end(broker)?;
            let is_paced = row.shape().requests_per_second.is_some();
            let length = if is_paced { options.paced_seconds } else { options.seconds };
            let median = median_of_runs(broker, row, || {
                let mut trial = Trial::begin(broker, row.shape())?;
                let sample = trial.measure(broker, length)?;
                trial.end(broker).map(|()| sample)
            })?;
            Ok(Measured { median, flat })
        }
    }
}

/// For a load of a fixed size, which is its own warm-up.
fn repeat(broker: &Broker, row: Row, mut run: impl FnMut() -> Result<Sample>) -> Result<Measured> {
    let flat = warm_up(broker, row, &mut run)?;
    Ok(Measured { median: median_of_runs(broker, row, run)?, flat })
}

/// Returns whether the figure became flat.
fn warm_up(broker: &Broker, row: Row, mut slice: impl FnMut() -> Result<Sample>) -> Result<bool> {
    let mut figures = Vec::new();
    let mut loaded_seconds = 0.0;
    while loaded_seconds < (broker.setup.options.warm_up * warm_up_factor(broker)).as_secs_f64() {
        let compiled_before = meter::total(&broker.pids(), meter::compiler_seconds)?;
        let sample = slice()?;
        let compiled = meter::total(&broker.pids(), meter::compiler_seconds)? - compiled_before;
        let compiling = compiled / sample.load_seconds;
        report::progress(broker.setup.product, row, "warm-up", &sample);
        loaded_seconds += sample.load_seconds;
        figures.push(sample.records_per_cpu_second);
        let best = |figures: &[f64]| figures.iter().copied().fold(0.0, f64::max);
        let (earlier, latest) = figures.split_at(figures.len().saturating_sub(2));
        if best(latest) < best(earlier) * (1.0 + FLAT_SHARE) && compiling < FLAT_SHARE {
            return Ok(true);
        }
    }
    Ok(false)
}

fn median_of_runs(
    broker: &Broker,
    row: Row,
    mut run: impl FnMut() -> Result<Sample>,
) -> Result<Sample> {
    let mut samples = Vec::new();
    for number in 1..=broker.setup.options.runs {
        let sample = run()?;
        report::progress(broker.setup.product, row, &format!("run {number}"), &sample);
        samples.push(sample);
    }
    Ok(Sample::median(&samples))
}

fn catch_up(broker: &Broker, topic: &Topic) -> Result<Sample> {
    topic.evict(broker)?;
    broker.setup.cgroup.fill_page_cache()?;
    let mut generator = topic.generator(broker, Shape { producers: 0, consumers: 1, ..BULK })?;
    let (tally, cost) = meter::measure(&broker.pids(), || generator.run(Bound::bytes(0)))?;
    ensure!(
        cost.disk_read_bytes >= tally.delivered_bytes / 100 * 95,
        "some of the data was cached: {} bytes were delivered, but only {} read from disk",
        tally.delivered_bytes,
        cost.disk_read_bytes
    );
    Ok(Sample::new(Work::from(&tally), &cost))
}

/// A consumer reads a log from its start, while the producers of `bulk` make it twice as long.
fn drain_under_load(broker: &Broker) -> Result<Sample> {
    let topic = Topic::create(broker, BULK.partitions)?;
    let half = Bound::bytes(broker.setup.options.scaled(RUN_BYTES / 2));
    topic.generator(broker, BULK)?.run(half)?;
    topic.evict(broker)?;
    broker.setup.cgroup.fill_page_cache()?;
    let mut generator = topic.generator(broker, Shape { consumers: 1, ..BULK })?;
    let (tally, cost) = meter::measure(&broker.pids(), || generator.run(half))?;
    topic.delete(broker)?;
    Ok(Sample::new(Work::from(&tally), &cost))
}

/// A topic with its clients connected, ready to be measured.
struct Trial {
    shape: Shape,
    topic: Topic,
    generator: Generator,
    room_bytes: u64,
}

impl Trial {
    fn begin(broker: &Broker, shape: Shape) -> Result<Self> {
        let topic = Topic::create(broker, shape.partitions)?;
        let mut generator = topic.generator(broker, shape)?;
        broker.setup.cgroup.fill_page_cache()?;
        let room_bytes = broker.setup.options.scaled(RUN_BYTES);
        generator.run(Bound { duration: LEAD_IN, bytes: room_bytes / 10 })?;
        // Kafka makes a partition's files with the topic, and Hotspool after its first batch.
        meter::wait_until_idle(&broker.pids())?;
        Ok(Self { shape, topic, generator, room_bytes })
    }

    /// Closes its connections, which would count against the next one's limits.
    fn end(self, broker: &Broker) -> Result<()> {
        self.topic.delete(broker)
    }

    /// A topic that has had its bytes is replaced first.
    fn measure(&mut self, broker: &Broker, duration: Duration) -> Result<Sample> {
        if self.room_bytes == 0 {
            self.topic.delete(broker)?;
            *self = Self::begin(broker, self.shape)?;
        }
        let bound = Bound { duration, bytes: self.room_bytes };
        let (tally, cost) = meter::measure(&broker.pids(), || self.generator.run(bound))?;
        self.room_bytes = self.room_bytes.saturating_sub(tally.produced_bytes);
        Ok(Sample::new(Work::from(&tally), &cost))
    }
}

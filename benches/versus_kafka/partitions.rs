//! What a broker costs as its partitions grow tenfold.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit};

use crate::broker::{Broker, Product};
use crate::lifecycle::{Fact, resident_megabytes};
use crate::load::{Bound, Shape};
use crate::meter;
use crate::rows::Row;
use crate::sample::{Sample, Work};
use crate::speed::RUN_BYTES;
use crate::topic::Topic;

const COUNTS: [u64; 2] = [5_000, 50_000];
/// Long enough for the journal's records to reach their segments within it.
const WINDOW: Duration = Duration::from_secs(15);

/// The least that has room for the replicas. Memory is touched only as it is used.
pub const SETTINGS: &[(&str, &str)] = &[("hotspool.memory.bytes", "6600000000")];

pub fn measure(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (options, (most_files, _)) = (broker.setup.options, getrlimit(Resource::RLIMIT_NOFILE)?);
    let step = options.scaled(COUNTS[0]) as usize;
    let (topic, mut facts) = (Topic::create(broker, step)?, Vec::new());
    for count in COUNTS.map(|count| options.scaled(count) as usize) {
        if broker.setup.product == Product::Kafka && count as u64 >= most_files {
            eprintln!("Kafka keeps a file open for each partition, and may open {most_files}");
            break;
        }
        let mut client = broker.client()?;
        for grown in (step..=count).step_by(step).skip(1) {
            client.grow_topic(&topic.name, grown as i32)?;
        }
        let shape = Shape { partitions: count, ..Row::Partitions.shape() };
        let mut generator = topic.generator(broker, shape)?;
        let bound = Bound { duration: WINDOW, bytes: options.scaled(RUN_BYTES) };
        broker.setup.cgroup.fill_page_cache()?;
        generator.run(bound)?;
        meter::wait_until_idle(&broker.pids())?;
        let (tally, cost) = meter::measure(&broker.pids(), || generator.run(bound))?;
        let sample = Sample::new(Work::from(&tally), &cost);
        let mut note =
            |what: &str, figure| facts.push((format!("{what}, {count} partitions"), figure));
        note("Records per CPU-second (thousands)", sample.records_per_cpu_second / 1e3);
        note("Records/s (thousands)", sample.records_per_second / 1e3);
        note("Resident memory (MB)", resident_megabytes(broker)?);

        broker.crash_and_restart(1)?;
        let recovered = topic.end_offsets(broker)?;
        note("Start after `kill -9` (s)", meter::age_seconds(broker.pid())?);
        ensure!(recovered == generator.end_offsets(), "the end offsets changed in the crash");
    }
    Ok(facts)
}

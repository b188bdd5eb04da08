//! Hotspool against Apache Kafka on one core. `docs/benchmarks.md` describes the method.

mod acls;
mod broker;
mod cgroup;
mod chart;
mod cleaning;
mod commits;
mod console;
mod failover;
mod growth;
mod lifecycle;
mod load;
mod meter;
mod options;
mod partitions;
mod perf_test;
mod quotas;
mod report;
mod rows;
mod sample;
mod settling;
mod share;
mod speed;
mod steady;
mod tls;
mod topic;
mod transactions;

use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

use crate::broker::{Product, Setup};
use crate::cgroup::Cgroup;
use crate::options::Options;
use crate::report::Report;
use crate::rows::Row;

const BROKER_CORE: usize = 0;
const GENERATOR_CORE: usize = 1;
const INSTALL_KAFKA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/install-kafka");

fn main() -> Result<()> {
    let options = Options::parse();
    if options.brokers.contains(&Product::Kafka)
        || options.rows().into_iter().any(Row::uses_java_client)
    {
        harness::output_of(&mut Command::new(INSTALL_KAFKA))?;
    }
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let mut core = CpuSet::new();
    core.set(GENERATOR_CORE)?;
    sched_setaffinity(Pid::this(), &core).context("the benchmark needs cores 0 and 1")?;

    let mut report = Report::default();
    let rows = options.rows();
    let outcome = rows.chunk_by(|one, next| one.nodes() == next.nodes()).try_for_each(|rows| {
        let cgroup = Cgroup::create(rows[0].nodes())?;
        options.brokers.iter().try_for_each(|&product| {
            measure(
                Setup {
                    product,
                    shards: 1,
                    settings: &[],
                    tls: None,
                    options: &options,
                    cgroup: &cgroup,
                },
                rows,
                &mut report,
            )
        })
    });
    // What was measured before a failure is still worth having.
    print!("{report}");
    if let Some(path) = &options.chart {
        std::fs::write(path, report.chart().to_string()).context("cannot write the chart")?;
    }
    outcome
}

fn measure(setup: Setup, rows: &[Row], report: &mut Report) -> Result<()> {
    let (alone, speed): (Vec<Row>, Vec<Row>) = rows.iter().partition(|row| row.has_own_broker());
    let (over_tls, speed): (Vec<Row>, Vec<Row>) = speed.iter().partition(|row| row.uses_tls());
    let (two_shards, one_shard): (Vec<_>, Vec<_>) =
        speed.into_iter().partition(|row| row.on_one_shard().is_some());
    measure_speed(setup, &one_shard, report)?;
    if setup.product == Product::Hotspool {
        measure_speed(Setup { shards: 2, ..setup }, &two_shards, report)?;
    }
    if !over_tls.is_empty() {
        measure_speed(Setup { tls: Some(&tls::Tls::new()?), ..setup }, &over_tls, report)?;
    }
    let for_cleaning = Setup { settings: cleaning::SETTINGS, ..setup };
    for row in alone {
        let facts = match row {
            Row::Console => {
                Setup { settings: console::SETTINGS, ..setup }.start()?.attend(console::measure)
            }
            Row::Acls => acls::measure(setup),
            Row::Crash => setup.start()?.attend(lifecycle::crash),
            Row::Idle => setup.start()?.attend(lifecycle::idle),
            Row::Topics => setup.start()?.attend(growth::topics),
            Row::Partitions => Setup { settings: partitions::SETTINGS, ..setup }
                .start()?
                .attend(partitions::measure),
            Row::Lookups => setup.start()?.attend(growth::lookups),
            Row::Compaction => for_cleaning.start()?.attend(cleaning::compaction),
            Row::Cleaning => for_cleaning.start()?.attend(cleaning::latency_while_cleaning),
            Row::Failover => setup.start()?.attend(failover::measure),
            Row::Settling => {
                Setup { settings: settling::SETTINGS, ..setup }.start()?.attend(settling::measure)
            }
            Row::Quotas if setup.product == Product::Kafka => continue,
            Row::Quotas => Setup { shards: 2, settings: quotas::SETTINGS, ..setup }
                .start()?
                .attend(quotas::measure),
            Row::Steady => setup.start()?.attend(steady::measure),
            _ => lifecycle::start(setup),
        };
        report.add_facts(setup.product, row, facts.with_context(|| failure(setup, row))?);
    }
    Ok(())
}

/// One process serves all of `rows`, so that a JVM is warmed only once.
fn measure_speed(setup: Setup, rows: &[Row], report: &mut Report) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    setup.start()?.attend(|broker| {
        if setup.product == Product::Kafka {
            speed::warm_up_jvm(broker, rows)?;
        }
        for &row in rows {
            let measured = speed::measure(broker, row).with_context(|| failure(setup, row))?;
            report.add_speed(setup.product, row, measured);
        }
        Ok(())
    })
}

fn failure(setup: Setup, row: Row) -> String {
    format!("{} failed on {row}", setup.product)
}

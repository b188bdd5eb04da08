//! Metrics, health, the alert rules, the dashboard and the console.

mod console;
mod counts;
mod endpoint;
mod health;
mod http;
mod other_groups;
mod prometheus;
mod scene;

use std::process::Command;

use harness::{
    Batch, Hotspool, HotspoolBuilder, Record, ScratchDirectory, now_ms, tools_directory,
};

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");

fn broker_in(data: &ScratchDirectory) -> HotspoolBuilder {
    Hotspool::builder(BINARY, data.path())
        .set("hotspool.shards", 2)
        .set("offsets.topic.num.partitions", 2)
        .set("transaction.state.log.num.partitions", 2)
}

/// `prometheus` or `promtool`.
fn prometheus_program(name: &str) -> Command {
    Command::new(tools_directory().join("prometheus/usr/bin").join(name))
}

fn batch_at(timestamp_ms: i64, records: usize) -> Batch {
    Batch::new((0..records).map(|_| Record::new("confidential".repeat(16)).at(timestamp_ms)))
}

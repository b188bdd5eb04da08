//! Transactions under real clients, Kafka Streams, Kafka Connect and Kafka's tool, on clusters of
//! Hotspool processes. These tests need root.

mod connect;
mod fencing;
mod kills;
mod postgres;
mod streams;
mod tool;

use anyhow::Result;
use harness::Cluster;
use harness::Role::Combined;
use harness::bank::nodes::SETTINGS;

/// Three nodes, not yet started.
fn three() -> Result<Cluster> {
    let mut cluster = Cluster::new(env!("CARGO_BIN_EXE_hotspool"), &[Combined; 3])?;
    SETTINGS.into_iter().for_each(|(name, value)| cluster.set(name, value));
    Ok(cluster)
}

fn started() -> Result<Cluster> {
    let mut cluster = three()?;
    cluster.start_all().map(|()| cluster)
}

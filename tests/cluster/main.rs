//! Clusters of Hotspool processes, under real clients and Kafka's own tools. These tests need root.

mod availability;
mod balancing;
mod disks;
mod elections;
mod endurance;
mod faults;
mod groups;
mod ledger;
mod load;
mod membership;
mod moves;
mod outside;
mod racks;
mod retention;
mod share_delivery;
mod share_states;
mod shares;
mod topics;
mod trying_out;
mod voters;

use anyhow::Result;
use harness::Role::{Broker, Combined, Controller};
use harness::{Cluster, Role};

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");
const THREE_COMBINED: &[Role] = &[Combined; 3];
/// Node 4 is the controller, so that the quorum outlasts any broker.
const THREE_AND_A_CONTROLLER: &[Role] = &[Broker, Broker, Broker, Controller];

fn started(roles: &[Role]) -> Result<Cluster> {
    let mut cluster = Cluster::new(BINARY, roles)?;
    cluster.start_all()?;
    Ok(cluster)
}

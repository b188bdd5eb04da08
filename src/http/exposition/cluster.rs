//! The metrics of the node, the controller and replication.

use std::fmt;

use super::{Scrape, Sheet};
use crate::http::node::state_of;
use crate::metadata::Partition;
use crate::metrics::ReplicaReading;
use crate::raft::Seat;
use crate::types::NodeId;

pub fn write(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let node = scrape.node.to_string();
    let labels = [
        ("version", env!("CARGO_PKG_VERSION")),
        ("cluster_id", scrape.image.cluster_id()),
        ("node_id", &node),
    ];
    sheet.gauges("hotspool_info", "Always 1.", [(labels, 1)])?;
    sheet.gauge("hotspool_ready", "1 if /ready says so.", scrape.is_ready)?;
    write_controller(scrape, sheet)?;
    write_image(scrape, sheet)?;

    let mut count = |name, help, is_counted: fn(&ReplicaReading) -> bool| {
        sheet.gauge(name, help, scrape.replicas().filter(|it| is_counted(it)).count())
    };
    count("hotspool_replicas", "The replicas on this broker.", |_| true)?;
    count("hotspool_leaders", "The partitions that it leads.", |it| it.leads)?;
    count("hotspool_offline_replicas", "Its replicas that cannot be read.", |it| it.is_offline)?;
    count(
        "hotspool_under_replicated_partitions",
        "Those that it leads with fewer replicas in sync than their replication factor.",
        |it| it.is_under_replicated,
    )?;
    count(
        "hotspool_under_minimum_partitions",
        "Those that it leads with fewer replicas in sync than min.insync.replicas.",
        |it| it.is_under_minimum,
    )
}

fn write_controller(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let quorum = scrape.quorum.as_ref();
    let leader = quorum.map_or(NodeId::NONE, |quorum| quorum.leader);
    let help = "The node id of the active controller, or -1 if none answers this node.";
    sheet.gauge("hotspool_controller_id", help, leader.0)?;
    let help = "1 on the active controller.";
    sheet.gauge("hotspool_controller_active", help, leader == scrape.node)?;
    let Some(quorum) = quorum else { return Ok(()) };
    sheet.gauge("hotspool_controller_epoch", "Rises with each election.", quorum.term)?;
    let voters = quorum.members.iter().filter(|(member, _)| member.seat == Seat::Voter);
    let lags = voters.map(|(member, progress)| {
        let lag = quorum.committed_index.saturating_sub(progress.last_index);
        ([("voter", member.identity.node.0)], lag)
    });
    let help = "The committed entries of the metadata log that a voter lacks.";
    sheet.gauges("hotspool_controller_voter_lag_entries", help, lags)
}

/// Every node reports the same, as far as its metadata is current.
fn write_image(Scrape { image, .. }: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let brokers = ["active", "stopping", "fenced"].map(|state| {
        ([("state", state)], image.brokers().filter(|it| state_of(it) == state).count())
    });
    sheet.gauges("hotspool_cluster_brokers", "The registered brokers.", brokers)?;
    sheet.gauge("hotspool_cluster_topics", "Internal ones too.", image.topics().count())?;
    let mut count = |name, help, is_counted: fn(&Partition) -> bool| {
        let partitions = image.topics().flat_map(|topic| &topic.partitions);
        sheet.gauge(name, help, partitions.filter(|it| is_counted(it)).count())
    };
    count("hotspool_cluster_partitions", "Of all topics.", |_| true)?;
    count("hotspool_cluster_offline_partitions", "Those without a leader.", |it| {
        it.leader == NodeId::NONE
    })?;
    count("hotspool_cluster_reassigning_partitions", "Those that are moving.", |it| {
        it.is_reassigning()
    })
}

//! Brokers, with their shards and disks.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::cluster::{Cluster, Interval};
use super::table::{Number, sum};
use crate::http::node::state_of;
use crate::metrics::{DiskReading, ShardReading};
use crate::types::NodeId;

/// Rates are per second.
#[derive(Serialize)]
pub struct BrokerRow {
    id: i32,
    address: Option<String>,
    rack: Option<String>,
    state: &'static str,
    replicas: usize,
    leaders: usize,
    pub produced_bytes: Number,
    pub produced_records: Number,
    pub consumed_bytes: Number,
    requests: Number,
    connections: Option<u64>,
    /// Empty if the broker did not answer, and null where a shard did not.
    shards: Vec<Option<Value>>,
    disks: Vec<Value>,
}

pub fn rows<'a>(
    cluster: &Cluster,
    intervals_of: impl Fn(NodeId) -> Vec<Option<Interval<'a>>>,
) -> Vec<BrokerRow> {
    let mut counts = BTreeMap::<NodeId, (usize, usize)>::new();
    for partition in cluster.image.topics().flat_map(|topic| &topic.partitions) {
        partition.replicas.iter().for_each(|&node| counts.entry(node).or_default().0 += 1);
        counts.entry(partition.leader).or_default().1 += 1;
    }
    let rows = cluster.image.brokers().map(|broker| {
        let intervals = intervals_of(broker.id);
        let readings = || intervals.iter().flatten().map(|interval| interval.now);
        let rate = |counter: fn(&ShardReading) -> u64| {
            sum(intervals.iter().flatten().map(|interval| interval.rate(counter)))
        };
        let (replicas, leaders) = counts.get(&broker.id).copied().unwrap_or_default();
        BrokerRow {
            id: broker.id.0,
            address: broker.endpoints.first().map(|it| format!("{}:{}", it.host, it.port)),
            rack: broker.rack.clone(),
            state: match state_of(broker) {
                "active" if cluster.image.is_decommissioned(broker.id) => "decommissioned",
                "active" if cluster.image.is_drained(broker.id) => "drained",
                state => state,
            },
            replicas,
            leaders,
            produced_bytes: rate(|it| it.traffic.produced_bytes),
            produced_records: rate(|it| it.traffic.produced_records),
            consumed_bytes: rate(|it| it.traffic.consumed_bytes),
            requests: rate(|it| it.requests.count()),
            connections: readings().map(|it| it.requests.connections()).reduce(|a, b| a + b),
            shards: intervals.iter().map(|interval| interval.map(shard)).collect(),
            disks: DiskReading::of_broker(readings()).iter().map(disk).collect(),
        }
    });
    rows.collect()
}

fn shard(interval: Interval) -> Value {
    let reading = interval.now;
    json!({
        "load": interval.rate(|it| it.load.cpu_micros).map(|micros| micros / 1e6),
        "stalls": reading.load.stalls,
        "replicas": reading.replicas.len(),
        "connections": reading.requests.connections(),
        "requests": interval.rate(|it| it.requests.count()),
        "produced_bytes": interval.rate(|it| it.traffic.produced_bytes),
        "cache_used_bytes": reading.cache_used_bytes,
        "cache_capacity_bytes": reading.cache_capacity_bytes,
    })
}

fn disk(disk: &DiskReading) -> Value {
    json!({
        "path": disk.path,
        "state": if disk.has_failed { "failed" } else if disk.is_full { "full" } else { "online" },
        "size_bytes": disk.space.map(|(total, _)| total),
        "available_bytes": disk.space.map(|(_, available)| available),
        "log_bytes": disk.log_bytes,
    })
}

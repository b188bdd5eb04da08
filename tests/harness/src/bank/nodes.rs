//! The cluster of the tests of transactions, and which of its nodes does what.

use anyhow::{Context, Result};
use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::messages::describe_transactions_response::TransactionState;

use crate::requests::{creatable, list_offsets, text};
use crate::{Cluster, Transactor};

/// Of every topic. The programs have the same number.
pub const PARTITIONS: usize = 4;

pub const SETTINGS: [(&str, u32); 17] = [
    ("offsets.topic.num.partitions", 3),
    ("transaction.state.log.num.partitions", 3),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", 500),
    // So that the partitions of a killed client soon move on.
    ("group.initial.rebalance.delay.ms", 0),
    ("group.min.session.timeout.ms", 3000),
    ("group.consumer.min.session.timeout.ms", 3000),
    ("group.consumer.session.timeout.ms", 3000),
    ("group.consumer.min.heartbeat.interval.ms", 300),
    ("group.consumer.heartbeat.interval.ms", 300),
    ("group.consumer.assignment.interval.ms", 0),
    ("group.streams.min.session.timeout.ms", 3000),
    ("group.streams.min.heartbeat.interval.ms", 300),
    ("group.streams.heartbeat.interval.ms", 300),
    ("group.streams.initial.rebalance.delay.ms", 300),
    // So that coordinators and state stores load from logs that have been compacted.
    ("log.roll.ms", 5000),
    ("log.cleaner.backoff.ms", 1000),
    // So that a node that returns is given partitions to lead.
    ("leader.imbalance.check.interval.seconds", 5),
];

pub fn create_topics(cluster: &mut Cluster, topics: &[&str]) -> Result<()> {
    topics.iter().try_for_each(|topic| {
        cluster.any_client()?.create(creatable(topic, PARTITIONS as i32, &[]))?;
        cluster.await_in_sync(topic).map(drop)
    })
}

#[derive(Clone, Copy, Debug)]
pub enum Duty<'a> {
    Leader(&'a str, usize),
    GroupCoordinator(&'a str),
    TransactionCoordinator(&'a str),
}

impl Duty<'_> {
    /// The running node that has this duty, once there is one.
    pub fn node(self, cluster: &mut Cluster) -> Result<i32> {
        cluster.wait_for(&format!("the {self:?}"), |cluster| {
            let mut client = cluster.any_client()?;
            let mut coordinator = |key_type, key| -> Result<_> {
                let request = FindCoordinatorRequest::default().with_key_type(key_type);
                let reply = client.call(3, &request.with_key(text(key)))?;
                Ok((reply.error_code == 0).then_some(reply.node_id.0))
            };
            let node = match self {
                Self::GroupCoordinator(group) => coordinator(0, group)?,
                Self::TransactionCoordinator(id) => coordinator(1, id)?,
                Self::Leader(topic, index) => {
                    client.partitions(topic)?.and_then(|all| all[index].leader)
                }
            };
            Ok(node.filter(|node| cluster.running().contains(node)))
        })
    }
}

/// `None` while its coordinator does not know the id, or is moving.
pub fn describe(cluster: &Cluster, transactional_id: &str) -> Result<Option<TransactionState>> {
    let request = Transactor::named(transactional_id).describe();
    let mut states = Vec::new();
    for node in cluster.running() {
        states.extend(cluster.client(node)?.call(0, &request)?.transaction_states);
    }
    Ok(states.into_iter().find(|state| state.error_code == 0))
}

#[derive(Clone, Copy)]
pub enum Bound {
    LogStart,
    LastStable,
    HighWatermark,
}

/// That offset of each partition, or `None` while one has no leader that knows it.
pub fn offsets(cluster: &Cluster, topic: &str, bound: Bound) -> Result<Option<Vec<i64>>> {
    let (time, isolation_level) = match bound {
        Bound::LogStart => (-2, 0),
        Bound::LastStable => (-1, 1),
        Bound::HighWatermark => (-1, 0),
    };
    let request = list_offsets(topic, (0..PARTITIONS as i32).map(|index| (index, time)))
        .with_isolation_level(isolation_level);
    let mut offsets = [None; PARTITIONS];
    for node in cluster.running() {
        let topic = cluster.client(node)?.call(7, &request)?.topics.pop().context("no topic")?;
        for found in topic.partitions.iter().filter(|found| found.error_code == 0) {
            offsets[found.partition_index as usize] = Some(found.offset);
        }
    }
    Ok(offsets.into_iter().collect())
}

/// Waits until every transaction that has written to the topic so far has ended.
pub fn await_stable(cluster: &mut Cluster, topic: &str) -> Result<()> {
    let written = cluster.wait_for("the ends", |it| offsets(it, topic, Bound::HighWatermark))?;
    let what = format!("the last stable offsets of {topic} to reach {written:?}");
    cluster.wait_for(&what, |cluster| {
        let stable = offsets(cluster, topic, Bound::LastStable)?;
        Ok(stable.filter(|stable| stable.iter().zip(&written).all(|(it, end)| it >= end)).map(drop))
    })
}

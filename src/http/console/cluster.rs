//! One survey of every broker, and the rates since the one before.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use futures::future::{join, join_all};

use super::brokers::{self, BrokerRow};
use super::table::{Number, add, row};
use crate::http::node::{Node, Readings};
use crate::metadata::{Image, Partition, Topic};
use crate::metrics::{GroupReading, ReplicaReading, ShardReading, Standing};
use crate::runtime;
use crate::survey::Survey;
use crate::types::{NodeId, PartitionId, TopicId};

/// A rate over a longer time would not be the present one.
const MAX_RATE_INTERVAL_MS: i64 = 60_000;

row!(TopicRow {
    is_internal: bool;
    partitions, replication_factor, under_replicated, offline, size_bytes,
    produced_bytes, produced_records, consumed_bytes, lag_records, lag_seconds
});

pub struct Cluster {
    pub taken_ms: i64,
    pub node: NodeId,
    /// Why this node is not ready.
    pub trouble: Option<String>,
    pub image: Arc<Image>,
    pub controller: Option<NodeId>,
    readings: BTreeMap<NodeId, Readings>,
    pub brokers: Vec<BrokerRow>,
    /// In the order of their names.
    pub topics: Vec<TopicRow>,
    pub leaders: HashMap<PartitionId, Leader>,
    /// With their coordinators.
    pub groups: BTreeMap<String, (NodeId, GroupReading)>,
    pub lacks_groups: bool,
}

pub struct Leader {
    pub shard: usize,
    pub replica: ReplicaReading,
    taken_ms: i64,
    pub records_per_second: Number,
}

/// A shard's reading, and its earlier one.
#[derive(Clone, Copy)]
pub struct Interval<'a> {
    pub now: &'a ShardReading,
    before: Option<&'a ShardReading>,
}

impl Interval<'_> {
    pub fn rate(&self, counter: impl Fn(&ShardReading) -> u64) -> Number {
        let before = self.before?;
        rate(counter(before), counter(self.now), self.now.taken_ms - before.taken_ms)
    }
}

/// `None` also after a restart.
fn rate(before: u64, now: u64, interval_ms: i64) -> Number {
    let rise = now.checked_sub(before)? as f64;
    (1..MAX_RATE_INTERVAL_MS).contains(&interval_ms).then(|| rise * 1e3 / interval_ms as f64)
}

impl Cluster {
    pub async fn survey(node: &Node, earlier: Option<Rc<Self>>) -> Self {
        let (image, own) = (node.image().await, node.config.node_id);
        // A node that is no broker has no way to a broker's listener.
        let asked = image.brokers().filter(|it| !it.fenced && node.config.quorum.is_broker);
        let readings = asked.map(async |broker| match broker.id == own {
            true => (own, node.readings(Survey::new(true)).await),
            false => (broker.id, node.readings_of(broker.id).await),
        });
        let (readings, quorum) = join(join_all(readings), node.quorum()).await;
        let mut cluster = Self {
            taken_ms: runtime::wall_clock_ms(),
            node: own,
            trouble: node.check_ready(&image).err(),
            image,
            controller: quorum.map(|quorum| quorum.leader),
            readings: readings.into_iter().collect(),
            brokers: Vec::new(),
            topics: Vec::new(),
            leaders: HashMap::new(),
            groups: BTreeMap::new(),
            lacks_groups: false,
        };
        let earlier = earlier.as_deref();
        cluster.take_groups_and_leaders(earlier);
        cluster.topics = cluster.topic_rows(earlier);
        cluster.brokers = brokers::rows(&cluster, |broker| cluster.intervals(broker, earlier));
        cluster
    }

    /// By shard.
    fn intervals<'a>(
        &'a self,
        broker: NodeId,
        earlier: Option<&'a Self>,
    ) -> Vec<Option<Interval<'a>>> {
        let before = |shard: usize| earlier?.readings.get(&broker)?.get(shard)?.as_ref();
        let shards = self.readings.get(&broker).into_iter().flatten().enumerate();
        shards.map(|(id, now)| Some(Interval { now: now.as_ref()?, before: before(id) })).collect()
    }

    fn take_groups_and_leaders(&mut self, earlier: Option<&Self>) {
        for (&broker, readings) in &mut self.readings {
            for (shard, reading) in readings.iter_mut().enumerate() {
                let Some(ShardReading { groups, lacks_groups, replicas, taken_ms, .. }) = reading
                else {
                    continue;
                };
                self.lacks_groups |= *lacks_groups;
                self.groups.extend(groups.drain(..).map(|it| (it.id.clone(), (broker, it))));
                for replica in replicas.iter().filter(|replica| replica.leads).cloned() {
                    let (before, taken_ms) =
                        (earlier.and_then(|it| it.leaders.get(&replica.id)), *taken_ms);
                    let end = |replica: &ReplicaReading| replica.high_watermark.0 as u64;
                    let records_per_second = before.and_then(|it| {
                        rate(end(&it.replica), end(&replica), taken_ms - it.taken_ms)
                    });
                    let leader = Leader { shard, replica, taken_ms, records_per_second };
                    self.leaders.insert(leader.replica.id, leader);
                }
            }
        }
    }

    fn topic_rows(&self, earlier: Option<&Self>) -> Vec<TopicRow> {
        let intervals = self.readings.keys().flat_map(|&broker| self.intervals(broker, earlier));
        let intervals = intervals.flatten().filter(|interval| interval.rate(|_| 0).is_some());
        let intervals: Vec<_> = intervals.filter_map(|it| Some((it.before?, it.now))).collect();
        let idle_rate = (!intervals.is_empty()).then_some(0.0);
        let mut rows: Vec<_> = self.image.topics().map(|it| topic_row(it, idle_rate)).collect();
        let places: HashMap<TopicId, usize> =
            self.image.topics().enumerate().map(|(place, topic)| (topic.id, place)).collect();

        for (before, now) in intervals {
            let counted: HashMap<_, _> = before.topics.iter().copied().collect();
            for (id, traffic) in &now.topics {
                let Some(row) = places.get(id).map(|&place| &mut rows[place]) else { continue };
                let old = counted.get(id).copied().unwrap_or_default();
                let rate = |old, new| rate(old, new, now.taken_ms - before.taken_ms);
                add(&mut row.produced_bytes, rate(old.produced_bytes, traffic.produced_bytes));
                add(
                    &mut row.produced_records,
                    rate(old.produced_records, traffic.produced_records),
                );
                add(&mut row.consumed_bytes, rate(old.consumed_bytes, traffic.consumed_bytes));
            }
        }
        for (id, leader) in &self.leaders {
            if let Some(&place) = places.get(&id.topic) {
                add(&mut rows[place].size_bytes, Some(leader.replica.size_bytes as f64));
            }
        }
        for offsets in self.groups.values().flat_map(|(_, group)| group.offsets_by_topic()) {
            if let Some(&place) = places.get(&offsets[0].partition.topic)
                && let Some(standing) = Standing::of(offsets)
            {
                let TopicRow { lag_records, lag_seconds, .. } = &mut rows[place];
                *lag_records = Some(lag_records.unwrap_or(0.0).max(standing.records as f64));
                *lag_seconds = Some(lag_seconds.unwrap_or(0.0).max(standing.age_seconds()));
            }
        }
        rows
    }
}

fn topic_row(topic: &Topic, idle_rate: Number) -> TopicRow {
    let count = |is_counted: fn(&Partition) -> bool| {
        Some(topic.partitions.iter().filter(|it| is_counted(it)).count() as f64)
    };
    TopicRow {
        name: topic.name.to_string(),
        is_internal: topic.is_internal(),
        partitions: count(|_| true),
        replication_factor: topic.partitions.first().map(|it| it.replication_factor() as f64),
        under_replicated: count(|it| !it.isr.is_empty() && it.isr.len() < it.replication_factor()),
        offline: count(|it| it.leader == NodeId::NONE),
        produced_bytes: idle_rate,
        produced_records: idle_rate,
        consumed_bytes: idle_rate,
        ..TopicRow::default()
    }
}

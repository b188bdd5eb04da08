//! What each page of the console fetches.

use serde_json::{Value, json};

use super::brokers::BrokerRow;
use super::cluster::{Cluster, TopicRow};
use super::table::{Number, Query, row, sum};
use crate::metadata::{Partition, Topic};
use crate::metrics::{GroupReading, OffsetReading, Standing};
use crate::types::{NodeId, PartitionId};

row!(PartitionRow {
    replicas: Vec<i32>, in_sync: Vec<i32>, is_moving: bool;
    leader, shard, start_offset, end_offset, size_bytes, produced_records
});
row!(GroupRow {
    kind: String, state: String;
    coordinator, members, topics, lag_records, lag_seconds, retention_ratio
});
// Its name is that of the topic.
row!(OffsetRow { partition: i32; committed, lag_records, lag_seconds, retention_ratio });

impl Cluster {
    /// Each view comes with the overview. Its `detail` is null if its topic or group does not exist.
    pub fn view(&self, view: &str, query: &Query) -> Option<Value> {
        let detail = match view {
            "overview" => json!({
                "topics": Query::sorted_by("produced_bytes").page_of::<TopicRow>(&self.topics),
                "groups": Query::sorted_by("lag_records").page_of::<GroupRow>(self.group_rows()),
            }),
            "brokers" => json!({}),
            "topics" => json!({ "table": query.page_of::<TopicRow>(&self.topics) }),
            "groups" => json!({ "table": query.page_of::<GroupRow>(self.group_rows()) }),
            "topic" => self.topic(query).unwrap_or_default(),
            "group" => self.group(query).unwrap_or_default(),
            _ => return None,
        };
        Some(json!({ "cluster": self.overview(), "detail": detail }))
    }

    fn overview(&self) -> Value {
        let of_brokers = |field: fn(&BrokerRow) -> Number| sum(self.brokers.iter().map(field));
        let of_topics = |field: fn(&TopicRow) -> Number| sum(self.topics.iter().map(field));
        let offsets = self.groups.values().flat_map(|(_, group)| &group.offsets);
        let lag = Standing::of(offsets).unwrap_or_default();
        json!({
            "id": self.image.cluster_id(),
            "version": env!("CARGO_PKG_VERSION"),
            "node": self.node.0,
            "trouble": self.trouble,
            "taken_ms": self.taken_ms,
            "controller": self.controller.map(|node| node.0),
            "brokers": self.brokers,
            "topics": self.topics.len(),
            "partitions": self.image.partition_count(),
            "under_replicated": of_topics(|it| it.under_replicated).unwrap_or(0.0),
            "offline": of_topics(|it| it.offline).unwrap_or(0.0),
            "size_bytes": of_topics(|it| it.size_bytes),
            "groups": self.groups.len(),
            "lacks_groups": self.lacks_groups,
            "produced_bytes": of_brokers(|it| it.produced_bytes),
            "produced_records": of_brokers(|it| it.produced_records),
            "consumed_bytes": of_brokers(|it| it.consumed_bytes),
            "lag_records": lag.records,
            "lag_seconds": lag.age_seconds(),
        })
    }

    fn group_rows(&self) -> impl Iterator<Item = GroupRow> {
        self.groups.values().map(|(node, group)| group_row(*node, group, &group.offsets))
    }

    fn topic(&self, query: &Query) -> Option<Value> {
        let topic = self.image.topic(&query.name)?;
        let place = self.topics.binary_search_by(|row| row.name.cmp(&query.name)).ok()?;
        let partitions = topic.partitions.iter().zip(0..);
        let partitions = partitions.map(|(it, index)| self.partition_row(topic, index, it));
        let groups = self.groups.values().filter_map(|(node, group)| {
            let offsets = group.offsets_by_topic().find(|it| it[0].partition.topic == topic.id)?;
            Some(group_row(*node, group, offsets))
        });
        Some(json!({
            "topic": self.topics[place],
            "table": query.page_of::<PartitionRow>(partitions),
            "groups": Query::sorted_by("lag_records").page_of::<GroupRow>(groups),
        }))
    }

    fn partition_row(&self, topic: &Topic, index: i32, partition: &Partition) -> PartitionRow {
        let leader = self.leaders.get(&PartitionId { topic: topic.id, index });
        let ids = |nodes: &[NodeId]| nodes.iter().map(|node| node.0).collect();
        PartitionRow {
            name: index.to_string(),
            replicas: ids(&partition.replicas),
            in_sync: ids(&partition.isr),
            is_moving: partition.is_reassigning(),
            leader: (partition.leader != NodeId::NONE).then(|| partition.leader.0.into()),
            shard: leader.map(|it| it.shard as f64),
            start_offset: leader.map(|it| it.replica.start_offset.0 as f64),
            end_offset: leader.map(|it| it.replica.high_watermark.0 as f64),
            size_bytes: leader.map(|it| it.replica.size_bytes as f64),
            produced_records: leader.and_then(|it| it.records_per_second),
        }
    }

    fn group(&self, query: &Query) -> Option<Value> {
        let (coordinator, group) = self.groups.get(&query.name)?;
        let offsets = group.offsets.iter().filter_map(|offset| {
            Some(OffsetRow {
                name: self.image.topic_by_id(offset.partition.topic)?.name.to_string(),
                partition: offset.partition.index,
                committed: (offset.committed.0 >= 0).then_some(offset.committed.0 as f64),
                lag_records: offset.standing.map(|it| it.records as f64),
                lag_seconds: offset.standing.map(|it| it.age_seconds()),
                retention_ratio: offset.standing.map(|it| it.retention_ratio()),
            })
        });
        Some(json!({
            "group": group_row(*coordinator, group, &group.offsets),
            "members": group.members,
            "table": query.page_of::<OffsetRow>(offsets),
        }))
    }
}

/// With the lag of these of its offsets.
fn group_row(coordinator: NodeId, group: &GroupReading, offsets: &[OffsetReading]) -> GroupRow {
    let standing = Standing::of(offsets);
    GroupRow {
        name: group.id.clone(),
        kind: group.kind.clone(),
        state: group.state.clone(),
        coordinator: Some(coordinator.0.into()),
        members: Some(group.member_count as f64),
        topics: Some(group.offsets_by_topic().count() as f64),
        lag_records: standing.map(|it| it.records as f64),
        lag_seconds: standing.map(|it| it.age_seconds()),
        retention_ratio: standing.map(|it| it.retention_ratio()),
    }
}

//! The requests of members on the streams protocol, without Kafka Streams.

use anyhow::{Result, ensure};
use kafka_protocol::messages::streams_group_heartbeat_request::{
    CopartitionGroup, Endpoint, KeyValue, Subtopology, TaskIds, TopicInfo, Topology,
};
use kafka_protocol::messages::{
    StreamsGroupDescribeRequest, StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse,
    streams_group_heartbeat_response as reply,
};

use crate::Client;
use crate::requests::{text, topic_name};

/// A subtopology. Its id is its place in the topology.
#[derive(Clone)]
pub struct Part(pub Subtopology);

impl Part {
    pub fn reading(sources: &[&str]) -> Self {
        Self(
            Subtopology::default()
                .with_source_topics(sources.iter().copied().map(topic_name).collect()),
        )
    }

    /// With 0 partitions, the broker decides.
    pub fn and_repartitioned(mut self, name: &str, partitions: i32) -> Self {
        self.0
            .repartition_source_topics
            .push(internal(name, "retention.ms", "-1").with_partitions(partitions));
        self
    }

    pub fn writing(mut self, repartition_topic: &str) -> Self {
        self.0.repartition_sink_topics.push(topic_name(repartition_topic));
        self
    }

    pub fn with_store(mut self, changelog: &str) -> Self {
        self.0.state_changelog_topics.push(internal(changelog, "cleanup.policy", "compact"));
        self
    }

    /// Copartitions all of its inputs.
    pub fn joined(mut self) -> Self {
        let places = |count: usize| (0..count as i16).collect();
        let join = CopartitionGroup::default()
            .with_source_topics(places(self.0.source_topics.len()))
            .with_repartition_source_topics(places(self.0.repartition_source_topics.len()));
        self.0.copartition_groups.push(join);
        self
    }
}

pub fn pair(key: &str, value: &str) -> KeyValue {
    KeyValue::default().with_key(text(key)).with_value(text(value))
}

fn internal(name: &str, setting: &str, value: &str) -> TopicInfo {
    TopicInfo::default().with_name(topic_name(name)).with_topic_configs(vec![pair(setting, value)])
}

pub fn tasks(subtopology: &str, partitions: &[i32]) -> TaskIds {
    TaskIds::default().with_subtopology_id(text(subtopology)).with_partitions(partitions.into())
}

pub fn describe_streams_groups(ids: &[&str]) -> StreamsGroupDescribeRequest {
    StreamsGroupDescribeRequest::default()
        .with_group_ids(ids.iter().map(|id| text(id).into()).collect())
}

/// It acknowledges each assignment with its next heartbeat.
#[derive(Clone)]
pub struct StreamsMember {
    pub version: i16,
    /// What it will send next.
    pub next: StreamsGroupHeartbeatRequest,
}

impl StreamsMember {
    /// One that is about to join, in a process of its own.
    pub fn of(group: &str, id: &str, parts: &[Part]) -> Self {
        let parts = parts.iter().enumerate();
        let parts =
            parts.map(|(place, it)| it.0.clone().with_subtopology_id(place.to_string().into()));
        let next = StreamsGroupHeartbeatRequest::default()
            .with_group_id(text(group).into())
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(600_000)
            .with_topology(Some(Topology::default().with_subtopologies(parts.collect())));
        Self { version: 1, next }.process(&format!("process-{id}")).owning(Vec::new())
    }

    pub fn process(mut self, id: &str) -> Self {
        self.next.process_id = Some(text(id));
        self
    }

    pub fn instance(mut self, id: &str) -> Self {
        self.next.instance_id = Some(text(id));
        self
    }

    pub fn endpoint(mut self, port: u16) -> Self {
        self.next.user_endpoint =
            Some(Endpoint::default().with_host(text("queries")).with_port(port));
        self
    }

    /// These as active tasks, and no others.
    pub fn owning(mut self, active: Vec<TaskIds>) -> Self {
        self.next.active_tasks = Some(active);
        (self.next.standby_tasks, self.next.warmup_tasks) = (Some(Vec::new()), Some(Vec::new()));
        self
    }

    pub fn topology(&mut self) -> &mut Topology {
        self.next.topology.as_mut().expect("it is about to join")
    }

    /// One that has joined.
    pub fn in_epoch(&self, epoch: i32) -> Self {
        Self { next: self.next.clone().with_member_epoch(epoch).with_topology(None), ..*self }
    }

    pub fn learn(&mut self, reply: &StreamsGroupHeartbeatResponse) {
        if reply.error_code != 0 {
            return;
        }
        let owned = |list: &Option<Vec<reply::TaskIds>>| {
            Some(
                list.as_ref()?
                    .iter()
                    .map(|run| tasks(&run.subtopology_id, &run.partitions))
                    .collect(),
            )
        };
        self.next = StreamsGroupHeartbeatRequest::default()
            .with_group_id(self.next.group_id.clone())
            .with_member_id(self.next.member_id.clone())
            .with_instance_id(self.next.instance_id.clone())
            .with_member_epoch(reply.member_epoch)
            .with_endpoint_information_epoch(reply.endpoint_information_epoch)
            .with_active_tasks(owned(&reply.active_tasks))
            .with_standby_tasks(owned(&reply.standby_tasks))
            .with_warmup_tasks(owned(&reply.warmup_tasks));
    }

    pub fn beat(&mut self, client: &mut Client) -> Result<StreamsGroupHeartbeatResponse> {
        let reply = client.call(self.version, &self.next)?;
        ensure!(reply.error_code == 0, "{reply:?}");
        self.learn(&reply);
        Ok(reply)
    }
}

//! What one broker says of its cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_quorum_response::ReplicaState;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    BrokerId, DescribeQuorumRequest, DescribeTopicPartitionsRequest, MetadataRequest,
};
use uuid::Uuid;

use crate::Client;
use crate::requests::{check, topic_name};

/// `replicas` is in the order of preference, and the other lists are sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionView {
    pub leader: Option<i32>,
    pub leader_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub eligible: Vec<i32>,
    pub offline: Vec<i32>,
}

impl PartitionView {
    pub fn is_in_sync(&self) -> bool {
        self.leader.is_some() && self.isr.len() == self.replicas.len()
    }

    pub fn has_preferred_leader(&self) -> bool {
        self.leader == Some(self.replicas[0])
    }
}

#[derive(Debug)]
pub struct QuorumView {
    pub leader: i32,
    pub epoch: i32,
    /// Each node's id, with the id of its metadata directory.
    pub voters: BTreeMap<i32, Uuid>,
    pub observers: BTreeMap<i32, Uuid>,
}

impl Client {
    /// The brokers that are not fenced.
    pub fn brokers(&mut self) -> Result<BTreeMap<i32, SocketAddr>> {
        let reply = self.call(12, &MetadataRequest::default().with_topics(Some(vec![])))?;
        (reply.brokers.iter())
            .map(|it| Ok((it.node_id.0, SocketAddr::new(it.host.parse()?, it.port as u16))))
            .collect()
    }

    pub fn topic_id(&mut self, topic: &str) -> Result<Uuid> {
        let wanted = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
        let reply = self.call(12, &MetadataRequest::default().with_topics(Some(vec![wanted])))?;
        check(reply.topics[0].error_code).map(|()| reply.topics[0].topic_id)
    }

    /// The first 2,000 partitions of a topic, or `None` if this broker does not know it.
    pub fn partitions(&mut self, topic: &str) -> Result<Option<Vec<PartitionView>>> {
        let wanted = TopicRequest::default().with_name(topic_name(topic));
        let request = DescribeTopicPartitionsRequest::default().with_topics(vec![wanted]);
        let mut topic = self.call(0, &request)?.topics.remove(0);
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        let sorted = |ids: &[BrokerId]| {
            let mut ids: Vec<_> = ids.iter().map(|id| id.0).collect();
            ids.sort();
            ids
        };
        let partitions = topic.partitions.iter().map(|partition| PartitionView {
            leader: Some(partition.leader_id.0).filter(|&id| id >= 0),
            leader_epoch: partition.leader_epoch,
            replicas: partition.replica_nodes.iter().map(|id| id.0).collect(),
            isr: sorted(&partition.isr_nodes),
            eligible: sorted(partition.eligible_leader_replicas.as_deref().unwrap_or_default()),
            offline: sorted(&partition.offline_replicas),
        });
        Ok((topic.error_code == 0).then(|| partitions.collect()))
    }

    /// `None` while there is no active controller.
    pub fn quorum(&mut self) -> Result<Option<QuorumView>> {
        let log = TopicData::default()
            .with_topic_name(topic_name("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let reply = self.call(2, &DescribeQuorumRequest::default().with_topics(vec![log]))?;
        let log = reply.topics.first().and_then(|topic| topic.partitions.first());
        let members = |states: &[ReplicaState]| {
            states.iter().map(|state| (state.replica_id.0, state.replica_directory_id)).collect()
        };
        Ok(log.filter(|log| log.error_code == 0).map(|log| QuorumView {
            leader: log.leader_id.0,
            epoch: log.leader_epoch,
            voters: members(&log.current_voters),
            observers: members(&log.observers),
        }))
    }
}

//! The requests of a classic group's member, and those that concern committed offsets.

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    DescribeGroupsRequest, FindCoordinatorRequest, GroupId, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, OffsetCommitRequest, OffsetFetchRequest,
    SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;

use crate::requests::{text, topic_name};
use crate::{Client, wait_for};

#[derive(Clone, Debug)]
pub struct ClassicMember {
    pub group: GroupId,
    pub id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub generation: i32,
    pub protocol_type: &'static str,
    /// The preferred one first. All have the same metadata.
    pub protocols: Vec<&'static str>,
    pub metadata: Bytes,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
}

/// A consumer's metadata, in version 0.
pub fn subscription(topics: &[&str]) -> Bytes {
    let mut bytes = vec![0, 0];
    bytes.put_i32(topics.len() as i32);
    for topic in topics {
        bytes.put_i16(topic.len() as i16);
        bytes.put_slice(topic.as_bytes());
    }
    bytes.put_i32(-1);
    bytes.into()
}

pub fn describe_groups(ids: &[&str]) -> DescribeGroupsRequest {
    DescribeGroupsRequest::default().with_groups(ids.iter().map(|id| text(id).into()).collect())
}

impl ClassicMember {
    /// A consumer of `orders` that has not joined. It can commit as a client that is no member.
    pub fn of(group: &str) -> Self {
        Self {
            group: text(group).into(),
            id: StrBytes::default(),
            instance_id: None,
            generation: -1,
            protocol_type: "consumer",
            protocols: vec!["range"],
            metadata: subscription(&["orders"]),
            session_timeout_ms: 600_000,
            rebalance_timeout_ms: 600_000,
        }
    }

    pub fn instance(self, instance_id: &str) -> Self {
        Self { instance_id: Some(text(instance_id)), ..self }
    }

    pub fn with_id(&self, id: &str) -> Self {
        Self { id: text(id), ..self.clone() }
    }

    pub fn in_generation(&self, generation: i32) -> Self {
        Self { generation, ..self.clone() }
    }

    pub fn join(&self) -> JoinGroupRequest {
        let protocols = self.protocols.iter().map(|name| {
            let protocol = JoinGroupRequestProtocol::default().with_name(text(name));
            protocol.with_metadata(self.metadata.clone())
        });
        JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_session_timeout_ms(self.session_timeout_ms)
            .with_rebalance_timeout_ms(self.rebalance_timeout_ms)
            .with_protocol_type(text(self.protocol_type))
            .with_protocols(protocols.collect())
    }

    pub fn learn(&mut self, reply: &JoinGroupResponse) {
        (self.id, self.generation) = (reply.member_id.clone(), reply.generation_id);
    }

    /// Names the first of its protocols.
    pub fn sync(&self, assignments: &[(&Self, &[u8])]) -> SyncGroupRequest {
        let assignments = assignments.iter().map(|(member, bytes)| {
            let assignment =
                SyncGroupRequestAssignment::default().with_member_id(member.id.clone());
            assignment.with_assignment(Bytes::copy_from_slice(bytes))
        });
        SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text(self.protocol_type)))
            .with_protocol_name(Some(text(self.protocols[0])))
            .with_assignments(assignments.collect())
    }

    pub fn heartbeat(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id(self.generation)
    }

    /// From version 3.
    pub fn leave(&self) -> LeaveGroupRequest {
        let identity = MemberIdentity::default()
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone());
        LeaveGroupRequest::default().with_group_id(self.group.clone()).with_members(vec![identity])
    }

    /// An offset for each partition.
    pub fn commit(
        &self,
        topic: &str,
        offsets: impl IntoIterator<Item = (i32, i64)>,
    ) -> OffsetCommitRequest {
        let partitions = offsets.into_iter().map(|(index, offset)| {
            let partition = OffsetCommitRequestPartition::default().with_partition_index(index);
            partition.with_committed_offset(offset)
        });
        let topic = OffsetCommitRequestTopic::default().with_name(topic_name(topic));
        OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![topic.with_partitions(partitions.collect())])
    }

    /// Joins an empty group, and takes this assignment.
    pub fn lead(mut self, client: &mut Client, assignment: &[u8]) -> Result<Self> {
        let mut reply = client.call(9, &self.join())?;
        if reply.error_code == ResponseError::MemberIdRequired.code() {
            self.learn(&reply);
            reply = client.call(9, &self.join())?;
        }
        self.learn(&reply);
        ensure!(reply.error_code == 0, "{reply:?}");
        let reply = client.call(5, &self.sync(&[(&self, assignment)]))?;
        ensure!(
            reply.error_code == 0 && reply.assignment == assignment,
            "error {}",
            reply.error_code
        );
        Ok(self)
    }
}

impl Client {
    /// Waits until this broker coordinates the group, and its description satisfies `is_reached`.
    pub fn await_group(
        &mut self,
        id: &str,
        is_reached: impl Fn(&DescribedGroup) -> bool,
    ) -> Result<DescribedGroup> {
        wait_for(&format!("the state of the group {id}"), || {
            self.call(3, &FindCoordinatorRequest::default().with_key(text(id)))?;
            let group = self.call(5, &describe_groups(&[id]))?.groups.pop();
            Ok(group.filter(|group| group.error_code == 0 && is_reached(group)))
        })
    }

    /// What the group has committed for the first `partitions` of the topic, or -1.
    pub fn committed(&mut self, group: &str, topic: &str, partitions: i32) -> Result<Vec<i64>> {
        let topic = OffsetFetchRequestTopic::default().with_name(topic_name(topic));
        let topics = vec![topic.with_partition_indexes((0..partitions).collect())];
        let request = OffsetFetchRequest::default().with_group_id(text(group).into());
        let reply = self.call(7, &request.with_topics(Some(topics)))?;
        ensure!(reply.error_code == 0, "{reply:?}");
        Ok(reply.topics[0].partitions.iter().map(|it| it.committed_offset).collect())
    }
}

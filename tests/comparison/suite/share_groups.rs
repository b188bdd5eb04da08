//! Steps that the scenarios of share groups have in common. A member is its next heartbeat.

use harness::requests::{text, topic_name};
use harness::wait_for;
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup, DescribeShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::*;

use super::Session;

/// The requests about one share group.
#[derive(Clone, Copy)]
pub struct Queue<'a>(pub &'a str);

impl Queue<'_> {
    pub fn id(self) -> GroupId {
        text(self.0).into()
    }

    pub fn joining(self, member: &str, topics: &[&str]) -> ShareGroupHeartbeatRequest {
        ShareGroupHeartbeatRequest::default()
            .with_group_id(self.id())
            .with_member_id(text(member))
            .with_subscribed_topic_names(Some(topics.iter().copied().map(topic_name).collect()))
    }

    pub fn describe(self) -> ShareGroupDescribeRequest {
        ShareGroupDescribeRequest::default().with_group_ids(vec![self.id()])
    }

    /// `None` asks for all.
    pub fn offsets(self, topics: Option<&[(&str, &[i32])]>) -> DescribeShareGroupOffsetsRequest {
        let topic = |&(name, indexes): &(&str, &[i32])| {
            let topic = DescribeShareGroupOffsetsRequestTopic::default();
            topic.with_topic_name(topic_name(name)).with_partitions(indexes.to_vec())
        };
        let group = DescribeShareGroupOffsetsRequestGroup::default()
            .with_group_id(self.id())
            .with_topics(topics.map(|topics| topics.iter().map(topic).collect()));
        DescribeShareGroupOffsetsRequest::default().with_groups(vec![group])
    }

    /// Each topic with its partitions' indexes and offsets.
    pub fn reset(self, topics: &[(&str, &[(i32, i64)])]) -> AlterShareGroupOffsetsRequest {
        let topics = topics.iter().map(|(name, offsets)| {
            let partitions = offsets.iter().map(|&(index, offset)| {
                let partition = AlterShareGroupOffsetsRequestPartition::default();
                partition.with_partition_index(index).with_start_offset(offset)
            });
            let topic = AlterShareGroupOffsetsRequestTopic::default();
            topic.with_topic_name(topic_name(name)).with_partitions(partitions.collect())
        });
        let request = AlterShareGroupOffsetsRequest::default();
        request.with_group_id(self.id()).with_topics(topics.collect())
    }

    pub fn forget(self, topics: &[&str]) -> DeleteShareGroupOffsetsRequest {
        let topic = DeleteShareGroupOffsetsRequestTopic::default();
        let topics = topics.iter().map(|name| topic.clone().with_topic_name(topic_name(name)));
        let request = DeleteShareGroupOffsetsRequest::default();
        request.with_group_id(self.id()).with_topics(topics.collect())
    }

    pub fn delete(self) -> DeleteGroupsRequest {
        DeleteGroupsRequest::default().with_groups_names(vec![self.id()])
    }
}

impl Session {
    pub fn start_share_coordinators(&mut self) {
        self.start_group_coordinator();
        self.create_internal("__share_group_state");
    }

    /// Compares the reply, which the member follows.
    pub fn share_beat(&mut self, label: &str, member: &mut ShareGroupHeartbeatRequest) {
        let reply = self.ask(label, member);
        if reply.error_code == 0 {
            (member.member_epoch, member.subscribed_topic_names) = (reply.member_epoch, None);
        }
    }

    /// For a heartbeat after which the group comes to have states for so many partitions.
    pub fn share_beat_for_states(&mut self, member: &mut ShareGroupHeartbeatRequest, count: usize) {
        self.share_beat("before there are states", member);
        self.await_share_states(Queue(&member.group_id), count);
        self.share_beat("once there are states", member);
    }

    pub fn await_share_states(&mut self, group: Queue, count: usize) {
        let states = wait_for("the states of share-partitions", || {
            let reply = self.side().call(1, &group.offsets(None))?.groups.remove(0);
            let found: usize = reply.topics.iter().map(|topic| topic.partitions.len()).sum();
            Ok((reply.error_code == 0 && found == count).then_some(()))
        });
        states.unwrap();
    }
}

//! The requests of a share consumer of one topic, and what a broker says of its group's progress.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, GroupId,
    ShareAcknowledgeRequest, ShareFetchRequest, ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse, TopicName, share_acknowledge_request, share_fetch_request,
};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{Delivery, FROM_THE_START, Verdict};
use crate::groups::Partition;
use crate::requests::{check, text, topic_name};
use crate::{Client, wait_for};

/// A partition's index, some of its offsets, and the verdict on those.
pub type Answer = (i32, RangeInclusive<i64>, Verdict);

/// Its requests have the defaults of the Java client.
#[derive(Clone)]
pub struct ShareMember {
    group: GroupId,
    id: StrBytes,
    topic: TopicName,
    topic_id: Uuid,
    pub epoch: i32,
    /// Of its next request to the partitions' leader.
    pub session_epoch: i32,
    pub assigned: Vec<i32>,
}

impl ShareMember {
    /// Of ShareFetch and ShareAcknowledge.
    pub const VERSION: i16 = 2;
    pub const HEARTBEAT_VERSION: i16 = 1;
    /// As the epoch of a member or of a session.
    pub const LEAVING: i32 = -1;

    /// Kafka reads an id as a UUID in base64, so `number` becomes one.
    pub fn new(group: &str, number: usize, topic: &str, topic_id: Uuid) -> Self {
        let (group, id) = (text(group).into(), text(&format!("member-{number:014}A")));
        let (epoch, session_epoch, assigned) = Default::default();
        Self { group, id, topic: topic_name(topic), topic_id, epoch, session_epoch, assigned }
    }

    pub fn id(&self) -> String {
        self.id.to_string()
    }

    pub fn heartbeat(&self) -> ShareGroupHeartbeatRequest {
        ShareGroupHeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_member_epoch(self.epoch)
            .with_subscribed_topic_names(Some(vec![self.topic.clone()]))
    }

    /// Takes in the reply to a heartbeat, unless it is an error.
    pub fn follow(&mut self, reply: ShareGroupHeartbeatResponse) {
        if reply.error_code == 0 {
            self.epoch = reply.member_epoch;
            if let Some(assignment) = reply.assignment {
                let topics = assignment.topic_partitions.into_iter();
                self.assigned = topics.flat_map(|topic| topic.partitions).collect();
            }
        }
    }

    /// Sends heartbeats until it has a partition.
    pub fn join(&mut self, client: &mut Client) -> Result<()> {
        wait_for("a share of the topic", || {
            client.coordinator(&self.group)?;
            self.follow(client.call(Self::HEARTBEAT_VERSION, &self.heartbeat())?);
            Ok((!self.assigned.is_empty()).then_some(()))
        })
    }

    /// A member that has joined a group which begins at the start of a topic.
    pub fn joined(client: &mut Client, group: &str, topic: &str) -> Result<Self> {
        client.set_group(group, &[FROM_THE_START, ("share.assignment.interval.ms", "0")])?;
        let mut member = Self::new(group, 0, topic, client.topic_id(topic)?);
        member.join(client).map(|()| member)
    }

    /// What one fetch acquires.
    pub fn poll(&mut self, client: &mut Client) -> Result<Vec<Delivery>> {
        let topics = client.call(Self::VERSION, &self.fetch(&[]).with_max_wait_ms(100))?.responses;
        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
        let deliveries = partitions.flat_map(|it| &it.acquired_records).flat_map(|it| {
            (it.first_offset..=it.last_offset)
                .map(|offset| Delivery { offset, count: it.delivery_count })
        });
        Ok(deliveries.collect())
    }

    /// Fetches until it has so many records, and returns their offsets.
    pub fn take(&mut self, client: &mut Client, count: usize) -> Result<Vec<i64>> {
        let mut offsets = Vec::new();
        wait_for("records", || {
            offsets.extend(self.poll(client)?.iter().map(|delivery| delivery.offset));
            Ok((offsets.len() >= count).then_some(()))
        })?;
        Ok(offsets)
    }

    /// Gives verdicts on offsets of partition 0, and fails unless they are confirmed.
    pub fn answer(
        &mut self,
        client: &mut Client,
        offsets: &[i64],
        verdicts: &[Verdict],
    ) -> Result<()> {
        let answers = offsets.iter().zip(verdicts).map(|(&at, &verdict)| (0, at..=at, verdict));
        let reply = client.call(Self::VERSION, &self.acknowledge(&Vec::from_iter(answers)))?;
        check(reply.error_code).and_then(|()| check(reply.responses[0].partitions[0].error_code))
    }

    /// Takes a record for each verdict, and answers.
    pub fn settle(&mut self, client: &mut Client, verdicts: &[Verdict]) -> Result<()> {
        let offsets = self.take(client, verdicts.len())?;
        self.answer(client, &offsets, verdicts)
    }

    pub fn leave(&mut self, client: &mut Client) -> Result<()> {
        self.epoch = Self::LEAVING;
        check(client.call(Self::HEARTBEAT_VERSION, &self.heartbeat())?.error_code)
    }

    /// The next request of its session. The first names all its partitions.
    pub fn fetch(&mut self, answers: &[Answer]) -> ShareFetchRequest {
        let opened = self.assigned.iter().filter(|_| self.session_epoch == 0);
        let mut batches = BTreeMap::from_iter(opened.map(|&index| (index, Vec::new())));
        for (index, offsets, verdict) in answers {
            let batch = share_fetch_request::AcknowledgementBatch::default()
                .with_first_offset(*offsets.start())
                .with_last_offset(*offsets.end())
                .with_acknowledge_types(vec![*verdict as i8]);
            batches.entry(*index).or_default().push(batch);
        }
        let partitions = batches.into_iter().map(|(index, batches)| {
            FetchPartition::default()
                .with_partition_index(index)
                .with_acknowledgement_batches(batches)
        });
        let topic = FetchTopic::default()
            .with_topic_id(self.topic_id)
            .with_partitions(partitions.collect());
        ShareFetchRequest::default()
            .with_group_id(Some(self.group.clone()))
            .with_member_id(Some(self.id.clone()))
            .with_share_session_epoch(self.take_session_epoch())
            .with_max_wait_ms(500)
            .with_min_bytes(1)
            .with_max_bytes(50 << 20)
            .with_max_records(500)
            .with_batch_size(500)
            .with_topics(Vec::from_iter((!topic.partitions.is_empty()).then_some(topic)))
    }

    /// The next request of its session. The answers for a partition must be neighbours.
    pub fn acknowledge(&mut self, answers: &[Answer]) -> ShareAcknowledgeRequest {
        let batch = |(_, offsets, verdict): &Answer| {
            share_acknowledge_request::AcknowledgementBatch::default()
                .with_first_offset(*offsets.start())
                .with_last_offset(*offsets.end())
                .with_acknowledge_types(vec![*verdict as i8])
        };
        let partitions = answers.chunk_by(|one, next| one.0 == next.0).map(|answers| {
            AcknowledgePartition::default()
                .with_partition_index(answers[0].0)
                .with_acknowledgement_batches(answers.iter().map(batch).collect())
        });
        let topic = AcknowledgeTopic::default()
            .with_topic_id(self.topic_id)
            .with_partitions(partitions.collect());
        ShareAcknowledgeRequest::default()
            .with_group_id(Some(self.group.clone()))
            .with_member_id(Some(self.id.clone()))
            .with_share_session_epoch(self.take_session_epoch())
            .with_topics(Vec::from_iter((!answers.is_empty()).then_some(topic)))
    }

    fn take_session_epoch(&mut self) -> i32 {
        self.session_epoch += 1;
        self.session_epoch - 1
    }
}

/// Both are -1 until the group has begun on the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub start_offset: i64,
    pub lag: i64,
}

/// For version 1: all of a group's partitions.
pub fn describe_share_offsets(group: &str) -> DescribeShareGroupOffsetsRequest {
    let group = DescribeShareGroupOffsetsRequestGroup::default().with_group_id(text(group).into());
    DescribeShareGroupOffsetsRequest::default().with_groups(vec![group.with_topics(None)])
}

/// The partitions that the reply to [`describe_share_offsets`] has without an error.
pub fn progress_in(reply: DescribeShareGroupOffsetsResponse) -> BTreeMap<Partition, Progress> {
    let topics = reply.groups.iter().flat_map(|group| &group.topics);
    let partitions = topics.flat_map(|topic| {
        topic.partitions.iter().filter(|partition| partition.error_code == 0).map(|partition| {
            let progress = Progress { start_offset: partition.start_offset, lag: partition.lag };
            ((topic.topic_name.to_string(), partition.partition_index), progress)
        })
    });
    partitions.collect()
}

impl Client {
    /// Empty unless this broker coordinates the group.
    pub fn share_progress(&mut self, group: &str) -> Result<BTreeMap<Partition, Progress>> {
        Ok(progress_in(self.call(1, &describe_share_offsets(group))?))
    }
}

//! Members on the consumer protocol, for the scenarios that have some.

use harness::requests::{text, topic_name};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest};

use super::Session;

/// It acknowledges each assignment with its next heartbeat.
#[derive(Clone)]
pub struct Consumer {
    pub version: i16,
    /// What it will send next.
    pub next: ConsumerGroupHeartbeatRequest,
}

impl Consumer {
    /// One that is about to join, with a subscription to `orders`.
    pub fn of(group: &str, id: &str) -> Self {
        let next = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(group).into())
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(600_000)
            .with_topic_partitions(Some(Vec::new()));
        Self { version: 1, next }.topics(&["orders"])
    }

    pub fn topics(mut self, names: &[&str]) -> Self {
        self.next.subscribed_topic_names = Some(names.iter().copied().map(topic_name).collect());
        self
    }

    pub fn instance(mut self, id: &str) -> Self {
        self.next.instance_id = Some(text(id));
        self
    }

    pub fn in_epoch(&self, epoch: i32) -> Self {
        Self { next: self.next.clone().with_member_epoch(epoch), ..*self }
    }
}

pub fn describe_consumer_groups(ids: &[&str]) -> ConsumerGroupDescribeRequest {
    let ids = ids.iter().map(|id| text(id).into());
    ConsumerGroupDescribeRequest::default().with_group_ids(ids.collect())
}

impl Session {
    /// Compares the reply to the member's next heartbeat.
    pub fn beat(&mut self, label: &str, member: &mut Consumer) {
        let reply = self.ask_at(member.version, label, &member.next);
        let Some(id) = reply.member_id else { return };
        let owned = reply.assignment.map(|assignment| {
            let topics = assignment.topic_partitions.into_iter().map(|topic| {
                let owned = TopicPartitions::default().with_topic_id(topic.topic_id);
                owned.with_partitions(topic.partitions)
            });
            topics.collect()
        });
        member.next = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(member.next.group_id.clone())
            .with_instance_id(member.next.instance_id.clone())
            .with_member_id(id)
            .with_member_epoch(reply.member_epoch)
            .with_topic_partitions(owned);
    }

    pub fn enter(&mut self, label: &str, mut member: Consumer) -> Consumer {
        self.beat(label, &mut member);
        member
    }

    /// Compares enough rounds of heartbeats for the members to settle, and then their group.
    pub fn reconcile(&mut self, label: &str, members: &mut [&mut Consumer]) {
        for round in 1..=3 {
            members.iter_mut().for_each(|it| self.beat(&format!("{label}, round {round}"), it));
        }
        self.describe_consumers(label, &members[0].next.group_id.clone());
    }

    pub fn describe_consumers(&mut self, label: &str, group: &str) {
        self.ask(label, &describe_consumer_groups(&[group]));
    }
}

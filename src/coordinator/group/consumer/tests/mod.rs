//! The group machine with consumer groups, driven by hand.

mod churn;
mod clients;
mod migrations;
mod stories;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::heartbeat::ConsumerHeartbeat;
use crate::coordinator::group::assignment::Partitions;
use crate::coordinator::group::managed::Group;
use crate::coordinator::group::stage::{Stage, seeds};
use crate::coordinator::group::{Client, on_wire};
use crate::metadata::Record;
use crate::types::TopicId;

const GROUP: &str = "g";
const REBALANCE_TIMEOUT_MS: i32 = 30_000;

impl Stage {
    fn send(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        let config = &self.rehearsal.config.consumer_groups;
        let heartbeat = ConsumerHeartbeat::new(request, 1, Client::default(), config);
        let reply = heartbeat.and_then(|heartbeat| {
            self.rehearsal.run(|groups, turn| groups.consumer_heartbeat(&heartbeat, turn))
        });
        reply.map_err(|error| error.code)
    }

    fn group(&self) -> &Group<super::Consumer> {
        &self.rehearsal.machine.consumer.groups[GROUP]
    }

    /// Loads the machine anew from the compacted log, and checks that its consumer groups are what they were.
    fn reload(&mut self) {
        let mut before = std::mem::take(&mut self.rehearsal.machine.consumer);
        for group in before.groups.values_mut() {
            (group.followed, group.own.scanned) = Default::default();
        }
        Vec::from_iter(before.groups.keys().cloned()).iter().for_each(|id| before.reserve(id, 0));
        self.rehearsal.compact();
        self.rehearsal.reload();
        let after = &self.rehearsal.machine.consumer;
        assert_eq!((&after.groups, after.bytes()), (&before.groups, before.bytes()));
    }
}

fn beat(member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(on_wire(GROUP).into())
        .with_member_id(on_wire(member))
        .with_member_epoch(epoch)
}

fn join(member: &str, topics: &[&str]) -> ConsumerGroupHeartbeatRequest {
    beat(member, 0)
        .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
        .with_subscribed_topic_names(Some(topics.iter().map(|name| on_wire(name).into()).collect()))
        .with_topic_partitions(Some(Vec::new()))
}

fn owning(partitions: &Partitions) -> Option<Vec<TopicPartitions>> {
    let topics = partitions.by_topic().map(|(topic, indexes)| {
        TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
    });
    Some(topics.collect())
}

fn assigned(reply: &ConsumerGroupHeartbeatResponse) -> Option<Partitions> {
    let topics = reply.assignment.as_ref()?.topic_partitions.iter();
    Some(Partitions::from_topics(topics.map(|it| (TopicId(it.topic_id), &*it.partitions))))
}

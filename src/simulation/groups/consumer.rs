//! A member's side of the consumer protocol.

use std::collections::BTreeSet;

use harness::requests::topic_name;
use kafka_protocol::ResponseError::{
    FencedInstanceId, FencedMemberEpoch, GroupIdNotFound, UnknownMemberId, UnreleasedInstanceId,
};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, GroupId};

use super::member::Member;
use super::{GROUP, REBALANCE_TIMEOUT_MS, refusal, topic};
use crate::simulation::admin::PERMANENT_TOPIC;
use crate::simulation::connection::{Break, Connection};
use crate::simulation::plan::pick;

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const RESTARTING: i32 = -2;

fn heartbeat(member: &Member, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId(GROUP.into()))
        .with_member_id(member.id.clone())
        .with_instance_id(member.instance_id.clone())
        .with_member_epoch(epoch)
}

/// After a reply may have been lost, a member repeats all that it has said.
pub async fn keep_up(
    member: &mut Member<'_>,
    connection: &mut Connection,
    repeats_all: bool,
) -> Result<(), Break> {
    let owned = TopicPartitions::default()
        .with_topic_id(topic(&member.group.stage).0.0)
        .with_partitions(member.held.iter().copied().collect());
    let mut request = heartbeat(member, member.epoch.unwrap_or(JOINING))
        .with_topic_partitions(Some(Vec::from_iter((!member.held.is_empty()).then_some(owned))));
    if repeats_all || member.epoch.is_none() {
        request.rebalance_timeout_ms = REBALANCE_TIMEOUT_MS;
        request.subscribed_topic_names = Some(vec![topic_name(PERMANENT_TOPIC)]);
    }
    if member.epoch.is_none() {
        request.server_assignor = Some(pick(&["uniform", "range"]).into());
    }
    let reply = connection.call(1, &request).await?;
    let expected = [
        FencedInstanceId,
        FencedMemberEpoch,
        GroupIdNotFound,
        UnknownMemberId,
        UnreleasedInstanceId,
    ];
    if let Some(error) = refusal(connection, reply.error_code, &expected, "a heartbeat")? {
        tracing::info!("{} is told {error:?}", member.name);
        member.drop_out();
        return Ok(());
    }
    member.epoch = Some(reply.member_epoch);
    if let Some(assignment) = reply.assignment {
        let topics = assignment.topic_partitions.into_iter();
        let assigned: BTreeSet<_> = topics.flat_map(|topic| topic.partitions).collect();
        member.commit_one(connection, &(&member.held - &assigned)).await?;
        member.keep_only(&assigned);
    }
    Ok(())
}

pub async fn leave(member: &Member<'_>, connection: &mut Connection) -> Result<(), Break> {
    let epoch = if member.instance_id.is_some() { RESTARTING } else { LEAVING };
    connection.call(1, &heartbeat(member, epoch)).await?;
    Ok(())
}

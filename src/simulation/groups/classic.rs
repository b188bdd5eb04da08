//! A member's side of the classic protocol, with eager rebalances.

use std::collections::BTreeSet;

use bytes::{Buf, BufMut, Bytes};
use harness::requests::topic_name;
use kafka_protocol::ResponseError::{
    FencedInstanceId, IllegalGeneration, MemberIdRequired, RebalanceInProgress, UnknownMemberId,
};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{ConsumerProtocolAssignment, JoinGroupResponse};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::member::Member;
use super::{refusal, topic};
use crate::simulation::admin::PERMANENT_TOPIC;
use crate::simulation::connection::{Break, Connection};
use crate::simulation::plan::between;

const ASSIGNMENT_VERSION: i16 = 3;

pub async fn keep_up(member: &mut Member<'_>, connection: &mut Connection) -> Result<(), Break> {
    if member.epoch.is_some() {
        let error_code = connection.call(4, &member.requests().heartbeat()).await?.error_code;
        if error_code == RebalanceInProgress.code() {
            member.commit_one(connection, &member.held).await?;
        }
        if is_accepted(member, connection, error_code, "Heartbeat")? {
            return Ok(());
        }
    }
    let mut joined = connection.call(9, &member.requests().join()).await?;
    if joined.error_code == MemberIdRequired.code() {
        member.id = joined.member_id;
        joined = connection.call(9, &member.requests().join()).await?;
    }
    if !is_accepted(member, connection, joined.error_code, "JoinGroup")? {
        return Ok(());
    }
    member.id = joined.member_id.clone();
    let request = member.requests().in_generation(joined.generation_id).sync(&[]);
    let request = request.with_assignments(assign(&joined, topic(&member.group.stage).1));
    let synced = connection.call(5, &request).await?;
    if is_accepted(member, connection, synced.error_code, "SyncGroup")? {
        member.epoch = Some(joined.generation_id);
        member.keep_only(&partitions_in(synced.assignment));
    }
    Ok(())
}

pub async fn leave(member: &Member<'_>, connection: &mut Connection) -> Result<(), Break> {
    if member.instance_id.is_none() {
        connection.call(5, &member.requests().leave()).await?;
    }
    Ok(())
}

/// A member that is refused drops out.
fn is_accepted(
    member: &mut Member,
    connection: &Connection,
    error_code: i16,
    what: &str,
) -> Result<bool, Break> {
    let expected = [FencedInstanceId, IllegalGeneration, RebalanceInProgress, UnknownMemberId];
    let Some(error) = refusal(connection, error_code, &expected, what)? else { return Ok(true) };
    tracing::info!("{} is told {error:?} by {what}", member.name);
    if matches!(error, FencedInstanceId | UnknownMemberId) {
        member.id = "".into();
    }
    member.drop_out();
    Ok(false)
}

/// At random, so that partitions move often. Only the leader is told of the members.
fn assign(joined: &JoinGroupResponse, partitions: i32) -> Vec<SyncGroupRequestAssignment> {
    if joined.members.is_empty() || joined.skip_assignment {
        return Vec::new();
    }
    let mut shares = vec![Vec::new(); joined.members.len()];
    (0..partitions).for_each(|index| shares[between(0..=joined.members.len() - 1)].push(index));
    let assignments = joined.members.iter().zip(shares).map(|(member, share)| {
        let topic = TopicPartition::default().with_topic(topic_name(PERMANENT_TOPIC));
        let assignment = ConsumerProtocolAssignment::default()
            .with_assigned_partitions(vec![topic.with_partitions(share)]);
        SyncGroupRequestAssignment::default()
            .with_member_id(member.member_id.clone())
            .with_assignment(encode(&assignment))
    });
    assignments.collect()
}

fn encode(assignment: &ConsumerProtocolAssignment) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(ASSIGNMENT_VERSION);
    assignment.encode(&mut bytes, ASSIGNMENT_VERSION).expect("the version has these fields");
    bytes.into()
}

fn partitions_in(mut assignment: Bytes) -> BTreeSet<i32> {
    let Ok(version) = assignment.try_get_i16() else { return BTreeSet::new() };
    let assignment = ConsumerProtocolAssignment::decode(&mut assignment, version);
    let topics = assignment.expect("an assignment is well-formed").assigned_partitions;
    topics.into_iter().flat_map(|topic| topic.partitions).collect()
}

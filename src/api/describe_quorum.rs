//! DescribeQuorum: the voters and observers of the metadata log, and how far each has come.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{
    BrokerId, DescribeQuorumRequest, DescribeQuorumResponse, TopicName,
};
use uuid::Uuid;

use super::Context;
use super::error_fields::code_and_message;
use crate::protocol::ApiError;
use crate::quorum::Progress;
use crate::raft::{Member, Seat};

/// Kafka's name for the metadata log.
const METADATA_TOPIC: &str = "__cluster_metadata";

const FIRST_VERSION_WITH_DIRECTORIES: i16 = 2;

pub async fn handle(
    context: &Context,
    request: DescribeQuorumRequest,
    version: i16,
) -> DescribeQuorumResponse {
    match &request.topics[..] {
        [topic]
            if topic.topic_name.as_str() == METADATA_TOPIC
                && topic.partitions.iter().map(|it| it.partition_index).eq([0]) =>
        {
            let described = describe(context, topic.topic_name.clone(), version).await;
            described.unwrap_or_else(|error| refuse(request, error, version))
        }
        _ => refuse_each_partition(request),
    }
}

pub fn refuse(_: DescribeQuorumRequest, error: ApiError, _: i16) -> DescribeQuorumResponse {
    let (code, message) = code_and_message(Some(error));
    DescribeQuorumResponse::default().with_error_code(code).with_error_message(message)
}

fn refuse_each_partition(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let refusal = PartitionData::default()
        .with_error_code(ResponseError::UnknownTopicOrPartition.code())
        .with_error_message(Some(format!("Ask for {METADATA_TOPIC}-0 alone.").into()));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic
            .partitions
            .iter()
            .map(|it| refusal.clone().with_partition_index(it.partition_index));
        TopicData::default().with_topic_name(topic.topic_name).with_partitions(partitions.collect())
    });
    DescribeQuorumResponse::default().with_topics(topics.collect())
}

async fn describe(
    context: &Context,
    name: TopicName,
    version: i16,
) -> Result<DescribeQuorumResponse, ApiError> {
    let quorum = context.shard.controller().describe_quorum().await?;
    let has_directories = version >= FIRST_VERSION_WITH_DIRECTORIES;
    // Raft counts entries from one, so the last index is the end offset.
    let state = |(member, progress): &(Member, Progress)| {
        let directory = if has_directories { member.identity.directory } else { 0 };
        ReplicaState::default()
            .with_replica_id(BrokerId(member.identity.node.0))
            .with_replica_directory_id(Uuid::from_u128(directory))
            .with_log_end_offset(if progress.last_index > 0 {
                progress.last_index as i64
            } else {
                -1
            })
            .with_last_fetch_timestamp(progress.last_heard_ms.unwrap_or(-1))
            .with_last_caught_up_timestamp(progress.last_caught_up_ms.unwrap_or(-1))
    };
    let (voters, observers): (Vec<_>, Vec<_>) =
        quorum.members.iter().partition(|(member, _)| member.seat == Seat::Voter);
    let nodes = voters.iter().filter(|_| has_directories).map(|(Member { identity, .. }, _)| {
        let listeners = identity.listener.iter().cloned().map(|(name, address)| {
            Listener::default()
                .with_name(name.into())
                .with_host(address.host.into())
                .with_port(address.port)
        });
        Node::default().with_node_id(BrokerId(identity.node.0)).with_listeners(listeners.collect())
    });
    let nodes = nodes.collect();
    let partition = PartitionData::default()
        .with_leader_id(BrokerId(quorum.leader.0))
        .with_leader_epoch(quorum.term as i32)
        .with_high_watermark(quorum.committed_index as i64)
        .with_current_voters(voters.into_iter().map(state).collect())
        .with_observers(observers.into_iter().map(state).collect());
    let topic = TopicData::default().with_topic_name(name).with_partitions(vec![partition]);
    Ok(DescribeQuorumResponse::default().with_topics(vec![topic]).with_nodes(nodes))
}

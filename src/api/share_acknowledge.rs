//! ShareAcknowledge.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_acknowledge_response::{
    LeaderIdAndEpoch, NodeEndpoint, PartitionData, ShareAcknowledgeTopicResponse,
};
use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};

use super::Context;
use super::hints::Hints;
use super::share_requests::{
    Acknowledgements, CLOSING_EPOCH, OPENING_EPOCH, identify, leader_after,
};
use crate::protocol::ApiError;
use crate::sharing::{Appetite, Errand, tour};
use crate::types::{PartitionId, TopicId};

pub async fn handle(
    context: &Context,
    request: ShareAcknowledgeRequest,
    _version: i16,
) -> ShareAcknowledgeResponse {
    let refusal =
        |error: ResponseError| ShareAcknowledgeResponse::default().with_error_code(error.code());
    acknowledge(context, &request).await.unwrap_or_else(refusal)
}

async fn acknowledge(
    context: &Context,
    request: &ShareAcknowledgeRequest,
) -> Result<ShareAcknowledgeResponse, ResponseError> {
    let (shard, sessions, access) = (&context.shard, &context.share_sessions, context.access());
    let (group, member) = identify(&access, request.group_id.as_ref(), request.member_id.as_ref())?;
    let session = match request.share_session_epoch {
        OPENING_EPOCH => Err(ResponseError::InvalidShareSessionEpoch),
        CLOSING_EPOCH => sessions.find(group, member),
        epoch => sessions.resume(group, member, epoch),
    }?;
    let lock_duration = session.begin(shard, access.generation());
    let mut acknowledgements = Acknowledgements::default();
    for topic in &request.topics {
        for partition in &topic.partitions {
            let id =
                PartitionId { topic: TopicId(topic.topic_id), index: partition.partition_index };
            let batches = partition.acknowledgement_batches.iter();
            let batches =
                batches.map(|it| (it.first_offset, it.last_offset, &*it.acknowledge_types));
            acknowledgements.add(id, batches, request.is_renew_ack);
        }
    }
    let (stops, outcomes) = acknowledgements.sort_out(shard, &access);
    let errand = Errand::new(sessions.caller(&session), Appetite::default(), 0);
    let reports = tour(shard, errand, stops).await;
    if request.share_session_epoch == CLOSING_EPOCH {
        sessions.close(&session);
    }
    let mut outcomes = BTreeMap::from_iter(outcomes);
    outcomes.extend(reports.into_iter().map(|report| (report.partition, report.acknowledge_error)));
    Ok(respond(context, outcomes)
        .with_acquisition_lock_timeout_ms(lock_duration.as_millis() as i32))
}

fn respond(
    context: &Context,
    outcomes: BTreeMap<PartitionId, Option<ApiError>>,
) -> ShareAcknowledgeResponse {
    let mut hints = Hints::new(&context.shard, context.listener);
    let mut topics = Vec::<ShareAcknowledgeTopicResponse>::new();
    for (id, error) in outcomes {
        let mut data = PartitionData::default().with_partition_index(id.index);
        if let Some(ApiError { code, message }) = error {
            (data.error_code, data.error_message) = (code.code(), message.map(Into::into));
            if let Some(leader) = leader_after(&mut hints, code, id) {
                data.current_leader = LeaderIdAndEpoch::default()
                    .with_leader_id(leader.id.0)
                    .with_leader_epoch(leader.epoch.0);
            }
        }
        match topics.last_mut().filter(|topic| topic.topic_id == id.topic.0) {
            Some(topic) => topic.partitions.push(data),
            None => topics.push(
                ShareAcknowledgeTopicResponse::default()
                    .with_topic_id(id.topic.0)
                    .with_partitions(vec![data]),
            ),
        }
    }
    let endpoints = hints.endpoints.into_iter().map(|endpoint| {
        NodeEndpoint::default()
            .with_node_id(endpoint.id.0.into())
            .with_host(endpoint.host.into())
            .with_port(endpoint.port.into())
            .with_rack(endpoint.rack.map(Into::into))
    });
    ShareAcknowledgeResponse::default()
        .with_responses(topics)
        .with_node_endpoints(endpoints.collect())
}

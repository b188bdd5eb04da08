//! StreamsGroupHeartbeat: all that a member says under the streams protocol.

use std::time::Duration;

use kafka_protocol::ResponseError::{self, StreamsInvalidTopology};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{
    CreateTopicsRequest, StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse,
};

use super::error_fields::group_code_and_message;
use super::{Context, ShardState};
use crate::controller::check_topic_name;
use crate::coordinator::group::{Groups, MISSING_INTERNAL_TOPICS, StreamsHeartbeat, StreamsReply};
use crate::coordinator::{self, Turn};
use crate::metadata::is_internal_topic;
use crate::protocol::AclOperation::{Create, Describe, Read};
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};
use crate::runtime;
use crate::types::limits::MAX_NEW_PARTITIONS_PER_REQUEST;

/// The wait for a controller holds up the member's commits too. A later heartbeat tries again.
const CREATION_PATIENCE: Duration = Duration::from_secs(2);

pub async fn handle(
    context: &Context,
    request: StreamsGroupHeartbeatRequest,
    version: i16,
) -> StreamsGroupHeartbeatResponse {
    serve(context, request, version).await.unwrap_or_else(|error| {
        let (code, message) = group_code_and_message(error);
        StreamsGroupHeartbeatResponse::default().with_error_code(code).with_error_message(message)
    })
}

/// For the requests of a group's members.
pub fn check_member(context: &Context, group_id: &str) -> Result<(), ResponseError> {
    if !context.shard.config().streams_groups.enabled {
        return Err(ResponseError::UnsupportedVersion);
    }
    context.access().check(Read, Group, group_id)
}

async fn serve(
    context: &Context,
    request: StreamsGroupHeartbeatRequest,
    version: i16,
) -> Result<StreamsGroupHeartbeatResponse, ApiError> {
    let group_id = request.group_id.clone();
    check_member(context, &group_id)?;
    check_topics(context, &request)?;
    let principal =
        context.access().is_enforced().then(|| context.session.principal.as_str().into());
    let heartbeat =
        StreamsHeartbeat::new(request, version, context.client())?.sent_by(principal.clone());
    let beat = move |groups: &mut Groups, turn: &mut Turn<Groups>| {
        groups.streams_heartbeat(&heartbeat, turn)
    };
    let StreamsReply { mut response, endpoints, missing_topics } =
        coordinator::run(&context.shard, &group_id, beat).await??;
    let mut statuses = response.status.iter_mut().flatten();
    if let Some(status) = statuses.find(|status| status.status_code == MISSING_INTERNAL_TOPICS)
        && !missing_topics.is_empty()
        && let Some(Err(failure)) =
            runtime::timeout(CREATION_PATIENCE, Box::pin(create(context, missing_topics))).await
    {
        status.status_detail = format!("{} {failure}", status.status_detail.as_str()).into();
        let id = group_id.clone();
        let note = move |groups: &mut Groups, turn: &mut Turn<Groups>| {
            groups.note_failed_creation(turn, &id, principal, failure);
        };
        // Another coordinator makes its own attempt.
        _ = coordinator::run(&context.shard, &group_id, note).await;
    }
    let replies = &context.shard.attachment::<ShardState>().connections.replies;
    // Under another epoch than the group's, the member asks for the list again.
    if endpoints.is_some() && replies.frames_overflow() {
        response.endpoint_information_epoch = response.endpoint_information_epoch.wrapping_sub(1);
    } else {
        response.partitions_by_user_endpoint = endpoints.map(|list| list.on_wire());
    }
    Ok(response)
}

fn check_topics(context: &Context, request: &StreamsGroupHeartbeatRequest) -> Result<(), ApiError> {
    let parts = request.topology.iter().flat_map(|topology| &topology.subtopologies);
    let mut names = parts.flat_map(|part| {
        let internal = part.repartition_source_topics.iter().chain(&part.state_changelog_topics);
        let named = part.source_topics.iter().chain(&part.repartition_sink_topics);
        named.chain(internal.map(|topic| &topic.name))
    });
    let is_unfit = |name: &str| is_internal_topic(name) || check_topic_name(name).is_err();
    if let Some(name) = names.clone().find(|name| is_unfit(name)) {
        let message = format!("A topology cannot have the topic '{:.300}'.", name.as_str());
        return Err(ApiError::new(StreamsInvalidTopology, message));
    }
    let access = context.access();
    Ok(names.try_for_each(|name| access.check(Describe, Topic, name))?)
}

/// The reply still calls the topics missing. The group finds them at its next heartbeat.
async fn create(context: &Context, mut topics: Vec<CreatableTopic>) -> Result<(), String> {
    let access = context.access();
    if !access.allows_on_cluster(Create)
        && let Some(topic) = topics.iter().find(|it| access.check(Create, Topic, &it.name).is_err())
    {
        return Err(format!(
            "The ACLs do not allow this client to create {}.",
            topic.name.as_str()
        ));
    }
    // Any that do not fit into one request are created after later heartbeats.
    let mut partitions = 0;
    let fitting = topics.iter().take_while(|topic| {
        partitions += topic.num_partitions as usize;
        partitions <= MAX_NEW_PARTITIONS_PER_REQUEST
    });
    topics.truncate(fitting.count().max(1));
    let default_replicas = context.shard.config().default_replication_factor.unwrap_or(-1);
    for topic in topics.iter_mut().filter(|topic| matches!(topic.replication_factor, -1 | 0)) {
        topic.replication_factor = default_replicas;
    }
    let request = CreateTopicsRequest::default().with_topics(topics);
    // A pause would hold up the commits that share this connection.
    let (outcomes, _) =
        context.charge_mutations(true, async |it| it.create_topics(request).await).await;
    let mut failures = outcomes.into_iter().filter_map(|(name, it)| Some((name, it.err()?)));
    match failures.find(|(_, error)| error.code != ResponseError::TopicAlreadyExists) {
        None => Ok(()),
        Some((name, error)) => {
            let reason = error.message.unwrap_or_else(|| error.code.to_string());
            Err(format!("{} could not be created. {reason:.1000}", name.as_str()))
        }
    }
}

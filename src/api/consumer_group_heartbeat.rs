//! ConsumerGroupHeartbeat: all that a member says under the consumer protocol.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::Context;
use super::error_fields::group_code_and_message;
use crate::coordinator::group::{ConsumerHeartbeat, Groups};
use crate::coordinator::{self, Turn};
use crate::protocol::AclOperation::{Describe, Read};
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};

pub async fn handle(
    context: &Context,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
) -> ConsumerGroupHeartbeatResponse {
    serve(context, request, version).await.unwrap_or_else(|error| {
        let (code, message) = group_code_and_message(error);
        ConsumerGroupHeartbeatResponse::default().with_error_code(code).with_error_message(message)
    })
}

async fn serve(
    context: &Context,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
    let (config, group_id) = (context.shard.config(), request.group_id.clone());
    if !config.consumer_groups.enabled {
        return Err(ResponseError::UnsupportedVersion.into());
    }
    let access = context.access();
    access.check(Read, Group, &group_id)?;
    let mut names = request.subscribed_topic_names.iter().flatten();
    names.try_for_each(|name| access.check(Describe, Topic, name))?;
    let heartbeat =
        ConsumerHeartbeat::new(request, version, context.client(), &config.consumer_groups)?
            .sent_by(access.is_enforced().then(|| context.requester.clone()))
            .after_a_gap(!context.has_followed_heartbeats.get());
    let beat = move |groups: &mut Groups, turn: &mut Turn<Groups>| {
        groups.consumer_heartbeat(&heartbeat, turn)
    };
    let outcome = coordinator::run(&context.shard, &group_id, beat).await;
    context.has_followed_heartbeats.set(outcome.is_ok());
    outcome?
}

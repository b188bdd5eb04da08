//! ShareGroupHeartbeat: all that a member of a share group says to its coordinator.

use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::Context;
use super::error_fields::group_code_and_message;
use crate::coordinator;
use crate::coordinator::group::{Groups, ShareHeartbeat};
use crate::protocol::AclOperation::{Describe, Read};
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};

pub async fn handle(
    context: &Context,
    request: ShareGroupHeartbeatRequest,
    _version: i16,
) -> ShareGroupHeartbeatResponse {
    serve(context, request).await.unwrap_or_else(|error| {
        let (code, message) = group_code_and_message(error);
        ShareGroupHeartbeatResponse::default().with_error_code(code).with_error_message(message)
    })
}

async fn serve(
    context: &Context,
    request: ShareGroupHeartbeatRequest,
) -> Result<ShareGroupHeartbeatResponse, ApiError> {
    let (access, group_id) = (context.access(), request.group_id.clone());
    access.check(Read, Group, &group_id)?;
    for name in request.subscribed_topic_names.iter().flatten() {
        access.check(Describe, Topic, name)?;
    }
    let heartbeat = ShareHeartbeat::new(request, context.client())?;
    let beating = coordinator::run(&context.shard, &group_id, move |groups: &mut Groups, turn| {
        groups.share_heartbeat(&heartbeat, turn)
    });
    beating.await?
}

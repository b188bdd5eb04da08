//! ConsumerGroupHeartbeat: all that a member says under the consumer protocol.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::Context;
use super::config_resources::invalid;
use super::error_fields::code_and_message;
use crate::coordinator::group::{Client, ConsumerHeartbeat, Groups};
use crate::coordinator::{self, Turn};
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
    client: Client,
) -> ConsumerGroupHeartbeatResponse {
    serve(context, request, version, client).await.unwrap_or_else(|error| {
        let (code, message) = code_and_message(Some(match error.code {
            ResponseError::MessageTooLarge => {
                invalid("The group's records exceed max.message.bytes of __consumer_offsets.")
            }
            _ => error,
        }));
        ConsumerGroupHeartbeatResponse::default().with_error_code(code).with_error_message(message)
    })
}

async fn serve(
    context: &Context,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
    client: Client,
) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
    let (config, group_id) = (context.shard.config(), request.group_id.clone());
    if !config.consumer_groups.enabled {
        return Err(ResponseError::UnsupportedVersion.into());
    }
    let heartbeat = ConsumerHeartbeat::new(request, version, client, &config.consumer_groups)?;
    let beat = move |groups: &mut Groups, turn: &mut Turn<Groups>| {
        groups.consumer_heartbeat(&heartbeat, turn)
    };
    coordinator::run(&context.shard, &group_id, beat).await?
}

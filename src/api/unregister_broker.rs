//! UnregisterBroker: forgets a broker that has left for good.

use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::Context;
use super::error_fields::code_and_message;
use crate::protocol::ApiError;
use crate::types::NodeId;

pub async fn handle(
    context: &Context,
    request: UnregisterBrokerRequest,
    version: i16,
) -> UnregisterBrokerResponse {
    let outcome = context.shard.controller().unregister_broker(NodeId(request.broker_id.0)).await;
    outcome.map_or_else(|error| refuse(request, error, version), |()| Default::default())
}

pub fn refuse(_: UnregisterBrokerRequest, error: ApiError, _: i16) -> UnregisterBrokerResponse {
    let (code, message) = code_and_message(Some(error));
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}

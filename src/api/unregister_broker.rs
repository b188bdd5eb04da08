//! UnregisterBroker: forgets a broker that has left for good.

use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::Context;
use super::error_fields::code_and_message;
use crate::types::NodeId;

pub async fn handle(
    context: &Context,
    request: UnregisterBrokerRequest,
    _version: i16,
) -> UnregisterBrokerResponse {
    let outcome = context.shard.controller().unregister_broker(NodeId(request.broker_id.0)).await;
    let response = UnregisterBrokerResponse::default();
    let Err(error) = outcome else { return response };
    let (code, message) = code_and_message(Some(error));
    response.with_error_code(code).with_error_message(message)
}

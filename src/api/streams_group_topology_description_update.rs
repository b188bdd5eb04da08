//! StreamsGroupTopologyDescriptionUpdate. Kafka hands such a description to a Java plug-in. Without
//! one it asks no member for it, and refuses it as is done here.

use kafka_protocol::ResponseError::UnsupportedVersion;
use kafka_protocol::messages::{
    StreamsGroupTopologyDescriptionUpdateRequest as Request,
    StreamsGroupTopologyDescriptionUpdateResponse as Response,
};

use super::Context;
use super::error_fields::code_and_message;
use super::streams_group_heartbeat::check_member;
use crate::protocol::ApiError;

pub async fn handle(context: &Context, request: Request, _version: i16) -> Response {
    let (code, message) = code_and_message(Some(match check_member(context, &request.group_id) {
        Ok(()) => {
            ApiError::new(UnsupportedVersion, "This broker stores no descriptions of topologies.")
        }
        Err(error) => error.into(),
    }));
    Response::default().with_error_code(code).with_error_message(message)
}

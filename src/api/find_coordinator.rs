//! FindCoordinator: there is none yet. It is served because librdkafka sends lz4 only if it is.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::types::TopicId;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;
const FIRST_VERSION_WITH_SHARE_KEYS: i16 = 6;

pub async fn handle(
    _context: &Context,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let error = |key: &str| match request.key_type {
        GROUP | TRANSACTION => ResponseError::CoordinatorNotAvailable,
        SHARE if version >= FIRST_VERSION_WITH_SHARE_KEYS && is_share_key(key) => {
            ResponseError::CoordinatorNotAvailable
        }
        _ => ResponseError::InvalidRequest,
    };
    let message = Some(StrBytes::from("This broker has no group or transaction coordinator."));
    if version < FIRST_VERSION_WITH_MANY_KEYS {
        return FindCoordinatorResponse::default()
            .with_error_code(error(&request.key).code())
            .with_error_message(message)
            .with_node_id(BrokerId(-1))
            .with_port(-1);
    }
    let known_type = matches!(request.key_type, GROUP | TRANSACTION | SHARE);
    let message = if known_type { "" } else { "There is no such key type." };
    let coordinators = request.coordinator_keys.iter().map(|key| {
        Coordinator::default()
            .with_key(key.clone())
            .with_error_code(error(key).code())
            .with_error_message(Some(message.into()))
            .with_node_id(BrokerId(-1))
            .with_port(-1)
    });
    FindCoordinatorResponse::default().with_coordinators(coordinators.collect())
}

/// `group:topic id:partition`, where the group may hold colons too.
fn is_share_key(key: &str) -> bool {
    let mut parts = key.rsplitn(3, ':');
    parts.next().is_some_and(|partition| partition.parse::<i32>().is_ok())
        && parts.next().is_some_and(|topic| topic.parse::<TopicId>().is_ok())
        && parts.next().is_some_and(|group| !group.trim().is_empty())
}

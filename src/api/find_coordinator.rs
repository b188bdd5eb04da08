//! FindCoordinator: the leader of the key's partition. The first request creates the topic.

use kafka_protocol::ResponseError::{self, CoordinatorNotAvailable, InvalidRequest};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::cluster_view::ClusterView;
use crate::coordinator::InternalTopic;
use crate::coordinator::share::SharePartitionKey;
use crate::protocol::AclOperation::{ClusterAction, Describe};
use crate::protocol::ResourceType::{Group, TransactionalId};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;
const FIRST_VERSION_WITH_SHARE_KEYS: i16 = 6;

pub async fn handle(
    context: &Context,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let (shard, has_many_keys) = (&context.shard, version >= FIRST_VERSION_WITH_MANY_KEYS);
    let keys = if has_many_keys { request.coordinator_keys } else { vec![request.key] };
    let topic = match request.key_type {
        GROUP => Some(InternalTopic::Offsets),
        TRANSACTION => Some(InternalTopic::Transactions),
        SHARE if version >= FIRST_VERSION_WITH_SHARE_KEYS => Some(InternalTopic::ShareState),
        _ => None,
    };
    let access = context.access();
    let permitted = Vec::from_iter(keys.iter().map(|key| {
        match request.key_type {
            GROUP => access.check(Describe, Group, key),
            TRANSACTION => access.check(Describe, TransactionalId, key),
            SHARE if topic.is_some() => access
                .check_cluster(ClusterAction)
                .and_then(|()| SharePartitionKey::parse(key).map(drop).ok_or(InvalidRequest)),
            _ => Ok(()),
        }
    }));
    if let Some(topic) = topic.filter(|_| permitted.contains(&Ok(()))) {
        topic.create_if_missing(shard).await;
    }
    let view = ClusterView::of(context);
    let brokers: Vec<_> = view.brokers().filter(|broker| !broker.fenced).collect();
    let find = |key: &str| {
        let leader = topic.ok_or(InvalidRequest)?.leader(shard, key)?;
        brokers.iter().find(|broker| broker.id == leader.0).ok_or(CoordinatorNotAvailable)
    };
    let known_type = matches!(request.key_type, GROUP | TRANSACTION | SHARE);
    let message = if known_type { "" } else { "There is no such key type." };
    let describe = |(key, permitted): (StrBytes, Result<(), ResponseError>)| {
        let found = permitted.and_then(|()| find(&key));
        let is_for_brokers = permitted == Err(ResponseError::ClusterAuthorizationFailed);
        let message =
            if is_for_brokers { "Only brokers ask for this type of key." } else { message };
        let answer = Coordinator::default().with_key(key).with_error_message(Some(message.into()));
        match found {
            Ok(it) => answer.with_node_id(it.id).with_host(it.host.clone()).with_port(it.port),
            Err(error) => {
                answer.with_error_code(error.code()).with_node_id(BrokerId(-1)).with_port(-1)
            }
        }
    };
    let mut coordinators: Vec<_> = keys.into_iter().zip(permitted).map(describe).collect();
    let response = FindCoordinatorResponse::default();
    let Some(only) = coordinators.pop_if(|_| !has_many_keys) else {
        return response.with_coordinators(coordinators);
    };
    let message = ResponseError::try_from_code(only.error_code).map(|error| error.to_string());
    response
        .with_error_code(only.error_code)
        .with_error_message(Some(message.map_or("NONE".into(), StrBytes::from)))
        .with_node_id(only.node_id)
        .with_host(only.host)
        .with_port(only.port)
}

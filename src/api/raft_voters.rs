//! AddRaftVoter, RemoveRaftVoter and UnregisterController: changing who votes in the quorum.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse,
    UnregisterControllerRequest, UnregisterControllerResponse,
};
use uuid::Uuid;

use super::Context;
use super::error_fields::code_and_message;
use crate::protocol::ApiError;
use crate::quorum::VoterKey;
use crate::raft::Seat;
use crate::runtime;
use crate::types::NodeId;

/// The request's listeners are not needed: the node has told the quorum its own.
pub async fn add(
    context: &Context,
    request: AddRaftVoterRequest,
    _version: i16,
) -> AddRaftVoterResponse {
    let adding = async {
        check_cluster(context, request.cluster_id.as_deref())?;
        let key = voter_key(request.voter_id, request.voter_directory_id)?;
        let patience = Duration::from_millis(request.timeout_ms.max(0) as u64);
        runtime::timeout(patience, context.shard.controller().add_voter(key)).await.ok_or_else(
            || {
                ApiError::new(
                    ResponseError::RequestTimedOut,
                    "The node is no voter yet, but may become one.",
                )
            },
        )?
    };
    let (code, message) = code_and_message(adding.await.err());
    AddRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

pub async fn remove(
    context: &Context,
    request: RemoveRaftVoterRequest,
    _version: i16,
) -> RemoveRaftVoterResponse {
    let removing = async {
        check_cluster(context, request.cluster_id.as_deref())?;
        let key = voter_key(request.voter_id, request.voter_directory_id)?;
        context.shard.controller().remove_voter(key).await
    };
    let (code, message) = code_and_message(removing.await.err());
    RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

/// A controller has no registration apart from its seat, so this only checks that it has none.
pub async fn unregister(
    context: &Context,
    request: UnregisterControllerRequest,
    _version: i16,
) -> UnregisterControllerResponse {
    let id = NodeId(request.controller_id);
    let checked = context.shard.controller().describe_quorum().await.and_then(|quorum| {
        if quorum.members.iter().any(|(it, _)| it.identity.node == id && it.seat != Seat::Learner) {
            let message = format!("Node {id} is a voter. Remove it from the quorum first.");
            return Err(ApiError::new(ResponseError::InvalidRequest, message));
        }
        Ok(())
    });
    let (code, message) = code_and_message(checked.err());
    UnregisterControllerResponse::default().with_error_code(code).with_error_message(message)
}

pub fn refuse_addition(_: AddRaftVoterRequest, error: ApiError, _: i16) -> AddRaftVoterResponse {
    let (code, message) = code_and_message(Some(error));
    AddRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

pub fn refuse_removal(
    _: RemoveRaftVoterRequest,
    error: ApiError,
    _: i16,
) -> RemoveRaftVoterResponse {
    let (code, message) = code_and_message(Some(error));
    RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

pub fn refuse_unregistration(
    _: UnregisterControllerRequest,
    error: ApiError,
    _: i16,
) -> UnregisterControllerResponse {
    let (code, message) = code_and_message(Some(error));
    UnregisterControllerResponse::default().with_error_code(code).with_error_message(message)
}

fn voter_key(node: i32, directory: Uuid) -> Result<VoterKey, ApiError> {
    if node < 0 || directory.is_nil() {
        let message = "A voter is named by its node id and its directory id.";
        return Err(ApiError::new(ResponseError::InvalidRequest, message));
    }
    Ok(VoterKey { node: NodeId(node), directory: directory.as_u128() })
}

fn check_cluster(context: &Context, meant: Option<&str>) -> Result<(), ApiError> {
    let image = context.shard.image();
    if meant.is_none_or(|id| id == image.cluster_id()) {
        return Ok(());
    }
    let message = format!("This is the cluster {}.", image.cluster_id());
    Err(ApiError::new(ResponseError::InconsistentClusterId, message))
}

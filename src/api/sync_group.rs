//! SyncGroup.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{Context, group_ids};
use crate::coordinator::group::{Groups, sync_refusal};
use crate::coordinator::run_parked;

const FIRST_VERSION_THAT_NAMES_THE_PROTOCOL: i16 = 5;

pub async fn handle(
    context: &Context,
    request: SyncGroupRequest,
    version: i16,
) -> SyncGroupResponse {
    context.release_request();
    let syncing = async {
        let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
        if version >= FIRST_VERSION_THAT_NAMES_THE_PROTOCOL && !names_protocol {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        group_ids::check_member(context, &request.group_id)?;
        let id = request.group_id.to_string();
        run_parked(&context.shard, &id, move |groups: &mut Groups, turn, reply| {
            groups.sync_group(turn, request, reply);
        })
        .await
    };
    syncing.await.unwrap_or_else(|error| match error {
        // Clients do not expect that code here, and the rebalance will have to begin anew anyway.
        ResponseError::CoordinatorLoadInProgress => {
            sync_refusal(ResponseError::RebalanceInProgress)
        }
        other => sync_refusal(other),
    })
}

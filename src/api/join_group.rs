//! JoinGroup.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::{Context, group_ids};
use crate::coordinator::group::{Groups, join_refusal};
use crate::coordinator::run_parked;
use crate::types::limits::{MAX_GROUP_TEXT_BYTES, MAX_MEMBER_PROTOCOLS};

const FIRST_VERSION_WITH_REBALANCE_TIMEOUT: i16 = 1;
const FIRST_VERSION_WITH_NULL_PROTOCOL: i16 = 7;

pub async fn handle(
    context: &Context,
    mut request: JoinGroupRequest,
    version: i16,
) -> JoinGroupResponse {
    if version < FIRST_VERSION_WITH_REBALANCE_TIMEOUT {
        request.rebalance_timeout_ms = request.session_timeout_ms;
    }
    let (member_id, client) = (request.member_id.to_string(), context.client());
    // The group copies and counts what it keeps.
    context.release_request();
    let joining = async {
        check(context, &request)?;
        let id = request.group_id.to_string();
        run_parked(&context.shard, &id, move |groups: &mut Groups, turn, reply| {
            groups.join_group(turn, request, version, client, reply);
        })
        .await
    };
    let mut response = joining.await.unwrap_or_else(|error| match error {
        ResponseError::GroupAuthorizationFailed => join_refusal("", error),
        _ => join_refusal(&member_id, error),
    });
    let name = response.protocol_name.take().unwrap_or_default();
    let is_null = name.is_empty() && version >= FIRST_VERSION_WITH_NULL_PROTOCOL;
    response.with_protocol_name((!is_null).then_some(name))
}

fn check(context: &Context, request: &JoinGroupRequest) -> Result<(), ResponseError> {
    group_ids::check_member(context, &request.group_id)?;
    if !context.shard.config().groups.session_timeouts_ms.contains(&request.session_timeout_ms) {
        return Err(ResponseError::InvalidSessionTimeout);
    }
    let names = request.protocols.iter().map(|protocol| &protocol.name);
    let mut texts =
        names.chain([&request.protocol_type, &request.member_id]).chain(&request.group_instance_id);
    if request.protocols.len() > MAX_MEMBER_PROTOCOLS
        || texts.any(|text| text.len() > MAX_GROUP_TEXT_BYTES)
    {
        return Err(ResponseError::InvalidRequest);
    }
    Ok(())
}

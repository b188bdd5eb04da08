//! Heartbeat.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::error_fields::code_of;
use super::{Context, group_ids};
use crate::coordinator::group::Groups;
use crate::coordinator::run;

pub async fn handle(
    context: &Context,
    request: HeartbeatRequest,
    _version: i16,
) -> HeartbeatResponse {
    let beating = async {
        group_ids::check_member(context, &request.group_id)?;
        let id = request.group_id.clone();
        run(&context.shard, &id, |groups: &mut Groups, turn| groups.heartbeat(turn, request))
            .await?
    };
    // No session runs out during a load, so the member may go on as it is.
    let error = beating.await.err().filter(|&it| it != ResponseError::CoordinatorLoadInProgress);
    HeartbeatResponse::default().with_error_code(code_of(error))
}

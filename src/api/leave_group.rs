//! LeaveGroup.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::error_fields::code_of;
use super::{Context, group_ids};
use crate::coordinator::group::Groups;
use crate::coordinator::run;

const FIRST_VERSION_WITH_MANY_MEMBERS: i16 = 3;

pub async fn handle(
    context: &Context,
    request: LeaveGroupRequest,
    version: i16,
) -> LeaveGroupResponse {
    let LeaveGroupRequest { group_id, member_id, mut members, .. } = request;
    if version < FIRST_VERSION_WITH_MANY_MEMBERS {
        members.push(MemberIdentity::default().with_member_id(member_id));
    }
    let leaving = async {
        group_ids::check_member(context, &group_id)?;
        run(&context.shard, &group_id.clone(), move |groups: &mut Groups, turn| {
            groups.leave_group(turn, &group_id, &members).into_iter().zip(members)
        })
        .await
    };
    let response = LeaveGroupResponse::default();
    let mut members = match leaving.await {
        Err(error) => return response.with_error_code(error.code()),
        Ok(outcomes) => outcomes.map(|(outcome, member)| {
            MemberResponse::default()
                .with_member_id(member.member_id)
                .with_group_instance_id(member.group_instance_id)
                .with_error_code(code_of(outcome.err()))
        }),
    };
    if version < FIRST_VERSION_WITH_MANY_MEMBERS {
        return response.with_error_code(members.next().map_or(0, |member| member.error_code));
    }
    response.with_members(members.collect())
}

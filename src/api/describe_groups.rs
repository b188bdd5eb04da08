//! DescribeGroups, for classic groups.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::Context;
use super::error_fields::code_and_message;
use crate::coordinator::group::Groups;
use crate::coordinator::run_each;
use crate::protocol::AclOperation::Describe;
use crate::protocol::ResourceType::Group;

const FIRST_VERSION_WITH_MISSING_GROUPS: i16 = 6;

pub async fn handle(
    context: &Context,
    request: DescribeGroupsRequest,
    version: i16,
) -> DescribeGroupsResponse {
    // Each repeat would be answered with all of the group's members again.
    let (mut ids, mut seen) = (request.groups, BTreeSet::new());
    ids.retain(|id| seen.insert(id.clone()));
    let access = context.access();
    let denied =
        Vec::from_iter(ids.extract_if(.., |id| access.check(Describe, Group, id).is_err()));
    let denied = denied.into_iter().map(|id| (id, Err(Group.denial())));
    let outcomes = run_each(
        &context.shard,
        ids.clone(),
        |id| id,
        |groups: &mut Groups, _, id| groups.describe_group(&id),
    );
    let dead = || DescribedGroup::default().with_group_state("Dead".into());
    let groups = ids.into_iter().zip(outcomes.await).chain(denied).map(|(id, outcome)| {
        let operations = access.operations(request.include_authorized_operations, Group, &id);
        let described = match outcome {
            Ok(Ok(group)) => group.with_authorized_operations(operations),
            Ok(Err(_)) if version < FIRST_VERSION_WITH_MISSING_GROUPS => {
                dead().with_authorized_operations(operations)
            }
            Ok(Err(missing)) => {
                let (code, message) = code_and_message(Some(missing));
                dead().with_error_code(code).with_error_message(message)
            }
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        described.with_group_id(id)
    });
    DescribeGroupsResponse::default().with_groups(groups.collect())
}

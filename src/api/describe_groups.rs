//! DescribeGroups, for classic groups.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::error_fields::code_and_message;
use super::{Context, authorized_operations};
use crate::coordinator::group::Groups;
use crate::coordinator::run_each;

const FIRST_VERSION_WITH_MISSING_GROUPS: i16 = 6;

pub async fn handle(
    context: &Context,
    request: DescribeGroupsRequest,
    version: i16,
) -> DescribeGroupsResponse {
    // Each repeat would be answered with all of the group's members again.
    let (mut ids, mut seen) = (request.groups, BTreeSet::new());
    ids.retain(|id| seen.insert(id.clone()));
    let outcomes = run_each(
        &context.shard,
        ids.clone(),
        |id| id,
        |groups: &mut Groups, _, id| groups.describe_group(&id),
    );
    let operations = authorized_operations::on_group(request.include_authorized_operations);
    let dead = || DescribedGroup::default().with_group_state("Dead".into());
    let groups = ids.into_iter().zip(outcomes.await).map(|(id, outcome)| {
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

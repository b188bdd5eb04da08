//! DeleteGroups.

use std::collections::BTreeSet;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::Context;
use super::error_fields::code_of;
use crate::coordinator::group::Groups;
use crate::coordinator::run_each;
use crate::protocol::AclOperation::Delete;
use crate::protocol::ResourceType::Group;

pub async fn handle(
    context: &Context,
    request: DeleteGroupsRequest,
    _version: i16,
) -> DeleteGroupsResponse {
    let (access, mut ids) = (context.access(), BTreeSet::from_iter(request.groups_names));
    let denied = Vec::from_iter(ids.extract_if(.., |id| access.check(Delete, Group, id).is_err()));
    let denied = denied.into_iter().map(|id| (id, Err(Group.denial())));
    let outcomes = run_each(
        &context.shard,
        ids.clone(),
        |id| id,
        |groups: &mut Groups, turn, id| groups.delete_group(turn, &id),
    );
    let results = ids.into_iter().zip(outcomes.await).chain(denied).map(|(id, outcome)| {
        DeletableGroupResult::default()
            .with_group_id(id)
            .with_error_code(code_of(outcome.flatten().err()))
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}

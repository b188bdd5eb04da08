//! DeleteGroups.

use std::collections::BTreeSet;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::Context;
use super::error_fields::code_of;
use crate::coordinator::group::Groups;
use crate::coordinator::run_each;

pub async fn handle(
    context: &Context,
    request: DeleteGroupsRequest,
    _version: i16,
) -> DeleteGroupsResponse {
    let ids = BTreeSet::from_iter(request.groups_names);
    let outcomes = run_each(
        &context.shard,
        ids.clone(),
        |id| id,
        |groups: &mut Groups, turn, id| groups.delete_group(turn, &id),
    );
    let results = ids.into_iter().zip(outcomes.await).map(|(id, outcome)| {
        DeletableGroupResult::default()
            .with_group_id(id)
            .with_error_code(code_of(outcome.flatten().err()))
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}

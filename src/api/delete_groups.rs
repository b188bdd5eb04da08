//! DeleteGroups.

use std::collections::BTreeSet;

use futures::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::Context;
use super::error_fields::code_of;
use crate::coordinator::group::{Groups, Pending};
use crate::coordinator::{run, run_each};
use crate::protocol::AclOperation::Delete;
use crate::protocol::ResourceType::Group;

pub async fn handle(
    context: &Context,
    request: DeleteGroupsRequest,
    _version: i16,
) -> DeleteGroupsResponse {
    let (access, mut ids) = (context.access(), BTreeSet::from_iter(request.groups_names));
    let denied = Vec::from_iter(ids.extract_if(.., |id| access.check(Delete, Group, id).is_err()));
    let mut outcomes = Vec::from_iter(denied.into_iter().map(|id| (id, Err(Group.denial()))));
    let begun = run_each(
        &context.shard,
        ids.clone(),
        |id| id,
        |groups: &mut Groups, turn, id| groups.delete_group(turn, &id),
    );
    let mut finishing = Vec::new();
    for (id, begun) in ids.into_iter().zip(begun.await) {
        match begun.flatten() {
            Ok(Some(pending)) => finishing.push(Box::pin(async move {
                let outcome = finish(context, &id, pending).await;
                (id, outcome)
            })),
            outcome => outcomes.push((id, outcome.map(drop))),
        }
    }
    outcomes.extend(join_all(finishing).await);
    let results = outcomes.into_iter().map(|(id, outcome)| {
        DeletableGroupResult::default().with_group_id(id).with_error_code(code_of(outcome.err()))
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}

/// Deletes a share group once its states are gone.
async fn finish(context: &Context, id: &GroupId, pending: Pending) -> Result<(), ResponseError> {
    pending.outcome().await?;
    let group = id.clone();
    let deleting =
        run(&context.shard, id, move |groups: &mut Groups, turn| groups.delete_group(turn, &group));
    // Others have given it new states meanwhile.
    deleting.await??.map_or(Ok(()), |_| Err(ResponseError::CoordinatorNotAvailable))
}

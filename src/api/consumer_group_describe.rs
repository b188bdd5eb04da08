//! ConsumerGroupDescribe: the members of consumer groups, with what they have and should have.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId,
};

use super::error_fields::code_and_message;
use super::{Context, authorized_operations, group_ids};
use crate::coordinator::group::Groups;
use crate::coordinator::run_each;
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: ConsumerGroupDescribeRequest,
    _version: i16,
) -> ConsumerGroupDescribeResponse {
    let enabled = context.shard.config().consumer_groups.enabled;
    let (mut ids, mut groups) = (Vec::new(), Vec::new());
    // Each repeat would be answered with all of the group's members again.
    for id in BTreeSet::from_iter(request.group_ids) {
        match if enabled { group_ids::check(&id) } else { Err(ResponseError::UnsupportedVersion) } {
            Ok(()) => ids.push(id),
            Err(error) => groups.push(refusal(id, error.into())),
        }
    }
    let outcomes = run_each(
        &context.shard,
        ids.clone(),
        |id| id,
        |groups: &mut Groups, turn, id| groups.describe_consumer_group(&id, turn),
    );
    let operations = authorized_operations::on_group(request.include_authorized_operations);
    for (id, outcome) in ids.into_iter().zip(outcomes.await) {
        groups.push(match outcome.map_err(ApiError::from).flatten() {
            Ok(group) => group.with_group_id(id).with_authorized_operations(operations),
            Err(error) => refusal(id, error),
        });
    }
    ConsumerGroupDescribeResponse::default().with_groups(groups)
}

fn refusal(id: GroupId, error: ApiError) -> DescribedGroup {
    let (code, message) = code_and_message(Some(error));
    DescribedGroup::default().with_group_id(id).with_error_code(code).with_error_message(message)
}

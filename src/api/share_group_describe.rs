//! ShareGroupDescribe: the members of share groups, and the partitions that they read.

use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};

use super::error_fields::code_and_message;
use super::{Context, group_ids};
use crate::protocol::ResourceType::Group;

pub async fn handle(
    context: &Context,
    request: ShareGroupDescribeRequest,
    _version: i16,
) -> ShareGroupDescribeResponse {
    let outcomes =
        group_ids::describe_each(context, true, request.group_ids, |groups, turn, id| {
            groups.describe_share_group(&id, turn.image)
        });
    let (outcomes, access) = (outcomes.await, context.access());
    let groups = outcomes.into_iter().map(|(id, outcome)| {
        let visible = outcome.and_then(|group| {
            let topics = group.members.iter().flat_map(|it| &it.assignment.topic_partitions);
            group_ids::check_topics(&access, topics.map(|topic| &topic.topic_name))?;
            let asked = request.include_authorized_operations;
            Ok(group.with_authorized_operations(access.operations(asked, Group, &id)))
        });
        let described = visible.unwrap_or_else(|error| {
            let (code, message) = code_and_message(Some(error));
            DescribedGroup::default().with_error_code(code).with_error_message(message)
        });
        described.with_group_id(id)
    });
    ShareGroupDescribeResponse::default().with_groups(groups.collect())
}

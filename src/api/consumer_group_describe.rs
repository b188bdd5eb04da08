//! ConsumerGroupDescribe: the members of consumer groups, with what they have and should have.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId,
};

use super::access::Access;
use super::error_fields::code_and_message;
use super::{Context, group_ids};
use crate::protocol::AclOperation::Describe;
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};

pub async fn handle(
    context: &Context,
    request: ConsumerGroupDescribeRequest,
    _version: i16,
) -> ConsumerGroupDescribeResponse {
    let enabled = context.shard.config().consumer_groups.enabled;
    let outcomes =
        group_ids::describe_each(context, enabled, request.group_ids, |groups, turn, id| {
            groups.describe_consumer_group(&id, turn)
        })
        .await;
    let access = context.access();
    let groups = outcomes.into_iter().map(|(id, outcome)| match outcome {
        Ok(group) if !may_see_topics(&access, &group) => {
            let message = "The group has a topic that the ACLs do not allow to be described.";
            refusal(id, ApiError::new(ResponseError::TopicAuthorizationFailed, message))
        }
        Ok(group) => {
            let asked = request.include_authorized_operations;
            group.with_authorized_operations(access.operations(asked, Group, &id)).with_group_id(id)
        }
        Err(error) => refusal(id, error),
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}

fn may_see_topics(access: &Access, group: &DescribedGroup) -> bool {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    topics.all(|topic| access.check(Describe, Topic, &topic.topic_name).is_ok())
}

fn refusal(id: GroupId, error: ApiError) -> DescribedGroup {
    let (code, message) = code_and_message(Some(error));
    DescribedGroup::default().with_group_id(id).with_error_code(code).with_error_message(message)
}

//! ConsumerGroupDescribe: the members of consumer groups, with what they have and should have.

use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, TopicName,
};

use super::error_fields::code_and_message;
use super::{Context, group_ids};
use crate::protocol::ResourceType::Group;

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
    let groups = outcomes.into_iter().map(|(id, outcome)| {
        let visible = outcome.and_then(|group| {
            group_ids::check_topics(&access, topics_of(&group))?;
            let asked = request.include_authorized_operations;
            Ok(group.with_authorized_operations(access.operations(asked, Group, &id)))
        });
        let described = visible.unwrap_or_else(|error| {
            let (code, message) = code_and_message(Some(error));
            DescribedGroup::default().with_error_code(code).with_error_message(message)
        });
        described.with_group_id(id)
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}

fn topics_of(group: &DescribedGroup) -> impl Iterator<Item = &TopicName> {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    assignments.flat_map(|assignment| &assignment.topic_partitions).map(|topic| &topic.topic_name)
}

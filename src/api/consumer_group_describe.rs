//! ConsumerGroupDescribe: the members of consumer groups, with what they have and should have.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId,
};

use super::access::Access;
use super::error_fields::code_and_message;
use super::{Context, group_ids};
use crate::coordinator::group::Groups;
use crate::coordinator::run_each;
use crate::protocol::AclOperation::Describe;
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};

pub async fn handle(
    context: &Context,
    request: ConsumerGroupDescribeRequest,
    _version: i16,
) -> ConsumerGroupDescribeResponse {
    let enabled = context.shard.config().consumer_groups.enabled;
    let (access, mut ids, mut groups) = (context.access(), Vec::new(), Vec::new());
    // Each repeat would be answered with all of the group's members again.
    for id in BTreeSet::from_iter(request.group_ids) {
        let served = enabled.then_some(()).ok_or(ResponseError::UnsupportedVersion);
        match served.and_then(|()| access.check(Describe, Group, &id)).and(group_ids::check(&id)) {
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
    for (id, outcome) in ids.into_iter().zip(outcomes.await) {
        groups.push(match outcome.map_err(ApiError::from).flatten() {
            Ok(group) if !may_see_topics(&access, &group) => {
                let message = "The group has a topic that the ACLs do not allow to be described.";
                refusal(id, ApiError::new(ResponseError::TopicAuthorizationFailed, message))
            }
            Ok(group) => {
                let asked = request.include_authorized_operations;
                group
                    .with_authorized_operations(access.operations(asked, Group, &id))
                    .with_group_id(id)
            }
            Err(error) => refusal(id, error),
        });
    }
    ConsumerGroupDescribeResponse::default().with_groups(groups)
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

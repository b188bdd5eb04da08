//! StreamsGroupDescribe: the topologies of streams groups, and their members' tasks.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::streams_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    GroupId, StreamsGroupDescribeRequest, StreamsGroupDescribeResponse,
};

use super::access::Access;
use super::error_fields::code_and_message;
use super::{Context, group_ids};
use crate::protocol::AclOperation::Describe;
use crate::protocol::ApiError;
use crate::protocol::ResourceType::{Group, Topic};

const DESCRIPTION_NOT_STORED: i8 = 1;

pub async fn handle(
    context: &Context,
    request: StreamsGroupDescribeRequest,
    _version: i16,
) -> StreamsGroupDescribeResponse {
    let enabled = context.shard.config().streams_groups.enabled;
    let outcomes =
        group_ids::describe_each(context, enabled, request.group_ids, |groups, turn, id| {
            groups.describe_streams_group(&id, turn)
        })
        .await;
    let access = context.access();
    let groups = outcomes.into_iter().map(|(id, outcome)| match outcome {
        Ok(group) if !may_see_topics(&access, &group) => {
            let message = "The group has a topic that the ACLs do not allow to be described.";
            refusal(id, ApiError::new(ResponseError::TopicAuthorizationFailed, message))
        }
        Ok(group) => {
            let status =
                if request.include_topology_description { DESCRIPTION_NOT_STORED } else { 0 };
            let asked = request.include_authorized_operations;
            group
                .with_topology_description_status(status)
                .with_authorized_operations(access.operations(asked, Group, &id))
                .with_group_id(id)
        }
        Err(error) => refusal(id, error),
    });
    StreamsGroupDescribeResponse::default().with_groups(groups.collect())
}

fn may_see_topics(access: &Access, group: &DescribedGroup) -> bool {
    let parts = group.topology.iter().flat_map(|topology| topology.subtopologies.iter().flatten());
    let mut names = parts.flat_map(|part| {
        let internal = part.repartition_source_topics.iter().chain(&part.state_changelog_topics);
        let named = part.source_topics.iter().chain(&part.repartition_sink_topics);
        named.chain(internal.map(|topic| &topic.name))
    });
    names.all(|name| access.check(Describe, Topic, name).is_ok())
}

fn refusal(id: GroupId, error: ApiError) -> DescribedGroup {
    let (code, message) = code_and_message(Some(error));
    DescribedGroup::default().with_group_id(id).with_error_code(code).with_error_message(message)
}

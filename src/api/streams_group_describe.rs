//! StreamsGroupDescribe: the topologies of streams groups, and their members' tasks.

use kafka_protocol::messages::streams_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{
    StreamsGroupDescribeRequest, StreamsGroupDescribeResponse, TopicName,
};

use super::error_fields::code_and_message;
use super::{Context, group_ids};
use crate::protocol::ResourceType::Group;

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
    let groups = outcomes.into_iter().map(|(id, outcome)| {
        let visible = outcome.and_then(|group| {
            group_ids::check_topics(&access, topics_of(&group))?;
            let asked = request.include_authorized_operations;
            let status =
                if request.include_topology_description { DESCRIPTION_NOT_STORED } else { 0 };
            Ok(group
                .with_topology_description_status(status)
                .with_authorized_operations(access.operations(asked, Group, &id)))
        });
        let described = visible.unwrap_or_else(|error| {
            let (code, message) = code_and_message(Some(error));
            DescribedGroup::default().with_error_code(code).with_error_message(message)
        });
        described.with_group_id(id)
    });
    StreamsGroupDescribeResponse::default().with_groups(groups.collect())
}

fn topics_of(group: &DescribedGroup) -> impl Iterator<Item = &TopicName> {
    let parts = group.topology.iter().flat_map(|topology| topology.subtopologies.iter().flatten());
    parts.flat_map(|part| {
        let internal = part.repartition_source_topics.iter().chain(&part.state_changelog_topics);
        let named = part.source_topics.iter().chain(&part.repartition_sink_topics);
        named.chain(internal.map(|topic| &topic.name))
    })
}

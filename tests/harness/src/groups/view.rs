//! What a broker says of a group.

use std::collections::BTreeMap;

use anyhow::Result;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, FindCoordinatorRequest, GroupId, OffsetFetchRequest,
    OffsetFetchResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::Partition;
use crate::Client;
use crate::classic::describe_groups;
use crate::requests::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupView {
    /// `classic` or `consumer`.
    pub protocol: &'static str,
    pub state: String,
    pub assignor: String,
    pub member_ids: Vec<String>,
}

/// For versions 8 and 9: all of a group's offsets.
pub fn offset_fetch(group: &str) -> OffsetFetchRequest {
    let group = OffsetFetchRequestGroup::default().with_group_id(GroupId(text(group)));
    OffsetFetchRequest::default().with_groups(vec![group.with_topics(None)])
}

/// The offsets in the reply to [`offset_fetch`], or its error code.
pub fn offsets_in(mut reply: OffsetFetchResponse) -> Result<BTreeMap<Partition, i64>, i16> {
    let group = reply.groups.remove(0);
    let offsets = group.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| match partition.error_code {
            0 => Ok((
                (topic.name.to_string(), partition.partition_index),
                partition.committed_offset,
            )),
            code => Err(code),
        })
    });
    if group.error_code == 0 { offsets.collect() } else { Err(group.error_code) }
}

impl Client {
    /// The id of a group's coordinator, if it has one now.
    pub fn coordinator(&mut self, group: &str) -> Result<Option<i32>> {
        let reply = self.call(3, &FindCoordinatorRequest::default().with_key(text(group)))?;
        Ok((reply.error_code == 0).then_some(reply.node_id.0))
    }

    /// `None` unless this broker coordinates the group.
    pub fn offsets(&mut self, group: &str) -> Result<Option<BTreeMap<Partition, i64>>> {
        Ok(offsets_in(self.call(8, &offset_fetch(group))?).ok())
    }

    /// `None` unless this broker coordinates the group, and it exists.
    pub fn group(&mut self, group: &str) -> Result<Option<GroupView>> {
        let found = self.call(6, &describe_groups(&[group]))?.groups.remove(0);
        if found.error_code == 0 {
            let members = found.members.iter().map(|member| &member.member_id);
            return Ok(Some(view("classic", &found.group_state, &found.protocol_data, members)));
        }
        let request =
            ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group).into()]);
        let found = self.call(1, &request)?.groups.remove(0);
        let members = found.members.iter().map(|member| &member.member_id);
        let view = view("consumer", &found.group_state, &found.assignor_name, members);
        Ok((found.error_code == 0).then_some(view))
    }
}

fn view<'a>(
    protocol: &'static str,
    state: &str,
    assignor: &str,
    members: impl Iterator<Item = &'a StrBytes>,
) -> GroupView {
    let member_ids = members.map(ToString::to_string).collect();
    GroupView { protocol, state: state.into(), assignor: assignor.into(), member_ids }
}

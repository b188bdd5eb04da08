//! A group's state and members, whatever its protocol.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::ResponseError::{GroupIdNotFound, UnsupportedVersion};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribeGroupsRequest,
    DescribeGroupsResponse, ShareGroupDescribeRequest, ShareGroupDescribeResponse,
    StreamsGroupDescribeRequest, StreamsGroupDescribeResponse, TopicName,
};
use kafka_protocol::protocol::{Request, StrBytes};

use super::coordinator::Group;
use crate::cli::client::{PartitionName, Refusal, check, refused_with, sole};
use crate::protocol::{Malformed, Reader};

const SHARE: &str = "share";

pub struct Description {
    /// The rebalance protocol.
    pub kind: &'static str,
    pub state: String,
    pub assignor: String,
    pub members: Vec<Member>,
}

pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub partitions: Vec<PartitionName>,
}

impl Description {
    fn new(kind: &'static str, state: &str, assignor: &str, members: Vec<Member>) -> Self {
        Self { kind, state: state.into(), assignor: assignor.into(), members }
    }

    pub fn is_share_group(&self) -> bool {
        self.kind == SHARE
    }
}

impl Member {
    fn new(
        [id, client_id, host]: [&str; 3],
        instance_id: Option<&StrBytes>,
        partitions: Vec<PartitionName>,
    ) -> Self {
        Self {
            id: id.into(),
            instance_id: instance_id.map(StrBytes::to_string),
            client_id: client_id.into(),
            host: host.trim_start_matches('/').into(),
            partitions,
        }
    }
}

impl Group<'_> {
    /// Each protocol has a request of its own, which finds no group of another.
    pub async fn describe(&self) -> Result<Description> {
        let ids = || vec![self.id.clone()];
        let consumer = ConsumerGroupDescribeRequest::default().with_group_ids(ids());
        let classic = DescribeGroupsRequest::default().with_groups(ids());
        let share = ShareGroupDescribeRequest::default().with_group_ids(ids());
        let streams = StreamsGroupDescribeRequest::default().with_group_ids(ids());
        let mut found = None;
        self.look(&mut found, &consumer, read_consumer_group).await?;
        self.look(&mut found, &classic, read_classic_group).await?;
        self.look(&mut found, &share, read_share_group).await?;
        self.look(&mut found, &streams, read_streams_group).await?;
        Ok(found.ok_or(Refusal::from(GroupIdNotFound))?)
    }

    async fn look<R: Request>(
        &self,
        found: &mut Option<Description>,
        request: &R,
        read: fn(R::Response) -> Result<Description>,
    ) -> Result<()> {
        if found.is_none() && self.cluster.version::<R>().is_some() {
            match self.ask(request, read).await {
                Err(error) if refused_with(&error, GroupIdNotFound) => {}
                Err(error) if refused_with(&error, UnsupportedVersion) => {}
                described => *found = Some(described?),
            }
        }
        Ok(())
    }
}

fn named(topic: &TopicName, indexes: &[i32]) -> Vec<PartitionName> {
    indexes.iter().map(|&index| (topic.to_string(), index)).collect()
}

fn read_consumer_group(response: ConsumerGroupDescribeResponse) -> Result<Description> {
    let group = sole(response.groups)?;
    check(group.error_code, &group.error_message)?;
    let members = group.members.iter().map(|it| {
        let topics = it.assignment.topic_partitions.iter();
        let partitions = topics.flat_map(|topic| named(&topic.topic_name, &topic.partitions));
        let names = [&*it.member_id, &it.client_id, &it.client_host];
        Member::new(names, it.instance_id.as_ref(), partitions.collect())
    });
    Ok(Description::new("consumer", &group.group_state, &group.assignor_name, members.collect()))
}

fn read_classic_group(response: DescribeGroupsResponse) -> Result<Description> {
    let group = sole(response.groups)?;
    check(group.error_code, &None)?;
    if &*group.group_state == "Dead" {
        return Err(Refusal::from(GroupIdNotFound).into());
    }
    let is_of_consumers = &*group.protocol_type == "consumer";
    let members = group.members.iter().map(|it| {
        // It is empty during a rebalance.
        let partitions = read_assignment(&it.member_assignment).ok().filter(|_| is_of_consumers);
        let names = [&*it.member_id, &it.client_id, &it.client_host];
        Member::new(names, it.group_instance_id.as_ref(), partitions.unwrap_or_default())
    });
    Ok(Description::new("classic", &group.group_state, &group.protocol_data, members.collect()))
}

/// Every version of a consumer's assignment begins so.
fn read_assignment(bytes: &Bytes) -> Result<Vec<PartitionName>, Malformed> {
    let reader = &mut Reader::new(bytes, false);
    let _version = reader.i16()?;
    let topics: Vec<Vec<_>> = reader.array(|reader| {
        let name: String = reader.owned_string()?;
        reader.array(|reader| Ok((name.clone(), reader.i32()?)))
    })?;
    Ok(topics.concat())
}

fn read_share_group(response: ShareGroupDescribeResponse) -> Result<Description> {
    let group = sole(response.groups)?;
    check(group.error_code, &group.error_message)?;
    let members = group.members.iter().map(|it| {
        let topics = it.assignment.topic_partitions.iter();
        let partitions = topics.flat_map(|topic| named(&topic.topic_name, &topic.partitions));
        Member::new([&it.member_id, &it.client_id, &it.client_host], None, partitions.collect())
    });
    Ok(Description::new(SHARE, &group.group_state, &group.assignor_name, members.collect()))
}

/// An active task reads the partition of its number in each topic of its subtopology.
fn read_streams_group(response: StreamsGroupDescribeResponse) -> Result<Description> {
    let group = sole(response.groups)?;
    check(group.error_code, &group.error_message)?;
    let subtopologies = group.topology.iter().flat_map(|it| it.subtopologies.iter().flatten());
    let inputs = BTreeMap::from_iter(subtopologies.map(|it| {
        let repartitioned = it.repartition_source_topics.iter().map(|topic| &topic.name);
        (&it.subtopology_id, Vec::from_iter(it.source_topics.iter().chain(repartitioned)))
    }));
    let members = group.members.iter().map(|it| {
        let partitions = it.assignment.active_tasks.iter().flat_map(|tasks| {
            let topics = inputs.get(&tasks.subtopology_id).into_iter().flatten();
            topics.flat_map(|topic| named(topic, &tasks.partitions))
        });
        let names = [&*it.member_id, &it.client_id, &it.client_host];
        Member::new(names, it.instance_id.as_ref(), partitions.collect())
    });
    let assignor = group.assignor_name.as_deref().unwrap_or_default();
    Ok(Description::new("streams", &group.group_state, assignor, members.collect()))
}

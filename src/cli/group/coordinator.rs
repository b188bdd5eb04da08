//! What is asked of a group's coordinator.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use kafka_protocol::ResponseError::{GroupIdNotFound, UnsupportedVersion};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    BrokerId, ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetFetchRequest,
};
use kafka_protocol::protocol::Request;

use crate::cli::client::{
    Cluster, PartitionName, Refusal, by_topic, check, refused_with, sole, text,
};
use crate::protocol::{Malformed, Reader};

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

pub struct Group<'a> {
    cluster: &'a Cluster,
    id: GroupId,
    coordinator: Cell<Option<BrokerId>>,
}

impl<'a> Group<'a> {
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        Self { cluster, id: text(name).into(), coordinator: Cell::new(None) }
    }

    async fn find_coordinator(&self) -> Result<BrokerId> {
        let request = FindCoordinatorRequest::default().with_key(self.id.0.clone());
        let found = self.cluster.call(&request).await?;
        check(found.error_code, &None)?;
        self.cluster.note_broker(found.node_id, &found.host, found.port);
        Ok(found.node_id)
    }

    async fn ask<R: Request, T>(
        &self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        let attempt = async || {
            let coordinator = match self.coordinator.take() {
                Some(known) => known,
                None => self.find_coordinator().await?,
            };
            let answer = read(self.cluster.call_broker(coordinator, request).await?)?;
            self.coordinator.set(Some(coordinator));
            Ok(answer)
        };
        self.cluster.retrying(attempt).await
    }

    pub async fn describe(&self) -> Result<Description> {
        if self.cluster.version::<ConsumerGroupDescribeRequest>().is_some() {
            match self.describe_as_consumer_group().await {
                Err(error)
                    if refused_with(&error, GroupIdNotFound)
                        || refused_with(&error, UnsupportedVersion) => {}
                outcome => return outcome,
            }
        }
        self.describe_as_classic_group().await
    }

    async fn describe_as_consumer_group(&self) -> Result<Description> {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![self.id.clone()]);
        self.ask(&request, |response| {
            let group = sole(response.groups)?;
            check(group.error_code, &group.error_message)?;
            let members = group.members.into_iter().map(|member| Member {
                id: member.member_id.to_string(),
                instance_id: member.instance_id.map(|id| id.to_string()),
                client_id: member.client_id.to_string(),
                host: member.client_host.trim_start_matches('/').into(),
                partitions: (member.assignment.topic_partitions.iter())
                    .flat_map(|it| it.partitions.iter().map(|&n| (it.topic_name.to_string(), n)))
                    .collect(),
            });
            let (state, assignor) =
                (group.group_state.to_string(), group.assignor_name.to_string());
            Ok(Description { kind: "consumer", state, assignor, members: members.collect() })
        })
        .await
    }

    async fn describe_as_classic_group(&self) -> Result<Description> {
        let request = DescribeGroupsRequest::default().with_groups(vec![self.id.clone()]);
        self.ask(&request, |response| {
            let group = sole(response.groups)?;
            check(group.error_code, &None)?;
            if &*group.group_state == "Dead" {
                return Err(Refusal::from(GroupIdNotFound).into());
            }
            let is_of_consumers = &*group.protocol_type == "consumer";
            let members = group.members.into_iter().map(|member| Member {
                id: member.member_id.to_string(),
                instance_id: member.group_instance_id.map(|id| id.to_string()),
                client_id: member.client_id.to_string(),
                host: member.client_host.trim_start_matches('/').into(),
                // It is empty during a rebalance.
                partitions: (read_assignment(&member.member_assignment).ok())
                    .filter(|_| is_of_consumers)
                    .unwrap_or_default(),
            });
            let (state, assignor) =
                (group.group_state.to_string(), group.protocol_data.to_string());
            Ok(Description { kind: "classic", state, assignor, members: members.collect() })
        })
        .await
    }

    pub async fn committed_offsets(&self) -> Result<BTreeMap<PartitionName, i64>> {
        let request =
            OffsetFetchRequest::default().with_group_id(self.id.clone()).with_topics(None);
        self.ask(&request, |response| {
            check(response.error_code, &None)?;
            let mut offsets = BTreeMap::new();
            for topic in response.topics {
                for partition in topic.partitions {
                    check(partition.error_code, &None)?;
                    let name = (topic.name.to_string(), partition.partition_index);
                    offsets.insert(name, partition.committed_offset);
                }
            }
            offsets.retain(|_, offset| *offset >= 0);
            Ok(offsets)
        })
        .await
    }

    /// As no member, which the coordinator allows only while the group has none. Each offset
    /// succeeds or fails by itself, so it also returns whether each took effect, where that is known.
    pub async fn commit(
        &self,
        offsets: &BTreeMap<PartitionName, i64>,
    ) -> (BTreeMap<PartitionName, bool>, Result<()>) {
        let partitions = offsets.iter().map(|((name, index), &offset)| {
            let partition = OffsetCommitRequestPartition::default().with_partition_index(*index);
            (&**name, partition.with_committed_offset(offset))
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            OffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(self.id.clone())
            .with_topics(topics.collect());
        let effects = RefCell::new(BTreeMap::new());
        let committing = self.ask(&request, |response| {
            let mut outcome = Ok(());
            for topic in &response.topics {
                for partition in &topic.partitions {
                    let checked = check(partition.error_code, &None);
                    // After an error that may pass, such as a timeout, the offset may yet be stored.
                    if !checked.as_ref().is_err_and(|refusal| refusal.code.is_retriable()) {
                        let name = (topic.name.to_string(), partition.partition_index);
                        *effects.borrow_mut().entry(name).or_default() |= checked.is_ok();
                    }
                    outcome =
                        outcome.and(checked.with_context(|| format!("topic {:?}", &**topic.name)));
                }
            }
            outcome
        });
        let outcome = committing.await;
        (effects.take(), outcome)
    }

    pub async fn delete(&self) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone()]);
        self.ask(&request, |response| Ok(check(sole(response.results)?.error_code, &None)?)).await
    }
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

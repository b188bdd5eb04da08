//! Where a group stands in its partitions: its committed offsets, or a share group's start offsets.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest, OffsetCommitRequest,
    OffsetFetchRequest,
};
use kafka_protocol::protocol::Request;

use super::coordinator::Group;
use crate::cli::client::{PartitionName, by_topic, check, sole};

#[derive(Clone, Copy)]
pub struct Mark {
    pub offset: i64,
    /// Only a share group's coordinator says, since records after the offset may be done with.
    pub lag: Option<i64>,
}

pub type Marks = BTreeMap<PartitionName, Mark>;

/// Whether each offset took effect, where that is known, and the first failure.
pub type Effects = (BTreeMap<PartitionName, bool>, Result<()>);

impl Group<'_> {
    pub async fn marks(&self, is_share_group: bool) -> Result<Marks> {
        let mut marks = match is_share_group {
            true => self.start_offsets().await?,
            false => self.committed_offsets().await?,
        };
        marks.retain(|_, mark| mark.offset >= 0);
        Ok(marks)
    }

    async fn committed_offsets(&self) -> Result<Marks> {
        let request =
            OffsetFetchRequest::default().with_group_id(self.id.clone()).with_topics(None);
        self.ask(&request, |response| {
            check(response.error_code, &None)?;
            let mut marks = Marks::new();
            for topic in response.topics {
                for partition in topic.partitions {
                    check(partition.error_code, &None)?;
                    let mark = Mark { offset: partition.committed_offset, lag: None };
                    marks.insert((topic.name.to_string(), partition.partition_index), mark);
                }
            }
            Ok(marks)
        })
        .await
    }

    async fn start_offsets(&self) -> Result<Marks> {
        let group = DescribeShareGroupOffsetsRequestGroup::default().with_group_id(self.id.clone());
        let request =
            DescribeShareGroupOffsetsRequest::default().with_groups(vec![group.with_topics(None)]);
        self.ask(&request, |response| {
            let group = sole(response.groups)?;
            check(group.error_code, &group.error_message)?;
            let mut marks = Marks::new();
            for topic in group.topics {
                for partition in topic.partitions {
                    check(partition.error_code, &partition.error_message)?;
                    let lag = Some(partition.lag).filter(|&lag| lag >= 0);
                    let name = (topic.topic_name.to_string(), partition.partition_index);
                    marks.insert(name, Mark { offset: partition.start_offset, lag });
                }
            }
            Ok(marks)
        })
        .await
    }

    /// As no member, which the coordinator allows only while the group has none.
    pub async fn commit(&self, offsets: &BTreeMap<PartitionName, i64>) -> Effects {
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
        self.apply(&request, |response| {
            let codes = response.topics.iter().flat_map(|topic| {
                let partitions = topic.partitions.iter();
                partitions.map(|it| ((topic.name.to_string(), it.partition_index), it.error_code))
            });
            Ok(codes.collect())
        })
        .await
    }

    /// Of a share group without members, which forgets all its deliveries.
    pub async fn restart_at(&self, offsets: &BTreeMap<PartitionName, i64>) -> Effects {
        let partitions = offsets.iter().map(|((name, index), &offset)| {
            let partition = AlterShareGroupOffsetsRequestPartition::default();
            (&**name, partition.with_partition_index(*index).with_start_offset(offset))
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            let topic = AlterShareGroupOffsetsRequestTopic::default();
            topic.with_topic_name(name).with_partitions(partitions)
        });
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(self.id.clone())
            .with_topics(topics.collect());
        self.apply(&request, |response| {
            check(response.error_code, &response.error_message)?;
            let codes = response.responses.iter().flat_map(|topic| {
                let name = |index| (topic.topic_name.to_string(), index);
                topic.partitions.iter().map(move |it| (name(it.partition_index), it.error_code))
            });
            Ok(codes.collect())
        })
        .await
    }

    /// Each offset succeeds or fails by itself.
    async fn apply<R: Request>(
        &self,
        request: &R,
        error_codes: impl Fn(R::Response) -> Result<Vec<(PartitionName, i16)>>,
    ) -> Effects {
        let effects = RefCell::new(BTreeMap::new());
        let applying = self.ask(request, |response| {
            let mut outcome = Ok(());
            for (partition, error_code) in error_codes(response)? {
                let checked = check(error_code, &None);
                // After an error that may pass, such as a timeout, the offset may yet be stored.
                if !checked.as_ref().is_err_and(|refusal| refusal.code.is_retriable()) {
                    *effects.borrow_mut().entry(partition.clone()).or_default() |= checked.is_ok();
                }
                outcome = outcome.and(checked.with_context(|| format!("topic {:?}", partition.0)));
            }
            outcome
        });
        let outcome = applying.await;
        (effects.take(), outcome)
    }
}

//! Topics and their leaders, from Metadata.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use uuid::Uuid;

use super::{Cluster, Refusal, check, refused_with, sole, topic_name};
use crate::cli::output::count;
use crate::runtime;

/// How often a command that runs on looks for new partitions.
pub const METADATA_MAX_AGE: Duration = Duration::from_secs(60);

/// How long a broker may take to hear of a new topic.
const NEWS_DELAY: Duration = Duration::from_secs(3);
const NEWS_POLL: Duration = Duration::from_millis(50);

pub struct Topic {
    pub name: String,
    /// Nil if the broker is too old to tell.
    pub id: Uuid,
    pub is_internal: bool,
    /// In order.
    pub partitions: Vec<MetadataResponsePartition>,
}

impl Topic {
    fn read(mut topic: MetadataResponseTopic) -> Result<Self> {
        let name = topic.name.map(|name| name.to_string()).unwrap_or_default();
        check(topic.error_code, &None).with_context(|| format!("topic {name:?}"))?;
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        let (id, is_internal) = (topic.topic_id, topic.is_internal);
        Ok(Self { name, id, is_internal, partitions: topic.partitions })
    }

    pub fn partition(&self, index: i32) -> Result<&MetadataResponsePartition> {
        usize::try_from(index).ok().and_then(|index| self.partitions.get(index)).with_context(
            || {
                let partitions = count(self.partitions.len(), "partition");
                format!(
                    "{:?} has no partition {index}: it has {partitions}, counted from 0",
                    self.name
                )
            },
        )
    }

    pub fn leader(&self, index: i32) -> Result<BrokerId> {
        // A broker that is behind may not know a new partition.
        let leader = self.partition(index).ok().map(|it| it.leader_id).filter(|id| id.0 >= 0);
        leader
            .ok_or(Refusal::from(ResponseError::LeaderNotAvailable))
            .with_context(|| format!("partition {index} of {:?}", self.name))
    }

    /// The given partitions, or with none given all.
    pub fn select(&self, indexes: &[i32]) -> Result<Vec<i32>> {
        indexes.iter().try_for_each(|&index| self.partition(index).map(drop))?;
        Ok(if indexes.is_empty() {
            (0..self.partitions.len() as i32).collect()
        } else {
            indexes.into()
        })
    }
}

fn metadata_request(names: Option<&[&str]>, may_create: bool) -> MetadataRequest {
    let named = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    MetadataRequest::default()
        .with_topics(names.map(|names| names.iter().map(named).collect()))
        .with_allow_auto_topic_creation(may_create)
}

impl Cluster {
    /// One attempt. `None` is every topic.
    pub(super) async fn metadata(
        &self,
        names: Option<&[&str]>,
        may_create: bool,
    ) -> Result<MetadataResponse> {
        let response = self.call(&metadata_request(names, may_create)).await?;
        self.brokers.borrow_mut().clear();
        for broker in &response.brokers {
            self.note_broker(broker.node_id, &broker.host, broker.port);
        }
        Ok(response)
    }

    /// By name. `None` is every topic that the user may see.
    pub async fn topics(&self, names: Option<&[&str]>) -> Result<Vec<Topic>> {
        let mut topics: Vec<_> = self.retrying(async || self.topics_now(names).await).await?;
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(topics)
    }

    pub(super) async fn topics_now(&self, names: Option<&[&str]>) -> Result<Vec<Topic>> {
        self.metadata(names, false).await?.topics.into_iter().map(Topic::read).collect()
    }

    pub async fn topic(&self, name: &str) -> Result<Topic> {
        sole(self.topics(Some(&[name])).await?)
    }

    /// For a topic that should exist, or that the brokers may create.
    pub async fn expected_topic(&self, name: &str, may_create: bool) -> Result<Topic> {
        let deadline = runtime::now() + NEWS_DELAY;
        let look =
            async || Topic::read(sole(self.metadata(Some(&[name]), may_create).await?.topics)?);
        loop {
            match self.retrying(look).await {
                Err(error)
                    if refused_with(&error, ResponseError::UnknownTopicOrPartition)
                        && runtime::now() < deadline => {}
                outcome => return outcome,
            }
            runtime::sleep(NEWS_POLL).await;
        }
    }

    /// Brings the leaders up to date. Partitions are only ever added.
    pub async fn refresh(&self, known: &mut Topic) -> Result<()> {
        let topic = self.expected_topic(&known.name, false).await?;
        ensure!(topic.id == known.id, "{:?} has been deleted and created anew", known.name);
        if topic.partitions.len() >= known.partitions.len() {
            *known = topic;
        }
        Ok(())
    }

    /// Gives every broker a moment to hear of a change that is final, so that the user's next
    /// command sees it. No partitions mean no topic.
    pub async fn await_partition_count(&self, name: &str, is_wanted: impl Fn(usize) -> bool) {
        let request = metadata_request(Some(&[name]), false);
        let is_behind = |response: MetadataResponse| {
            response.topics.first().is_some_and(|topic| !is_wanted(topic.partitions.len()))
        };
        let polls = self.brokers().into_iter().map(async |broker| {
            while self.call_broker(broker, &request).await.is_ok_and(is_behind) {
                runtime::sleep(NEWS_POLL).await;
            }
        });
        runtime::timeout(NEWS_DELAY, futures::future::join_all(polls)).await;
    }
}

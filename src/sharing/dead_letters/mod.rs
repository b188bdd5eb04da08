//! Putting the records that a group has given up in its dead-letter topic.
//!
//! A record is archived only once its letter is committed there, however long that takes. A change of
//! leader in between can post a letter twice.

mod letters;
mod mailing;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::protocol::StrBytes;

pub use self::mailing::Mailing;

use super::partition::DeadLetters;
use super::queue::Queue;
use super::upkeep::Backoff;
use crate::config::DeadLetterConfig;
use crate::protocol::TopicKey;
use crate::runtime;
use crate::shard::{LocalRoute, Shard};

const TOPIC_SETTING: &str = "errors.deadletterqueue.group.enable";

/// A failure that has lasted for the first is logged, and again after each of the second.
const FIRST_WARNING: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

impl Queue {
    pub(super) async fn post_dead_letters(&self) -> Result<(), ResponseError> {
        loop {
            self.has_dead_letters.wait().await;
            Box::pin(self.post_some()).await?;
            self.tend(runtime::now());
        }
    }

    async fn post_some(&self) -> Result<(), ResponseError> {
        let (mut backoff, mut warn_at) = (Backoff::new(), runtime::now() + FIRST_WARNING);
        loop {
            let waiting = Vec::from_iter(self.partition.borrow().dead_letters());
            // No letter may tell of a rejection that a change of leader could take back.
            let version = self.partition.borrow().version();
            self.committed(version).await?;
            let config = self.config().dead_letters.clone().filter(|_| !waiting.is_empty());
            let Some(config) = config else { return Ok(()) };
            let Err(reason) = self.post(&config, &waiting).await else { return Ok(()) };
            if runtime::now() >= warn_at {
                warn_at = runtime::now() + WARNING_INTERVAL;
                tracing::warn!(
                    "The share group {:?} cannot use its dead-letter topic {:?}: {reason:#}. Its \
                     records wait, and hold up their partition, until it can or has no such topic",
                    self.key.group(),
                    config.topic
                );
            }
            backoff.pause().await;
        }
    }

    /// As many of the first as fit in a batch.
    async fn post(&self, config: &DeadLetterConfig, waiting: &[DeadLetters]) -> Result<()> {
        let route = destination(&self.shard, config).await?;
        let max_bytes = route.config.max_message_bytes;
        let (batch, end) = letters::write(self, waiting, config.copies_records, max_bytes).await?;
        let index = self.key.partition.index % route.owners.len() as i32;
        Mailing::new(route.locate(index)?.0, &batch).send(&self.shard).await?;
        let posted = waiting.iter().map(|it| it.offsets.start..it.offsets.end.min(end));
        self.partition.borrow_mut().archive(posted.take_while(|offsets| !offsets.is_empty()));
        Ok(())
    }
}

async fn destination(shard: &Shard, config: &DeadLetterConfig) -> Result<LocalRoute> {
    let prefix = &config.required_prefix;
    ensure!(
        config.topic.starts_with(prefix),
        "errors.deadletterqueue.topic.name.prefix wants it to begin with {prefix:?}"
    );
    let name = StrBytes::from_string(config.topic.clone());
    let key = TopicKey::Name(name.clone());
    if config.creates_topic && shard.route(&key).is_err() {
        create(shard, name).await?;
    }
    let route = shard.route(&key).ok().context("it does not exist")?;
    ensure!(route.config.takes_dead_letters, "it lacks {TOPIC_SETTING}=true");
    Ok(route)
}

async fn create(shard: &Shard, name: StrBytes) -> Result<()> {
    let settings = [(TOPIC_SETTING, "true"), ("message.timestamp.type", "CreateTime")];
    let settings = settings.map(|(name, value)| {
        CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
    });
    let topic = CreatableTopic::default()
        .with_name(name.into())
        .with_num_partitions(-1)
        .with_replication_factor(-1)
        .with_configs(settings.into());
    let request = CreateTopicsRequest::default().with_topics(vec![topic]);
    match shard.controller().create_topics(request).await.pop() {
        Some((_, Err(error))) if error.code != ResponseError::TopicAlreadyExists => {
            bail!("it cannot be created: {:?}", error.message.unwrap_or_default())
        }
        _ => Ok(()),
    }
}

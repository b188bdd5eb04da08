//! `hotspool topic`.

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, Subcommand, value_parser};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
};
use serde_json::json;

use super::client::{
    Cluster, Edit, Isolation, Moves, Position, REQUEST_TIMEOUT_MS, Resource, Topic, check,
    if_allowed, refused_with, sole, text, topic_name,
};
use super::output::{Consent, Format, Table, count, remark};
use super::parse_setting;
use crate::types::uuid_text;

/// Asks for the broker's default.
const DEFAULT: i16 = -1;

/// A setting's source, as DescribeConfigs numbers them.
const SET_ON_TOPIC: i8 = 1;
const BUILT_IN: i8 = 5;

#[derive(Subcommand)]
pub enum TopicCommand {
    /// Lists the topics, with the health of their partitions.
    List {
        /// Includes the internal topics.
        #[arg(short, long)]
        all: bool,
    },
    /// Shows a topic's partitions, their offsets, and its own settings.
    Describe {
        topic: String,
        /// Includes the settings that it inherits.
        #[arg(short, long)]
        all: bool,
    },
    /// Creates a topic.
    Create(Create),
    /// Changes a topic's settings, or adds partitions.
    Alter(Alter),
    /// Deletes topics and all their records.
    Delete {
        #[arg(required = true, value_name = "TOPIC")]
        topics: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Create {
    topic: String,
    /// [default: the broker's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the broker's default.replication.factor]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A setting of the topic. May be repeated.
    #[arg(long, alias = "config", value_name = "KEY=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,
    /// Leaves a topic of that name as it is, rather than fail.
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub struct Alter {
    topic: String,
    /// The new total. Keys then go to other partitions than before.
    #[arg(short, long, group = "change", value_name = "N")]
    partitions: Option<i32>,
    /// May be repeated.
    #[arg(long, group = "change", value_name = "KEY=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,
    /// Puts a setting back to its default. May be repeated.
    #[arg(long, group = "change", value_name = "KEY")]
    unset: Vec<String>,
}

impl TopicCommand {
    pub async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        match self {
            Self::List { all } => list(cluster, all, format).await,
            Self::Describe { topic, all } => describe(cluster, &topic, all, format).await,
            Self::Create(create) => create.run(cluster, format).await,
            Self::Alter(alter) => alter.run(cluster, format).await,
            Self::Delete { topics, consent } => delete(cluster, &topics, consent, format).await,
        }
    }
}

pub fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

/// How many partitions are under-replicated, and how many have no leader. As in the metrics, a
/// replica that a move is adding is not missed.
pub fn ailing_partitions(topic: &Topic, moves: &Moves) -> (usize, usize) {
    let all = topic.partitions.iter();
    let under_replicated = all.clone().filter(|partition| {
        let moved = moves.get(&(topic.name.clone(), partition.partition_index));
        let is_added = |id: &&BrokerId| moved.is_some_and(|it| it.adding_replicas.contains(id));
        partition.isr_nodes.len()
            < partition.replica_nodes.iter().filter(|id| !is_added(id)).count()
    });
    (under_replicated.count(), all.filter(|it| it.leader_id.0 < 0).count())
}

async fn list(cluster: &Cluster, all: bool, format: Format) -> Result<()> {
    let mut topics = cluster.topics(None).await?;
    topics.retain(|topic| all || !topic.is_internal);
    // Asking takes a controller and a right on the cluster, so it is done only if it may matter.
    let mut moves = Moves::new();
    if topics.iter().any(|topic| ailing_partitions(topic, &moves).0 > 0) {
        match cluster.moves().await {
            Ok(found) => moves = found,
            Err(error) => remark(format!(
                "hotspool: partitions that are being moved may count as under-replicated: {error:#}"
            )),
        }
    }
    let mut table = Table::new(&["topic", "partitions", "replicas", "under_replicated", "offline"]);
    for topic in &topics {
        // A partition that is being moved has more for a while.
        let replicas = topic.partitions.iter().map(|it| it.replica_nodes.len()).min();
        let (under_replicated, offline) = ailing_partitions(topic, &moves);
        table.add(json!([topic.name, topic.partitions.len(), replicas, under_replicated, offline]));
    }
    format.list(table)
}

async fn describe(cluster: &Cluster, name: &str, all: bool, format: Format) -> Result<()> {
    let topic = cluster.topic(name).await?;
    let led = topic.partitions.iter().filter(|partition| partition.leader_id.0 >= 0);
    let led = led.map(|partition| (name.to_owned(), partition.partition_index)).collect();
    let spans = cluster.locate(&led, Position::End, Isolation::Uncommitted).await?;
    let mut partitions =
        Table::new(&["partition", "leader", "replicas", "in_sync", "start_offset", "end_offset"]);
    for partition in &topic.partitions {
        let span = spans.get(&(name.to_owned(), partition.partition_index));
        partitions.add(json!([
            partition.partition_index,
            span.map(|_| partition.leader_id.0),
            ids(&partition.replica_nodes),
            ids(&partition.isr_nodes),
            span.map(|span| span.start),
            span.map(|span| span.end),
        ]));
    }
    let described = cluster.settings(Resource::Topic(name), None).await;
    let described = if_allowed("settings", described)?.unwrap_or_default();
    let mut settings = Table::new(&["setting", "value", "source"]);
    for setting in described.iter().filter(|it| all || it.config_source == SET_ON_TOPIC) {
        let source = match setting.config_source {
            SET_ON_TOPIC => "topic",
            BUILT_IN => "default",
            _ => "broker",
        };
        settings.add(json!([*setting.name, setting.value.as_deref(), source]));
    }
    let id = uuid_text(topic.id);
    format.report(
        &format!("Topic {name}, id {id}"),
        json!({ "topic": name, "id": id, "internal": topic.is_internal }),
        vec![("partitions", partitions), ("settings", settings)],
    )
}

impl Create {
    async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        let name = &self.topic;
        let settings = self.set.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(self.partitions.unwrap_or(DEFAULT.into()))
            .with_replication_factor(self.replication_factor.unwrap_or(DEFAULT))
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(REQUEST_TIMEOUT_MS);
        let creating = cluster.ask(&request, |response| {
            let result = sole(response.topics)?;
            Ok(check(result.error_code, &result.error_message)?)
        });
        let (sentence, is_new) = match creating.await {
            Ok(()) => (format!("Created the topic {name}."), true),
            Err(error)
                if self.if_not_exists
                    && refused_with(&error, ResponseError::TopicAlreadyExists) =>
            {
                (format!("The topic {name} exists already."), false)
            }
            Err(error) => return Err(error.context(format!("cannot create {name:?}"))),
        };
        cluster.await_partition_count(name, |partitions| partitions > 0).await;
        format.conclude(&sentence, json!({ "topic": name, "created": is_new }))
    }
}

impl Alter {
    async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        let name = &self.topic;
        self.apply(cluster).await.with_context(|| format!("cannot alter {name:?}"))?;
        format.conclude(&format!("Altered the topic {name}."), json!({ "topic": name }))
    }

    async fn apply(&self, cluster: &Cluster) -> Result<()> {
        let set = self.set.iter().map(|(name, value)| (&**name, Edit::Set(value)));
        let changes: Vec<_> =
            set.chain(self.unset.iter().map(|name| (&**name, Edit::Delete))).collect();
        // A mistake in either half leaves the other undone.
        self.add_partitions(cluster, true).await?;
        if !changes.is_empty() {
            cluster.alter_settings(Resource::Topic(&self.topic), &changes).await?;
        }
        self.add_partitions(cluster, false).await
    }

    async fn add_partitions(&self, cluster: &Cluster, validate_only: bool) -> Result<()> {
        let Some(total) = self.partitions else { return Ok(()) };
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name(&self.topic))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_validate_only(validate_only)
            .with_timeout_ms(REQUEST_TIMEOUT_MS);
        let adding = cluster.ask(&request, |response| {
            let result = sole(response.results)?;
            Ok(check(result.error_code, &result.error_message)?)
        });
        adding.await?;
        if !validate_only {
            cluster.await_partition_count(&self.topic, |known| known >= total as usize).await;
        }
        Ok(())
    }
}

async fn delete(
    cluster: &Cluster,
    names: &[String],
    consent: Consent,
    format: Format,
) -> Result<()> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut topics = cluster.topics(Some(&names)).await?;
    topics.dedup_by(|one, other| one.name == other.name);
    let names: Vec<_> = topics.iter().map(|topic| &*topic.name).collect();
    let partitions = count(topics.iter().map(|it| it.partitions.len()).sum::<usize>(), "partition");
    consent.obtain(&format!("delete {} and every record in {partitions}", names.join(", ")))?;
    for (done, name) in names.iter().enumerate() {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(name)])
            .with_timeout_ms(REQUEST_TIMEOUT_MS);
        let deleting = cluster.ask(&request, |response| {
            let result = sole(response.responses)?;
            Ok(check(result.error_code, &result.error_message)?)
        });
        deleting.await.with_context(|| super::cannot_delete(&names, done))?;
        cluster.await_partition_count(name, |partitions| partitions == 0).await;
    }
    format.conclude(&format!("Deleted {}.", names.join(", ")), json!({ "deleted": names }))
}

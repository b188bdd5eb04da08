//! CreateTopics: new topics, and from version 5 all that they were given.

use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::error_fields::{code_and_message, denial};
use crate::config::{self, BrokerConfig, Settings};
use crate::protocol::AclOperation::{Create, DescribeConfigs};
use crate::protocol::ResourceType::Topic;

const FIRST_VERSION_WITH_QUOTA_EXCEEDED: i16 = 6;

pub async fn handle(
    context: &Context,
    mut request: CreateTopicsRequest,
    version: i16,
) -> CreateTopicsResponse {
    let (access, mut outcomes) = (context.access(), Vec::new());
    if !access.allows_on_cluster(Create) {
        request.topics.retain(|topic| {
            let checked = access.check(Create, Topic, &topic.name).map_err(denial);
            checked.map_err(|error| outcomes.push((topic.name.clone(), Err(error)))).is_ok()
        });
    }
    if !request.topics.is_empty() {
        let can_be_refused = version >= FIRST_VERSION_WITH_QUOTA_EXCEEDED;
        outcomes.extend(
            context.mutate(can_be_refused, async |it| it.create_topics(request).await).await,
        );
    }
    let config = context.shard.config();
    // The topics of a large request mostly have the same settings, so they share the text.
    let mut last_described = None;
    let results = outcomes.iter().map(|(name, outcome)| {
        let (code, message) = code_and_message(outcome.as_ref().err().cloned());
        let result = CreatableTopicResult::default()
            .with_name(name.clone())
            .with_error_code(code)
            .with_error_message(message);
        let Ok(topic) = outcome else { return result };
        let result = result.with_topic_id(topic.id.0);
        if !access.allows(DescribeConfigs, Topic, name) {
            return result.with_topic_config_error_code(Topic.denial().code());
        }
        last_described.take_if(|(settings, _)| *settings != &topic.settings);
        let (_, described) = last_described
            .get_or_insert_with(|| (&topic.settings, describe(&config, &topic.settings)));
        result
            .with_num_partitions(topic.partitions.len() as i32)
            .with_replication_factor(topic.partitions[0].replicas.len() as i16)
            .with_configs(Some(described.clone()))
    });
    CreateTopicsResponse::default().with_topics(results.collect())
}

fn describe(config: &BrokerConfig, settings: &Settings) -> Vec<CreatableTopicConfigs> {
    let described = config::describe_topic(config, settings).into_iter().map(|setting| {
        // Unlike DescribeConfigs, this reply gives the topic's own values as they were written.
        let value = settings.get(&setting.name).cloned().or(setting.value);
        CreatableTopicConfigs::default()
            .with_name(setting.name.into())
            .with_value(value.map(StrBytes::from))
            .with_read_only(setting.read_only)
            .with_config_source(setting.source as i8)
            .with_is_sensitive(setting.sensitive)
    });
    described.collect()
}

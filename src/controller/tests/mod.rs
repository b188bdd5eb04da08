mod balancing;
mod brokers;
mod cluster;
mod driver;
mod elections;
mod life_cycle;
mod node;
mod operations;
mod placement;
mod quorum;
mod random_histories;
mod reassignment;
mod tokens;

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::{NameAndId, Outcomes};
use crate::config::BrokerConfig;
use crate::types::TopicId;

fn config(settings: &[(&str, &str)]) -> Arc<BrokerConfig> {
    let settings = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    Arc::new(BrokerConfig::from_settings(settings).unwrap().0)
}

fn name(text: &str) -> TopicName {
    StrBytes::from(text.to_owned()).into()
}

fn by_name(text: &str) -> NameAndId {
    (Some(name(text)), TopicId::default())
}

fn topic(text: &str, partitions: i32) -> CreatableTopic {
    let topic = CreatableTopic::default().with_name(name(text));
    topic.with_num_partitions(partitions).with_replication_factor(-1)
}

fn creating(topics: impl IntoIterator<Item = CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default().with_topics(topics.into_iter().collect())
}

fn errors<Key, T>(outcomes: Outcomes<Key, T>) -> Vec<Option<ResponseError>> {
    outcomes.into_iter().map(|(_, outcome)| outcome.err().map(|error| error.code)).collect()
}

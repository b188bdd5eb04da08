//! Pure: new topics. The checks run in Kafka's order, so that several faults get the same code.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};

use super::draft::{each_distinct, invalid_request};
use super::rules::Rules;
use super::{Draft, Outcomes, leadership, placement};
use crate::config::{self, Settings};
use crate::metadata::{Image, Partition, Placement, Topic, is_internal_topic};
use crate::protocol::ApiError;
use crate::types::limits::MAX_TOPIC_NAME_BYTES;

/// As a count of partitions or replicas: the default, or whatever the assignments say.
const UNSET: i16 = -1;

/// Kafka keeps this name for its metadata log.
const METADATA_TOPIC: &str = "__cluster_metadata";

pub fn create_topics(
    draft: &mut Draft,
    request: &CreateTopicsRequest,
) -> Result<Outcomes<TopicName, Arc<Topic>>, ApiError> {
    let counts = request.topics.iter().map(|topic| match topic.assignments.len() {
        0 => partition_count(draft, topic).unwrap_or(0),
        assigned => assigned,
    });
    placement::check_request_size(counts.sum())?;
    let outcomes =
        each_distinct(&request.topics, |topic| topic.name.clone(), |topic| create(draft, topic));
    if request.validate_only {
        draft.discard();
    }
    Ok(outcomes)
}

pub fn check_topic_name(name: &str) -> Result<(), ApiError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let message = if matches!(name, "" | "." | "..") {
        format!("A topic cannot be named {name:?}.")
    } else if !name.bytes().all(allowed) {
        "A topic's name may hold only ASCII letters, digits, '.', '_' and '-'.".to_owned()
    } else if name.len() > MAX_TOPIC_NAME_BYTES {
        format!("A topic's name may have at most {MAX_TOPIC_NAME_BYTES} characters.")
    } else {
        return Ok(());
    };
    Err(ApiError::new(ResponseError::InvalidTopicException, message))
}

fn create(draft: &mut Draft, wanted: &CreatableTopic) -> Result<Arc<Topic>, ApiError> {
    let name = wanted.name.as_str();
    check_name_is_free(draft.image(), name)?;
    let settings = settings(wanted)?;
    let mut partitions = if wanted.assignments.is_empty() {
        placed_partitions(draft, wanted)?
    } else {
        assigned_partitions(draft.image(), wanted)?
    };
    draft.mutations.charge(partitions.len())?;
    let mut topic =
        Topic { id: draft.new_topic_id(), name: name.into(), partitions: vec![], settings };
    let rules = Rules::new(draft.image(), draft.config(), &topic);
    partitions.iter_mut().for_each(|partition| leadership::begin(partition, &rules));
    topic.partitions = partitions;
    topic.clone().into_records().into_iter().for_each(|record| draft.add(record));
    Ok(Arc::new(topic))
}

fn check_name_is_free(image: &Image, name: &str) -> Result<(), ApiError> {
    if name == METADATA_TOPIC {
        return Err(invalid_request(format!("The name {METADATA_TOPIC} is reserved.")));
    }
    check_topic_name(name)?;
    match image.colliding_topic(name) {
        None => Ok(()),
        // Scripts look for these words in the output of kafka-topics.
        Some(existing) if existing == name => Err(ApiError::new(
            ResponseError::TopicAlreadyExists,
            format!("Topic '{name}' already exists."),
        )),
        Some(existing) => Err(ApiError::new(
            ResponseError::InvalidTopicException,
            format!(
                "'{name}' collides with the topic '{existing}': '.' and '_' count as the same."
            ),
        )),
    }
}

fn settings(wanted: &CreatableTopic) -> Result<Settings, ApiError> {
    let invalid = |message: String| ApiError::new(ResponseError::InvalidConfig, message);
    let mut settings = Settings::new();
    for setting in &wanted.configs {
        let name = setting.name.as_str();
        let missing = || invalid(format!("The setting '{name:.100}' has no value."));
        settings.insert(name.to_owned(), setting.value.as_ref().ok_or_else(missing)?.to_string());
    }
    config::check_topic_settings(&settings).map_err(super::settings::refusal)?;
    Ok(settings)
}

/// `None` if the request's count is not valid.
fn partition_count(draft: &Draft, wanted: &CreatableTopic) -> Option<usize> {
    let unset = wanted.num_partitions == i32::from(UNSET);
    let count = if unset { draft.config().num_partitions } else { wanted.num_partitions };
    usize::try_from(count).ok().filter(|&count| count > 0)
}

fn placed_partitions(draft: &Draft, wanted: &CreatableTopic) -> Result<Vec<Partition>, ApiError> {
    let replicas = match wanted.replication_factor {
        // As in Kafka, `default.replication.factor` is not for these.
        UNSET if is_internal_topic(&wanted.name) => {
            placement::safe_replication_factor(draft.image(), draft.config())
        }
        UNSET => placement::default_replication_factor(draft.image(), draft.config()),
        replicas => replicas,
    };
    if replicas < 1 {
        let message = "The replication factor must be at least 1, or -1 for the default.";
        return Err(ApiError::new(ResponseError::InvalidReplicationFactor, message));
    }
    let count = partition_count(draft, wanted).ok_or_else(|| {
        let message = "The number of partitions must be at least 1, or -1 for the default.";
        ApiError::new(ResponseError::InvalidPartitions, message)
    })?;
    let mut partitions = placement::place(draft.image(), count, replicas as usize)?;
    let is_short = (replicas as usize) < placement::SAFE_REPLICATION_FACTOR;
    if is_short && wanted.replication_factor == UNSET && is_internal_topic(&wanted.name) {
        partitions.iter_mut().for_each(|partition| partition.placement = Placement::Growing);
    }
    Ok(partitions)
}

fn assigned_partitions(image: &Image, wanted: &CreatableTopic) -> Result<Vec<Partition>, ApiError> {
    if wanted.replication_factor != UNSET || wanted.num_partitions != i32::from(UNSET) {
        return Err(invalid_request(
            "With assignments, the number of partitions and the replication factor must be -1.",
        ));
    }
    let mut assignments: Vec<_> = wanted.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if !assignments.iter().zip(0..).all(|(assignment, index)| assignment.partition_index == index) {
        return Err(placement::invalid_assignment(
            "The assigned partitions must be numbered from 0, without gaps or repeats.",
        ));
    }
    let replicas = assignments[0].broker_ids.len();
    placement::accept(image, assignments.iter().map(|each| &each.broker_ids[..]), replicas)
}

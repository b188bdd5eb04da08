//! Pure: more partitions for existing topics.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::{CreatePartitionsRequest, TopicName};

use super::draft::each_distinct;
use super::rules::Rules;
use super::{Draft, Outcomes, leadership, placement};
use crate::metadata::{Image, Record, Topic};
use crate::protocol::ApiError;

pub fn create_partitions(
    draft: &mut Draft,
    request: &CreatePartitionsRequest,
) -> Result<Outcomes<TopicName, ()>, ApiError> {
    let increases = request.topics.iter().filter_map(|wanted| increase(draft.image(), wanted).ok());
    placement::check_request_size(increases.map(|(_, added)| added).sum())?;
    let outcomes =
        each_distinct(&request.topics, |topic| topic.name.clone(), |topic| extend(draft, topic));
    if request.validate_only {
        draft.discard();
    }
    Ok(outcomes)
}

/// The topic, and how many partitions it would gain.
fn increase<'a>(
    image: &'a Image,
    wanted: &CreatePartitionsTopic,
) -> Result<(&'a Topic, usize), ApiError> {
    let topic = image.topic(&wanted.name).ok_or(ResponseError::UnknownTopicOrPartition)?;
    let (has, count) = (topic.partitions.len(), wanted.count);
    let message = match usize::try_from(count) {
        Ok(count) if count > has && topic.is_internal() => {
            "More partitions would part groups and transactions from their state.".to_owned()
        }
        Ok(count) if count > has => return Ok((topic, count - has)),
        // Clients that raise a count only if needed look for these words.
        Ok(count) if count == has => format!("Topic already has {has} partition(s)."),
        _ => format!("The topic has {has} partition(s), and cannot shrink to {count}."),
    };
    Err(ApiError::new(ResponseError::InvalidPartitions, message))
}

fn extend(draft: &mut Draft, wanted: &CreatePartitionsTopic) -> Result<(), ApiError> {
    let image = draft.image();
    let (topic, added) = increase(image, wanted)?;
    let replicas = topic.partitions[0].target().count();
    let mut partitions = match &wanted.assignments {
        None => placement::place(image, added, replicas)?,
        Some(assignments) if assignments.len() == added => {
            placement::accept(image, assignments.iter().map(|each| &each.broker_ids[..]), replicas)?
        }
        Some(assignments) => {
            let assigned = assignments.len();
            return Err(placement::invalid_assignment(format!(
                "The request adds {added} partition(s) and has assignments for {assigned}."
            )));
        }
    };
    let rules = Rules::new(image, draft.config(), topic);
    partitions.iter_mut().for_each(|partition| leadership::begin(partition, &rules));
    let first_index = topic.partitions.len() as u32;
    let topic = topic.id;
    draft.mutations.charge(added)?;
    draft.add(Record::Partitions { topic, first_index, partitions });
    Ok(())
}

//! Pure: deleting topics, by name or by id.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use super::draft::{each_distinct, invalid_request, repeated_topic};
use super::{Draft, Outcomes};
use crate::metadata::{Image, Record, Topic};
use crate::protocol::ApiError;
use crate::types::TopicId;

/// A request gives one of the two, with no name or a zero id for the other. A reply gives both.
pub type NameAndId = (Option<TopicName>, TopicId);

pub fn delete_topics(
    draft: &mut Draft,
    wanted: &[NameAndId],
) -> Result<Outcomes<NameAndId, ()>, ApiError> {
    if !draft.config().delete_topic_enable {
        let message = "This broker runs with delete.topic.enable=false.";
        return Err(ApiError::new(ResponseError::TopicDeletionDisabled, message));
    }
    let image = draft.image().clone();
    let found = each_distinct(wanted, NameAndId::clone, |key| find(&image, key));
    let mut seen = BTreeSet::new();
    let ids = found.iter().filter_map(|(_, topic)| Some(topic.as_ref().ok()?.id));
    let ambiguous: BTreeSet<_> = ids.filter(|&id| !seen.insert(id)).collect();
    let mut outcomes = Outcomes::new();
    for (key, topic) in found {
        match topic {
            Err(error) => outcomes.push((key, Err(error))),
            Ok(topic) if !ambiguous.contains(&topic.id) => {
                let outcome = draft.mutations.charge(topic.partitions.len());
                if outcome.is_ok() {
                    draft.add(Record::RemoveTopic { id: topic.id });
                }
                outcomes.push((name_and_id(topic), outcome));
            }
            // A topic that is given both ways stays, and gets one answer.
            Ok(topic) => {
                outcomes.extend(key.0.map(|_| (name_and_id(topic), Err(repeated_topic()))))
            }
        }
    }
    Ok(outcomes)
}

fn find<'a>(image: &'a Image, (name, id): &NameAndId) -> Result<&'a Topic, ApiError> {
    let unknown = |code| ApiError::new(code, "The topic does not exist.");
    let topic = match (name, id.0.is_nil()) {
        (Some(name), true) => image.topic(name).ok_or(ResponseError::UnknownTopicOrPartition),
        (None, false) => image.topic_by_id(*id).ok_or(ResponseError::UnknownTopicId),
        _ => return Err(invalid_request("Give either a topic's name or its id.")),
    };
    Ok(topic.map_err(unknown)?)
}

fn name_and_id(topic: &Topic) -> NameAndId {
    (Some(TopicName(StrBytes::from_string(topic.name.to_string()))), topic.id)
}

//! Pure: partitions as admin requests name them.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;

use super::revision::Revision;
use super::rules::Rules;
use super::{Draft, Outcomes};
use crate::metadata::Partition;
use crate::protocol::ApiError;
use crate::types::PartitionId;

/// Something for each of some partitions, grouped as a request groups them.
pub type ByTopic<T> = Vec<(TopicName, Vec<(i32, T)>)>;

/// How each partition fared, in the shape of the request.
pub type PartitionOutcomes = ByTopic<Result<(), ApiError>>;

pub fn revise_named<T>(
    draft: &mut Draft,
    wanted: &ByTopic<T>,
    change: impl Fn(&mut Partition, &Rules, &T) -> Result<(), ApiError>,
) -> PartitionOutcomes {
    let unknown = |message| ApiError::new(ResponseError::UnknownTopicOrPartition, message);
    let mut revision = Revision::default();
    let mut revise = |name: &TopicName, index, wish: &T| {
        let topic = draft.image().topic(name).ok_or_else(|| unknown("There is no such topic."))?;
        let id = PartitionId { topic: topic.id, index };
        let outcome = revision.change(draft, id, |partition, rules| change(partition, rules, wish));
        outcome.unwrap_or_else(|| Err(unknown("The topic has no such partition.")))
    };
    let outcomes = wanted.iter().map(|(name, wishes)| {
        let each = wishes.iter().map(|(index, wish)| (*index, revise(name, *index, wish)));
        (name.clone(), each.collect::<Outcomes<_, _>>())
    });
    let outcomes = outcomes.collect();
    revision.add_to(draft);
    outcomes
}

/// The outcomes of a request that failed as a whole.
pub fn refuse_all<T>(wanted: &ByTopic<T>, error: &ApiError) -> PartitionOutcomes {
    let refuse = |wishes: &[(i32, T)]| wishes.iter().map(|it| (it.0, Err(error.clone()))).collect();
    wanted.iter().map(|(name, wishes)| (name.clone(), refuse(wishes))).collect()
}

//! A set of partitions, as one member has it.

use crate::types::{PartitionId, TopicId};

/// Sorted, with no repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(Vec<PartitionId>);

impl Partitions {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, partition: PartitionId) -> bool {
        self.0.binary_search(&partition).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.0.iter().copied()
    }

    /// Each topic with the indexes of its partitions.
    pub fn by_topic(&self) -> impl Iterator<Item = (TopicId, Vec<i32>)> {
        let runs = self.0.chunk_by(|left, right| left.topic == right.topic);
        runs.map(|run| (run[0].topic, run.iter().map(|partition| partition.index).collect()))
    }

    pub fn from_topics<'a>(topics: impl IntoIterator<Item = (TopicId, &'a [i32])>) -> Self {
        let of_topic = |(topic, indexes): (TopicId, &'a [i32])| {
            indexes.iter().map(move |&index| PartitionId { topic, index })
        };
        topics.into_iter().flat_map(of_topic).collect()
    }
}

impl FromIterator<PartitionId> for Partitions {
    fn from_iter<Source: IntoIterator<Item = PartitionId>>(source: Source) -> Self {
        let mut partitions = Vec::from_iter(source);
        partitions.sort_unstable();
        partitions.dedup();
        Self(partitions)
    }
}

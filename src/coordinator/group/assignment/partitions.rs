//! A set of partitions or other units, as one member has it.

use crate::types::{PartitionId, TopicId};

/// Sorted, with no repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment<Unit>(Vec<Unit>);

pub type Partitions = Assignment<PartitionId>;

impl<Unit> Default for Assignment<Unit> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Unit: 'static> Assignment<Unit> {
    pub const NONE: &'static Self = &Self(Vec::new());
}

impl<Unit: Clone + Ord> Assignment<Unit> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, unit: &Unit) -> bool {
        self.0.binary_search(unit).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = Unit> {
        self.0.iter().cloned()
    }
}

impl Partitions {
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

impl<Unit: Ord> FromIterator<Unit> for Assignment<Unit> {
    fn from_iter<Source: IntoIterator<Item = Unit>>(source: Source) -> Self {
        let mut units = Vec::from_iter(source);
        units.sort_unstable();
        units.dedup();
        Self(units)
    }
}

//! What a topology comes to with the topics that exist: its tasks, or what stands in their way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::task::TaskId;
use super::topology::{Copartition, Counts, InternalTopic, Subtopology, Topology};
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::metadata_hash;
use crate::metadata::Image;
use crate::types::{PartitionId, TopicId};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub metadata_hash: i64,
    pub obstacle: Option<Obstacle>,
    /// Empty while there is an obstacle.
    pub subtopologies: Arc<BTreeMap<Id, Shape>>,
    /// The subtopology that reads each topic.
    readers: BTreeMap<TopicId, Id>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    MissingSources(Vec<Id>),
    /// Says which, and how.
    WrongPartitionCounts(String),
    /// Each with the partition count that it must have.
    MissingInternalTopics(Vec<InternalTopic>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Shape {
    /// With their partition counts, the highest first.
    pub inputs: Vec<(Id, i32)>,
    pub is_stateful: bool,
}

impl Shape {
    pub fn task_count(&self) -> i32 {
        self.inputs.first().map_or(0, |(_, count)| *count)
    }
}

impl Layout {
    pub fn new(topology: &Topology, image: &Image) -> Self {
        let (mut needed, mut readers) = (BTreeSet::new(), BTreeMap::new());
        for (id, part) in &topology.subtopologies {
            needed.extend(part.inputs().chain(part.changelogs.iter().map(|topic| &topic.name)));
            let inputs = part.inputs().filter_map(|name| image.topic(name));
            readers.extend(inputs.map(|topic| (topic.id, id.clone())));
        }
        let shape = |part: &Subtopology| {
            let counted = |name: &Id| Some((name.clone(), partition_count(image, name)?));
            let mut inputs = Vec::from_iter(part.inputs().filter_map(counted));
            inputs.sort_by_key(|(_, count)| Reverse(*count));
            Shape { inputs, is_stateful: !part.changelogs.is_empty() }
        };
        let obstacle = check_topics(topology, image).err();
        let parts = topology.subtopologies.iter().filter(|_| obstacle.is_none());
        Self {
            metadata_hash: metadata_hash(needed.into_iter().filter_map(|name| image.topic(name))),
            subtopologies: Arc::new(parts.map(|(id, part)| (id.clone(), shape(part))).collect()),
            obstacle,
            readers,
        }
    }

    pub fn task_of(&self, partition: PartitionId) -> Option<TaskId> {
        let subtopology = self.readers.get(&partition.topic)?.clone();
        Some(TaskId { subtopology, partition: partition.index })
    }

    pub fn has(&self, task: &TaskId) -> bool {
        let shape = self.subtopologies.get(&task.subtopology);
        shape.is_some_and(|shape| (0..shape.task_count()).contains(&task.partition))
    }
}

pub fn partition_count(image: &Image, topic: &str) -> Option<i32> {
    image.topic(topic).map(|topic| topic.partitions.len() as i32)
}

fn check_topics(topology: &Topology, image: &Image) -> Result<(), Obstacle> {
    let parts = || topology.subtopologies.values();
    let sources = parts().flat_map(|part| &part.sources);
    let missing = Vec::from_iter(sources.filter(|name| image.topic(name).is_none()).cloned());
    if !missing.is_empty() {
        return Err(Obstacle::MissingSources(missing));
    }
    let wanted = topology.repartition_counts(|name| partition_count(image, name).unwrap_or(0));
    let mut plan = Plan { image, wanted };
    for part in parts() {
        part.copartitions.iter().try_for_each(|join| plan.copartition(part, join))?;
    }
    for part in parts() {
        let tasks = part.inputs().map(|name| plan.count(name)).max().unwrap_or(0);
        plan.wanted.extend(part.changelogs.iter().map(|topic| (&*topic.name, tasks)));
    }
    let mut missing = BTreeMap::new();
    for topic in parts().flat_map(Subtopology::internal_topics) {
        let (name, partitions) = (&topic.name, plan.wanted.get(&*topic.name).copied().unwrap_or(0));
        match partition_count(image, name) {
            None => drop(missing.insert(name, InternalTopic { partitions, ..topic.clone() })),
            Some(count) if count == partitions => {}
            Some(count) => {
                let fault =
                    format!("The topic {name} needs {partitions} partitions, and has {count}.");
                return Err(Obstacle::WrongPartitionCounts(fault));
            }
        }
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Obstacle::MissingInternalTopics(missing.into_values().collect())),
    }
}

/// The partition counts that the internal topics should have.
struct Plan<'a> {
    image: &'a Image,
    wanted: Counts<'a>,
}

impl<'a> Plan<'a> {
    /// The topic's own, if it exists.
    fn count(&self, topic: &str) -> i32 {
        partition_count(self.image, topic).or_else(|| self.wanted.get(topic).copied()).unwrap_or(0)
    }

    /// Repartition topics without a count of their own follow the others, or the largest of them.
    fn copartition(&mut self, part: &'a Subtopology, join: &Copartition) -> Result<(), Obstacle> {
        let repartitions = join.repartition_sources.iter();
        let repartitions = repartitions.filter_map(|&at| part.repartition_sources.get(at as usize));
        let (fixed, free): (Vec<_>, Vec<_>) = repartitions.partition(|it| it.partitions > 0);
        let sources = join.sources.iter().filter_map(|&place| part.sources.get(place as usize));
        let mut given = (sources.chain(fixed.iter().map(|topic| &topic.name)))
            .map(|name| (name, self.count(name)));
        let first = given.next();
        if let Some((first, count)) = first
            && let Some((other, differing)) = given.find(|(_, other)| *other != count)
        {
            return Err(Obstacle::WrongPartitionCounts(format!(
                "The topics {first} and {other} are joined, but have {count} and {differing} partitions."
            )));
        }
        let largest = || free.iter().map(|topic| self.count(&topic.name)).max().unwrap_or(0);
        let count = first.map_or_else(largest, |(_, count)| count);
        self.wanted.extend(free.iter().map(|topic| (&*topic.name, count)));
        Ok(())
    }
}

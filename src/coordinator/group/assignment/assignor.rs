//! What the assignors are given.
//!
//! Members with the same subscription form a class, and topics that the same classes want form a
//! pool. Most groups have one of each, and then the work follows the number of partitions alone.

use std::collections::BTreeMap;

use super::{Partitions, range, uniform};
use crate::config::Assignor;
use crate::types::TopicId;

/// The topics that some members want, each with its number of partitions.
pub type Class = BTreeMap<TopicId, i32>;

pub struct Subscriber<'a> {
    /// Its place among the classes.
    pub class: usize,
    pub instance_id: Option<&'a str>,
    /// What the last assignment gave it.
    pub partitions: &'a Partitions,
}

/// The partitions of each subscriber. They come in the order of their member ids, and every class
/// has at least one.
pub fn assign(assignor: Assignor, classes: &[Class], members: &[Subscriber]) -> Vec<Partitions> {
    let pools = pools(classes);
    match assignor {
        Assignor::Uniform => uniform::assign(&pools, classes.len(), members),
        Assignor::Range => range::assign(&pools, classes.len(), members),
    }
}

pub struct Pool {
    /// Ascending.
    pub classes: Vec<usize>,
    pub topics: Vec<(TopicId, i32)>,
}

pub(super) fn pools(classes: &[Class]) -> Vec<Pool> {
    let mut wanted_by = BTreeMap::<_, Vec<_>>::new();
    for (class, topics) in classes.iter().enumerate() {
        for (&topic, &partition_count) in topics {
            wanted_by.entry((topic, partition_count)).or_default().push(class);
        }
    }
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for (topic, classes) in wanted_by {
        pools.entry(classes).or_default().push(topic);
    }
    pools.into_iter().map(|(classes, topics)| Pool { classes, topics }).collect()
}

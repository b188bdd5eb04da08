//! Pure: the one way to change partitions. It settles each and raises its epochs.

use std::collections::BTreeMap;

use super::Draft;
use super::leadership::settle;
use super::rules::Rules;
use crate::metadata::{Partition, Record};
use crate::types::{PartitionId, TopicId};

/// Collects changes, so that each topic gets one record however they were ordered.
#[derive(Default)]
pub struct Revision {
    topics: BTreeMap<TopicId, BTreeMap<u32, Partition>>,
}

impl Revision {
    /// What `change` returned, or `None` if there is no such partition. The change may raise an
    /// epoch itself, by one.
    pub fn change<T>(
        &mut self,
        draft: &Draft,
        id: PartitionId,
        change: impl FnOnce(&mut Partition, &Rules) -> T,
    ) -> Option<T> {
        let topic = draft.image().topic_by_id(id.topic)?;
        let stored = topic.partition(id.index)?;
        let (changes, index) = (self.topics.entry(id.topic).or_default(), id.index as u32);
        let rules = Rules::new(draft.image(), draft.config(), topic);
        let (result, revised) = revise(changes.get(&index).unwrap_or(stored), &rules, change);
        changes.extend(revised.map(|partition| (index, partition)));
        Some(result)
    }

    pub fn add_to(self, draft: &mut Draft) {
        for (topic, changes) in self.topics {
            if !changes.is_empty() {
                draft.add(Record::ChangePartitions { topic, changes: Vec::from_iter(changes) });
            }
        }
    }
}

/// Offers every partition to `change`. Only those that end up different are recorded.
pub fn revise_all(draft: &mut Draft, mut change: impl FnMut(PartitionId, &mut Partition)) {
    let mut revision = Revision::default();
    for topic in draft.image().topics() {
        let rules = Rules::new(draft.image(), draft.config(), topic);
        let changes = topic.partitions.iter().zip(0..).filter_map(|(partition, index)| {
            let id = PartitionId { topic: topic.id, index };
            let (_, revised) = revise(partition, &rules, |partition, _| change(id, partition));
            Some((index as u32, revised?))
        });
        revision.topics.insert(topic.id, changes.collect());
    }
    revision.add_to(draft);
}

fn revise<T>(
    old: &Partition,
    rules: &Rules,
    change: impl FnOnce(&mut Partition, &Rules) -> T,
) -> (T, Option<Partition>) {
    let mut new = old.clone();
    let result = change(&mut new, rules);
    settle(&mut new, rules);
    if new == *old {
        return (result, None);
    }
    new.partition_epoch.0 = old.partition_epoch.0 + 1;
    if new.leader != old.leader || old.replicas.iter().any(|id| !new.replicas.contains(id)) {
        new.leader_epoch.0 = old.leader_epoch.0 + 1;
    }
    (result, Some(new))
}

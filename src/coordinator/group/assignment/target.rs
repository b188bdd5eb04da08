//! The assignment that a group is moving toward.

use std::collections::BTreeMap;

use super::assignor::{self, Class, Subscriber};
use super::{Assignment, Partitions, Subscription, Subscriptions};
use crate::config::Assignor;
use crate::coordinator::group::Id;
use crate::metadata::Image;
use crate::types::PartitionId;

#[derive(Debug, PartialEq, Eq)]
pub struct Target<Unit> {
    /// The group's epoch when it was made.
    pub epoch: i32,
    /// 0 if it was never made here.
    pub timestamp_ms: i64,
    pub by_member: BTreeMap<Id, Assignment<Unit>>,
}

pub struct Candidate<'a> {
    pub id: &'a Id,
    pub instance_id: Option<&'a str>,
    pub subscription: &'a Subscription,
}

impl<Unit: Eq + 'static> Target<Unit> {
    pub fn of(&self, member: &str) -> &Assignment<Unit> {
        self.by_member.get(member).unwrap_or(Assignment::NONE)
    }

    /// Whether the next one may be made. A clock that was set back does not hold it up.
    pub fn has_rested(&self, wall_clock_ms: i64, interval_ms: i32) -> bool {
        wall_clock_ms.abs_diff(self.timestamp_ms) >= interval_ms as u64
    }

    /// Those of the members' new parts that differ from their present ones.
    pub fn changes<'a>(
        &self,
        parts: impl Iterator<Item = (&'a Id, Assignment<Unit>)>,
    ) -> Vec<(Id, Assignment<Unit>)> {
        let changed = parts.filter(|(id, units)| self.by_member.get(*id) != Some(units));
        changed.map(|(id, units)| (id.clone(), units)).collect()
    }
}

impl Target<PartitionId> {
    /// Assigns anew among members that come in the order of their ids. Returns what differs.
    pub fn revise<'a>(
        &self,
        assignor: Assignor,
        members: impl Iterator<Item = Candidate<'a>>,
        subscriptions: &Subscriptions,
        image: &Image,
    ) -> Vec<(Id, Partitions)> {
        self.revise_with(members, subscriptions, image, |classes, subscribers| {
            assignor::assign(assignor, classes, subscribers)
        })
    }

    pub fn revise_with<'a>(
        &self,
        members: impl Iterator<Item = Candidate<'a>>,
        subscriptions: &Subscriptions,
        image: &Image,
        assign: impl FnOnce(&[Class], &[Subscriber]) -> Vec<Partitions>,
    ) -> Vec<(Id, Partitions)> {
        let (mut places, mut classes) = (BTreeMap::new(), Vec::new());
        let subscriber = |Candidate { id, instance_id, subscription }| {
            let class = *places.entry(subscription).or_insert_with(|| {
                let topics = subscriptions.topics_of(subscription).filter_map(|it| image.topic(it));
                classes
                    .push(Class::from_iter(topics.map(|it| (it.id, it.partitions.len() as i32))));
                classes.len() - 1
            });
            (id, Subscriber { class, instance_id, partitions: self.of(id) })
        };
        let (ids, subscribers): (Vec<&Id>, Vec<_>) = members.map(subscriber).unzip();
        self.changes(ids.into_iter().zip(assign(&classes, &subscribers)))
    }
}

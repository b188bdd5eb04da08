//! Pure: groups on the consumer protocol (KIP-848), whose members are assigned partitions.

mod classic_members;
mod description;
mod embedded;
mod heartbeat;
mod migration;
mod profile;
mod record;
mod step;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;

pub use self::heartbeat::ConsumerHeartbeat;
use self::profile::Profile;
use super::assignment::{Matches, Subscriptions, Tally};
use super::managed::{self, ENTRY_BYTES, Group, Protocol, Table};
use super::record::GroupRecord;
use super::{Committer, Groups, Id};
use crate::config::{Assignor, BrokerConfig, ConsumerGroupConfig, GroupTiming, Settings};
use crate::security::Requester;
use crate::types::PartitionId;

type Change = managed::Change<Consumer>;
type Holding = managed::Holding<PartitionId>;
type Member = managed::Member<Consumer>;
type Step<'a, 'turn> = managed::Step<'a, 'turn, Consumer>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Consumer {
    /// More than once only while a compacted log is being replayed.
    held: Tally<PartitionId>,
    subscriptions: Subscriptions,
    /// Summed over the patterns.
    matched_topics: usize,
    assignor_votes: Tally<Id>,
    classic_members: usize,
    classic_protocols: Tally<Id>,
    /// For patterns whose last scan made no record, the digest of the topics that it saw. This only
    /// spares work, and no record holds it.
    scanned: BTreeMap<Id, i64>,
    /// Under access control, whose rights each pattern is matched with. No record holds them either.
    subscribers: BTreeMap<Id, Requester>,
}

impl Consumer {
    /// The one that most members ask for.
    fn assignor(&self, config: &ConsumerGroupConfig) -> Assignor {
        let asked = config.assignors.iter().rev().copied();
        let most_asked = asked.max_by_key(|assignor| self.assignor_votes.count(assignor.name()));
        most_asked.expect("a broker does not start without assignors")
    }
}

impl Groups {
    pub(super) fn replay_consumer_group(&mut self, id: Id, change: Change) {
        if matches!(change, Change::Epoch(None)) {
            self.scans.remove(&id);
        }
        self.consumer.replay(id, change);
    }
}

impl Protocol for Consumer {
    type Unit = PartitionId;
    type Profile = Profile;
    /// The hash of the group's topics.
    type Basis = i64;
    /// Named by their pattern.
    type Extra = Matches;

    const NAME: &'static str = embedded::PROTOCOL_TYPE;

    fn table(groups: &Groups) -> &Table<Self> {
        &groups.consumer
    }

    fn table_mut(groups: &mut Groups) -> &mut Table<Self> {
        &mut groups.consumer
    }

    fn record(id: Id, change: Change) -> GroupRecord {
        GroupRecord::Consumer(id, change)
    }

    fn timing(config: &BrokerConfig, overrides: &Settings) -> GroupTiming {
        GroupTiming::resolve(config, overrides)
    }

    fn max_size(config: &BrokerConfig) -> usize {
        config.consumer_groups.max_size
    }

    fn replace_profile(&mut self, old: &Profile, new: &Profile, _: &Holding) -> bool {
        let topics_differ = self.subscriptions.replace(&old.subscription, &new.subscription);
        if self.subscriptions.patterns.count(&old.subscription.pattern) == 0 {
            self.scanned.remove(&old.subscription.pattern);
            self.subscribers.remove(&old.subscription.pattern);
        }
        self.assignor_votes.replace(old.assignor.clone(), new.assignor.clone());
        let [old_names, new_names] =
            [old, new].map(|it| it.protocols().map(|(name, _)| name.clone()));
        self.classic_protocols.replace(old_names, new_names);
        self.classic_members += usize::from(new.classic.is_some());
        self.classic_members -= usize::from(old.classic.is_some());
        topics_differ
    }

    fn replace_holding(&mut self, _: &Profile, old: &Holding, new: &Holding) {
        self.held.replace(old.units().copied(), new.units().copied());
    }

    fn replay_extra(&mut self, pattern: Id, matches: Option<Matches>) {
        let count = |matches: Option<&Matches>| matches.map_or(0, |it| it.topics.len());
        self.matched_topics += count(matches.as_ref());
        self.matched_topics -= count(self.subscriptions.matches(&pattern));
        self.scanned.remove(&pattern);
        self.subscriptions.set_matches(pattern, matches);
    }

    fn extra_names(&self) -> Vec<Id> {
        self.subscriptions.matched_patterns().cloned().collect()
    }

    fn extra_bytes(&self) -> usize {
        self.matched_topics * ENTRY_BYTES
    }

    /// The tombstone of a pattern that a member is giving up, if no other has it.
    fn release(&self, profile: &Profile) -> Option<Change> {
        let pattern = &profile.subscription.pattern;
        let is_last = self.subscriptions.patterns.count(pattern) == 1;
        (is_last && self.subscriptions.matches(pattern).is_some())
            .then(|| Change::Extra(pattern.clone(), None))
    }

    fn follow_topics(step: &mut Step) -> Result<(), ResponseError> {
        step.follow_topics(topics::Matching::Now)
    }

    fn before_removal(step: &mut Step, leavers: &[Id]) -> Result<bool, ResponseError> {
        step.reserve_units();
        step.downgrade(leavers)
    }

    fn subscribes_to(group: &Group<Self>, topic: &str) -> bool {
        group.own.subscriptions.include(topic)
    }

    fn check_commit(
        group: &Group<Self>,
        committer: &Committer,
        partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        group.check_committer(committer, partitions, |holding, id| holding.held_since(&id))
    }
}

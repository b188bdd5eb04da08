//! Share groups (KIP-932), whose members read partitions together and so never have to give one up.
//!
//! A partition is assigned only once the share coordinator has a state for it. The group's ledger
//! says which have one, and which are to get or lose one, so a later leader finishes what was begun.
//!
//! `errands` and `losses` do what takes time. The other files are pure.

mod chores;
mod description;
mod errands;
mod heartbeat;
mod ledger;
mod losses;
mod offsets;
mod profile;
mod record;
#[cfg(test)]
mod tests;

use kafka_protocol::ResponseError;

pub use self::chores::{Chores, Pending};
pub use self::heartbeat::ShareHeartbeat;
use self::ledger::Ledger;
pub use self::losses::{hear_of_lost_states, report_lost_state};
use self::profile::Profile;
use super::assignment::Subscriptions;
use super::managed::{self, Group, Holding, Protocol, Table};
use super::record::GroupRecord;
use super::{Committer, Groups, Id};
use crate::config::{BrokerConfig, GroupTiming, Settings};
use crate::types::PartitionId;

type Change = managed::Change<Share>;
type Step<'a, 'turn> = managed::Step<'a, 'turn, Share>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Share {
    subscriptions: Subscriptions,
    ledger: Ledger,
    /// These two follow from the ledger.
    ledger_bytes: usize,
    has_chores: bool,
}

impl Protocol for Share {
    type Unit = PartitionId;
    type Profile = Profile;
    /// The hash of the group's topics, and of how many of their partitions have a state.
    type Basis = i64;
    type Extra = Ledger;

    const NAME: &'static str = "share";

    fn table(groups: &Groups) -> &Table<Self> {
        &groups.share
    }

    fn table_mut(groups: &mut Groups) -> &mut Table<Self> {
        &mut groups.share
    }

    fn record(id: Id, change: Change) -> GroupRecord {
        GroupRecord::Share(id, change)
    }

    fn timing(config: &BrokerConfig, overrides: &Settings) -> GroupTiming {
        config.share_group_timing(overrides)
    }

    fn max_size(config: &BrokerConfig) -> usize {
        config.share_groups.max_size
    }

    fn replace_profile(&mut self, old: &Profile, new: &Profile, _: &Holding<PartitionId>) -> bool {
        self.subscriptions.replace(&old.subscription, &new.subscription)
    }

    fn replay_extra(&mut self, _: Id, ledger: Option<Ledger>) {
        self.ledger = ledger.unwrap_or_default();
        self.ledger_bytes = self.ledger.weight_bytes();
        self.has_chores = self.ledger.has_chores();
    }

    fn extra_names(&self) -> Vec<Id> {
        vec![Id::default()]
    }

    fn extra_bytes(&self) -> usize {
        self.ledger_bytes
    }

    fn follow_topics(step: &mut Step) -> Result<(), ResponseError> {
        step.follow_topics()
    }

    fn meet_deadline(step: &mut Step) -> Result<(), ResponseError> {
        step.begin_errand();
        Ok(())
    }

    /// No member ever waits for another.
    fn state(group: &Group<Self>) -> &'static str {
        if group.members.is_empty() { "Empty" } else { "Stable" }
    }

    fn subscribes_to(group: &Group<Self>, topic: &str) -> bool {
        group.own.subscriptions.include(topic)
    }

    fn check_commit(
        _: &Group<Self>,
        _: &Committer,
        _: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        Err(ResponseError::GroupIdNotFound)
    }

    /// It reads as a group without offsets.
    fn check_fetch(_: &Group<Self>, _: Option<&str>, _: i32) -> Result<(), ResponseError> {
        Ok(())
    }
}

impl Groups {
    pub(super) fn is_share_group(&self, id: &str) -> bool {
        self.share.groups.contains_key(id)
    }

    /// Such a group is a queue's position, and so never expires.
    pub(super) fn has_share_state(&self, id: &str) -> bool {
        self.share.groups.get(id).is_some_and(|group| !group.own.ledger.topics.is_empty())
    }
}

//! One consumer group, as its records build it.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self, IllegalGeneration, StaleMemberEpoch, UnknownMemberId};

use super::embedded::PROTOCOL_TYPE;
use super::member::{Holding, Member, Profile};
use super::record::Change;
use crate::config::{Assignor, ConsumerGroupConfig};
use crate::coordinator::group::assignment::{Matches, Subscriptions, Tally, Target};
use crate::coordinator::group::membership::{self, Committer, Listing, Membership};
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::group::{Id, Turn};
use crate::security::Requester;
use crate::types::PartitionId;

/// A member's epoch of 0 means that it is joining, so no assignment has that one.
pub const FIRST_EPOCH: i32 = 1;

/// About what a partition or a matched topic takes in the group's tables.
const ENTRY_BYTES: usize = 96;

#[derive(Debug, PartialEq, Eq)]
pub struct ConsumerGroup {
    pub epoch: i32,
    pub metadata_hash: i64,
    pub target: Target,
    pub members: BTreeMap<Id, Member>,
    pub members_by_instance: BTreeMap<Id, Id>,
    /// More than once only while a compacted log is being replayed.
    pub held: Tally<PartitionId>,
    pub subscriptions: Subscriptions,
    pub assignor_votes: Tally<Id>,
    pub classic_members: usize,
    pub classic_protocols: Tally<Id>,
    pub weight_bytes: usize,
    /// The image's digest of topics and count of partitions when the hash was last checked. This
    /// and the next only spare work, and no record holds them.
    pub followed: Option<(i64, usize)>,
    /// For patterns whose last scan made no record, the digest of the topics that it saw.
    pub scanned: BTreeMap<Id, i64>,
    /// Under access control, whose rights each pattern is matched with. No record holds them either.
    pub subscribers: BTreeMap<Id, Requester>,
}

impl Default for ConsumerGroup {
    fn default() -> Self {
        Self {
            epoch: FIRST_EPOCH,
            metadata_hash: 0,
            target: Target { epoch: FIRST_EPOCH, ..Target::default() },
            members: BTreeMap::new(),
            members_by_instance: BTreeMap::new(),
            held: Tally::default(),
            subscriptions: Subscriptions::default(),
            assignor_votes: Tally::default(),
            classic_members: 0,
            classic_protocols: Tally::default(),
            weight_bytes: 0,
            followed: None,
            subscribers: BTreeMap::new(),
            scanned: BTreeMap::new(),
        }
    }
}

impl ConsumerGroup {
    pub fn replay(&mut self, change: Change) {
        match change {
            Change::Epoch(value) => {
                (self.epoch, self.metadata_hash) = value.unwrap_or((FIRST_EPOCH, 0));
            }
            Change::TargetEpoch(value) => {
                (self.target.epoch, self.target.timestamp_ms) = value.unwrap_or((FIRST_EPOCH, 0));
            }
            Change::Profile(id, Some(profile)) => self.set_profile(&id, *profile),
            Change::Holding(id, Some(holding)) => self.set_holding(&id, holding),
            Change::Profile(id, None) | Change::Holding(id, None)
                if !self.members.contains_key(&id) => {}
            Change::Holding(id, None) => self.set_holding(&id, Holding::default()),
            Change::Profile(id, None) => {
                self.set_holding(&id, Holding::default());
                self.set_profile(&id, Profile::default());
                self.members.remove(&id);
                self.weight_bytes -= Profile::default().weight_bytes(&id);
            }
            Change::Target(id, partitions) => {
                let old = self.target.by_member.remove(&id).unwrap_or_default();
                self.reweigh(old.len(), partitions.as_ref().map_or(0, |new| new.len()));
                self.target.by_member.extend(partitions.map(|partitions| (id, partitions)));
            }
            Change::Matches(pattern, matches) => {
                let count = |matches: Option<&Matches>| matches.map_or(0, |it| it.topics.len());
                self.reweigh(count(self.subscriptions.matches(&pattern)), count(matches.as_ref()));
                self.scanned.remove(&pattern);
                self.subscriptions.set_matches(pattern, matches);
                self.followed = None;
            }
        }
    }

    fn reweigh(&mut self, old_entries: usize, new_entries: usize) {
        self.weight_bytes =
            self.weight_bytes + new_entries * ENTRY_BYTES - old_entries * ENTRY_BYTES;
    }

    /// After compaction, either of a member's records may be its first.
    fn member_mut(&mut self, id: &Id) -> &mut Member {
        self.members.entry(id.clone()).or_insert_with(|| {
            self.weight_bytes += Profile::default().weight_bytes(id);
            Member::default()
        })
    }

    fn set_holding(&mut self, id: &Id, new: Holding) {
        let old = std::mem::replace(&mut self.member_mut(id).holding, new);
        let new = &self.members[id].holding;
        self.held.replace(old.partitions(), new.partitions());
        self.reweigh(old.partitions().count(), new.partitions().count());
    }

    fn set_profile(&mut self, id: &Id, new: Profile) {
        let old = std::mem::replace(&mut self.member_mut(id).profile, new);
        let new = &self.members[id].profile;
        if let Some(instance) = &old.instance_id
            && self.members_by_instance.get(instance) == Some(id)
        {
            self.members_by_instance.remove(instance);
        }
        self.members_by_instance.extend(new.instance_id.clone().map(|it| (it, id.clone())));
        if self.subscriptions.replace(&old.subscription, &new.subscription) {
            self.followed = None;
        }
        if self.subscriptions.patterns.count(&old.subscription.pattern) == 0 {
            self.scanned.remove(&old.subscription.pattern);
            self.subscribers.remove(&old.subscription.pattern);
        }
        self.assignor_votes.replace(old.assignor.clone(), new.assignor.clone());
        let [old_names, new_names] =
            [&old, new].map(|it| it.protocols().map(|(name, _)| name.clone()));
        self.classic_protocols.replace(old_names, new_names);
        self.classic_members += usize::from(new.classic.is_some());
        self.classic_members -= usize::from(old.classic.is_some());
        self.weight_bytes = self.weight_bytes + new.weight_bytes(id) - old.weight_bytes(id);
    }

    pub fn member(&self, id: &str) -> Result<(&Id, &Member), ResponseError> {
        self.members.get_key_value(id).ok_or(UnknownMemberId)
    }

    pub fn static_member(&self, instance_id: &str) -> Result<(&Id, &Member), ResponseError> {
        self.member(self.members_by_instance.get(instance_id).ok_or(UnknownMemberId)?)
    }

    /// The member of this id, unless another has taken over its instance id.
    pub fn identify(
        &self,
        id: &str,
        instance_id: Option<&str>,
    ) -> Result<(&Id, &Member), ResponseError> {
        let found = instance_id.map_or_else(|| self.member(id), |it| self.static_member(it))?;
        if **found.0 == *id { Ok(found) } else { Err(ResponseError::FencedInstanceId) }
    }

    /// The one that most members ask for.
    pub fn assignor(&self, config: &ConsumerGroupConfig) -> Assignor {
        let asked = config.assignors.iter().rev().copied();
        let most_asked = asked.max_by_key(|assignor| self.assignor_votes.count(assignor.name()));
        most_asked.expect("a broker does not start without assignors")
    }

    pub fn is_stable(&self) -> bool {
        self.epoch <= self.target.epoch
            && self.members.values().all(|member| member.holding.is_settled(self.target.epoch))
    }

    pub fn state(&self) -> &'static str {
        match () {
            () if self.members.is_empty() => "Empty",
            () if self.epoch > self.target.epoch => "Assigning",
            () if self.is_stable() => "Stable",
            () => "Reconciling",
        }
    }
}

/// The records that remove a member.
pub fn member_tombstones(id: &Id) -> [Change; 3] {
    [
        Change::Holding(id.clone(), None),
        Change::Target(id.clone(), None),
        Change::Profile(id.clone(), None),
    ]
}

impl Membership for ConsumerGroup {
    fn listing(&self) -> Listing<'_> {
        Listing { protocol_type: PROTOCOL_TYPE, state: self.state(), group_type: "consumer" }
    }

    fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn member_count(&self) -> usize {
        self.members.len()
    }

    fn members(&self) -> Box<dyn Iterator<Item = [&str; 3]> + '_> {
        let profiles = self.members.iter().map(|(id, member)| (id, &member.profile));
        Box::new(profiles.map(|(id, it)| [&**id, &it.client_id, &it.client_host]))
    }

    fn check_commit(
        &self,
        committer: &Committer,
        mut partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        let Committer { member_id, instance_id, generation_or_epoch: epoch, .. } = committer;
        let is_anonymous = *epoch == -1 && member_id.is_empty() && instance_id.is_none();
        if *epoch < 0 && self.members.is_empty() || committer.is_transactional && is_anonymous {
            return Ok(());
        }
        let (_, member) = self.member(member_id)?;
        if member.profile.classic.is_none()
            && !committer.is_transactional
            && !committer.knows_member_epochs()
        {
            return Err(ResponseError::UnsupportedVersion);
        }
        // A commit may cross the reply that raises the epoch. It is safe for each partition that
        // the member has held ever since (KIP-1251).
        let is_still_held = |id| member.holding.held_since(id).is_some_and(|since| since <= *epoch);
        let current = member.holding.epoch;
        if *epoch == current || *epoch < current && Iterator::all(&mut partitions, is_still_held) {
            return Ok(());
        }
        let is_old_producer = committer.is_transactional && !committer.knows_member_epochs();
        Err(if is_old_producer { IllegalGeneration } else { wrong_epoch(member) })
    }

    fn check_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ResponseError> {
        if member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        let (_, member) = self.member(member_id.ok_or(UnknownMemberId)?)?;
        if epoch == member.holding.epoch { Ok(()) } else { Err(wrong_epoch(member)) }
    }

    fn subscription(&self) -> Option<membership::Subscription<'_>> {
        Some(Box::new(|topic| self.subscriptions.include(topic)))
    }

    fn write_tombstones(&self, id: &Id, turn: &mut Turn) {
        let patterns = self.subscriptions.matched_patterns();
        let changes = (self.members.keys().flat_map(member_tombstones))
            .chain(patterns.map(|pattern| Change::Matches(pattern.clone(), None)))
            .chain([Change::TargetEpoch(None), Change::Epoch(None)]);
        changes.for_each(|change| turn.write(GroupRecord::Consumer(id.clone(), change)));
    }
}

fn wrong_epoch(member: &Member) -> ResponseError {
    if member.profile.classic.is_some() { IllegalGeneration } else { StaleMemberEpoch }
}

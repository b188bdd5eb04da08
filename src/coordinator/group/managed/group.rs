//! One group, as its records build it.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self, IllegalGeneration, StaleMemberEpoch, UnknownMemberId};

use super::{Change, Holding, Member, MemberProfile, Protocol};
use crate::coordinator::group::assignment::Target;
use crate::coordinator::group::membership::{Committer, Listing, Membership, Subscription};
use crate::coordinator::group::{Id, Turn};
use crate::types::PartitionId;

/// A member's epoch of 0 means that it is joining, so no assignment has that one.
pub const FIRST_EPOCH: i32 = 1;

/// About what a unit or a topic takes in the group's tables.
pub const ENTRY_BYTES: usize = 96;

#[derive(Debug, PartialEq, Eq)]
pub struct Group<P: Protocol> {
    pub epoch: i32,
    pub basis: P::Basis,
    pub target: Target<P::Unit>,
    pub members: BTreeMap<Id, Member<P>>,
    pub members_by_instance: BTreeMap<Id, Id>,
    pub own: P,
    /// Of the members' profiles.
    weight_bytes: usize,
    targeted_units: usize,
    held_units: usize,
    /// Room that members who left have passed on to the next target. No record holds it.
    pub(super) reserved_units: usize,
    /// The image's digest of topics and count of partitions when the basis was last checked. It
    /// only spares work, and no record holds it.
    pub followed: Option<(i64, usize)>,
}

impl<P: Protocol> Default for Group<P> {
    fn default() -> Self {
        Self {
            epoch: FIRST_EPOCH,
            basis: P::Basis::default(),
            target: Target { epoch: FIRST_EPOCH, timestamp_ms: 0, by_member: BTreeMap::new() },
            members: BTreeMap::new(),
            members_by_instance: BTreeMap::new(),
            own: P::default(),
            weight_bytes: 0,
            targeted_units: 0,
            held_units: 0,
            reserved_units: 0,
            followed: None,
        }
    }
}

impl<P: Protocol> Group<P> {
    pub(super) fn replay(&mut self, change: Change<P>) {
        match change {
            Change::Epoch(value) => {
                (self.epoch, self.basis) = value.unwrap_or((FIRST_EPOCH, P::Basis::default()));
            }
            Change::TargetEpoch(value) => {
                (self.target.epoch, self.target.timestamp_ms) = value.unwrap_or((FIRST_EPOCH, 0));
                self.reserved_units = 0;
            }
            Change::Profile(id, Some(profile)) => self.set_profile(&id, *profile),
            Change::Holding(id, Some(holding)) => self.set_holding(&id, holding),
            Change::Profile(id, None) | Change::Holding(id, None)
                if !self.members.contains_key(&id) => {}
            Change::Holding(id, None) => self.set_holding(&id, Holding::default()),
            Change::Profile(id, None) => {
                self.set_holding(&id, Holding::default());
                self.set_profile(&id, P::Profile::default());
                self.members.remove(&id);
                self.weight_bytes -= P::Profile::default().weight_bytes(&id);
            }
            Change::Target(id, units) => {
                let old = self.target.by_member.remove(&id).unwrap_or_default();
                self.targeted_units += units.as_ref().map_or(0, |new| new.len());
                self.targeted_units -= old.len();
                self.target.by_member.extend(units.map(|units| (id, units)));
            }
            Change::Extra(name, extra) => {
                self.own.replay_extra(name, extra);
                self.followed = None;
            }
        }
    }

    /// The id counts again for each member, whose records repeat it: one turn may write them all.
    pub(super) fn weigh(&self, id: &str) -> usize {
        self.weight_bytes
            + self.weighed_units() * P::UNIT_BYTES
            + self.own.extra_bytes()
            + id.len() * (1 + self.members.len())
    }

    /// A unit weighs in full from when it is in the target, so that members can always take it.
    pub(super) fn weighed_units(&self) -> usize {
        self.targeted_units.max(self.held_units).max(self.reserved_units)
    }

    /// After compaction, either of a member's records may be its first.
    fn member_mut(&mut self, id: &Id) -> &mut Member<P> {
        self.members.entry(id.clone()).or_insert_with(|| {
            self.weight_bytes += P::Profile::default().weight_bytes(id);
            Member { profile: P::Profile::default(), holding: Holding::default() }
        })
    }

    fn set_holding(&mut self, id: &Id, new: Holding<P::Unit>) {
        let old = std::mem::replace(&mut self.member_mut(id).holding, new);
        let member @ Member { profile, holding: new } = &self.members[id];
        self.own.replace_holding(profile, &old, new);
        self.own.note_member(id, member);
        self.held_units = self.held_units + new.units().count() - old.units().count();
    }

    fn set_profile(&mut self, id: &Id, new: P::Profile) {
        let old = std::mem::replace(&mut self.member_mut(id).profile, new);
        let member @ Member { profile: new, holding } = &self.members[id];
        self.own.note_member(id, member);
        if let Some(instance) = old.instance_id()
            && self.members_by_instance.get(instance) == Some(id)
        {
            self.members_by_instance.remove(instance);
        }
        self.members_by_instance.extend(new.instance_id().map(|it| (it.clone(), id.clone())));
        if self.own.replace_profile(&old, new, holding) {
            self.followed = None;
        }
        self.weight_bytes = self.weight_bytes + new.weight_bytes(id) - old.weight_bytes(id);
    }

    pub fn member(&self, id: &str) -> Result<(&Id, &Member<P>), ResponseError> {
        self.members.get_key_value(id).ok_or(UnknownMemberId)
    }

    pub fn static_member(&self, instance_id: &str) -> Result<(&Id, &Member<P>), ResponseError> {
        self.member(self.members_by_instance.get(instance_id).ok_or(UnknownMemberId)?)
    }

    /// The member of this id, unless another has taken over its instance id.
    pub fn identify(
        &self,
        id: &str,
        instance_id: Option<&str>,
    ) -> Result<(&Id, &Member<P>), ResponseError> {
        let found = instance_id.map_or_else(|| self.member(id), |it| self.static_member(it))?;
        if **found.0 == *id { Ok(found) } else { Err(ResponseError::FencedInstanceId) }
    }

    pub fn is_stable(&self) -> bool {
        self.epoch <= self.target.epoch
            && self.members.values().all(|member| member.holding.is_settled(self.target.epoch))
    }

    /// The state that follows from the epochs.
    pub fn progress(&self) -> &'static str {
        match () {
            () if self.members.is_empty() => "Empty",
            () if self.epoch > self.target.epoch => "Assigning",
            () if self.is_stable() => "Stable",
            () => "Reconciling",
        }
    }

    /// `held_since` gives the epoch since which a member has held a partition.
    pub fn check_committer(
        &self,
        committer: &Committer,
        mut partitions: impl Iterator<Item = PartitionId>,
        held_since: impl Fn(&Holding<P::Unit>, PartitionId) -> Option<i32>,
    ) -> Result<(), ResponseError> {
        let Committer { member_id, instance_id, generation_or_epoch: epoch, .. } = committer;
        let is_anonymous = *epoch == -1 && member_id.is_empty() && instance_id.is_none();
        if *epoch < 0 && self.members.is_empty() || committer.is_transactional && is_anonymous {
            return Ok(());
        }
        let (_, member) = self.member(member_id)?;
        if !member.profile.is_classic()
            && !committer.is_transactional
            && !committer.knows_member_epochs()
        {
            return Err(ResponseError::UnsupportedVersion);
        }
        // A commit may cross the reply that raises the epoch. It is safe for each partition that
        // the member has held ever since (KIP-1251).
        let is_still_held = |id| held_since(&member.holding, id).is_some_and(|it| it <= *epoch);
        let current = member.holding.epoch;
        if *epoch == current || *epoch < current && partitions.all(is_still_held) {
            return Ok(());
        }
        let is_old_producer = committer.is_transactional && !committer.knows_member_epochs();
        Err(if is_old_producer { IllegalGeneration } else { wrong_epoch(member) })
    }

    pub(super) fn check_fetcher(&self, id: Option<&str>, epoch: i32) -> Result<(), ResponseError> {
        if id.is_none() && epoch < 0 {
            return Ok(());
        }
        let (_, member) = self.member(id.ok_or(UnknownMemberId)?)?;
        if epoch == member.holding.epoch { Ok(()) } else { Err(wrong_epoch(member)) }
    }
}

fn wrong_epoch<P: Protocol>(member: &Member<P>) -> ResponseError {
    if member.profile.is_classic() { IllegalGeneration } else { StaleMemberEpoch }
}

impl<P: Protocol> Membership for Group<P> {
    fn listing(&self) -> Listing<'_> {
        Listing { protocol_type: P::NAME, state: P::state(self), group_type: P::NAME }
    }

    fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn member_count(&self) -> usize {
        self.members.len()
    }

    fn members(&self) -> Box<dyn Iterator<Item = [&str; 3]> + '_> {
        Box::new(self.members.iter().map(|(id, member)| {
            let [client_id, host] = member.profile.client();
            [&**id, client_id, host]
        }))
    }

    fn check_commit(
        &self,
        committer: &Committer,
        partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        P::check_commit(self, committer, partitions)
    }

    fn check_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ResponseError> {
        P::check_fetch(self, member_id, epoch)
    }

    fn subscription(&self) -> Option<Subscription<'_>> {
        Some(Box::new(|topic| P::subscribes_to(self, topic)))
    }

    fn write_tombstones(&self, id: &Id, turn: &mut Turn) {
        let changes = (self.members.keys().flat_map(Change::member_tombstones))
            .chain(self.own.extra_names().into_iter().map(|name| Change::Extra(name, None)))
            .chain([Change::TargetEpoch(None), Change::Epoch(None)]);
        changes.for_each(|change| turn.write(P::record(id.clone(), change)));
    }
}

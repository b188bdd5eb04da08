//! What a request or a deadline does to one group, in stages.
//!
//! The records of a stage are replayed together and leave a sound group. So a later stage may be
//! refused or lost, and the next heartbeat makes up for it.

use std::marker::PhantomData;

use kafka_protocol::ResponseError;

use super::{Change, Group, Holding, Protocol};
use crate::config::GroupTiming;
use crate::coordinator::group::assignment::{Assignment, matching_digest};
use crate::coordinator::group::{Groups, Id, Turn};

pub struct Step<'a, 'turn, P> {
    pub groups: &'a mut Groups,
    pub turn: &'a mut Turn<'turn>,
    pub id: Id,
    /// Whether the group's epoch has risen in this step. Once is enough until a target is made.
    bumped: bool,
    /// What the protocol's groups weighed when the turn's room was measured.
    pub(super) first_bytes: usize,
    protocol: PhantomData<P>,
}

impl<'a, 'turn, P: Protocol> Step<'a, 'turn, P> {
    pub fn new(groups: &'a mut Groups, turn: &'a mut Turn<'turn>, id: &str) -> Self {
        let known = P::table(groups).groups.get_key_value(id);
        let id = known.map_or_else(|| id.into(), |(id, _)| id.clone());
        let first_bytes = P::table(groups).bytes();
        Self { groups, turn, id, bumped: false, first_bytes, protocol: PhantomData }
    }

    pub fn exists(&self) -> bool {
        P::table(self.groups).groups.contains_key(&self.id)
    }

    pub fn group(&self) -> &Group<P> {
        let table = P::table(self.groups);
        table.groups.get(&self.id).unwrap_or(&table.blank)
    }

    /// Only for what no record holds.
    pub fn group_mut(&mut self) -> Option<&mut Group<P>> {
        P::table_mut(self.groups).groups.get_mut(&self.id)
    }

    /// The same, for what counts toward the group's weight.
    pub fn amend(&mut self, change: impl FnOnce(&mut P)) {
        let table = P::table_mut(self.groups);
        let Some(group) = table.groups.get_mut(&self.id) else { return };
        table.weight_bytes -= group.own.extra_bytes();
        change(&mut group.own);
        table.weight_bytes += group.own.extra_bytes();
    }

    pub fn timing(&self) -> GroupTiming {
        P::timing(self.turn.config, self.turn.image.group_settings(&self.id))
    }

    /// Writes the changes, and replays them with all that was written before.
    pub fn apply(
        &mut self,
        changes: impl IntoIterator<Item = Change<P>>,
    ) -> Result<(), ResponseError> {
        for change in changes {
            self.turn.write(P::record(self.id.clone(), change));
        }
        self.turn.replay(self.groups)
    }

    /// The same, with a new epoch for the group.
    pub fn apply_with_epoch(&mut self, changes: Vec<Change<P>>) -> Result<(), ResponseError> {
        let Group { epoch, basis, .. } = self.group();
        let bump =
            (!self.bumped).then(|| Change::Epoch(Some((epoch.wrapping_add(1), basis.clone()))));
        self.apply(changes.into_iter().chain(bump))?;
        self.bumped = true;
        Ok(())
    }

    fn topics_stamp(&self) -> Option<(i64, usize)> {
        Some((matching_digest(self.turn.image), self.turn.image.partition_count()))
    }

    /// Whether no topic has changed since [`Self::note_followed`], and none that the group wants.
    pub fn has_followed(&self) -> bool {
        self.group().followed == self.topics_stamp()
    }

    pub fn note_followed(&mut self) {
        let stamp = self.topics_stamp();
        self.group_mut().into_iter().for_each(|group| group.followed = stamp);
    }

    /// Raises the epoch if it was made for another basis.
    pub fn rebase(&mut self, basis: P::Basis) -> Result<(), ResponseError> {
        let group = self.group();
        if basis != group.basis {
            let epoch = group.epoch.wrapping_add((!self.bumped).into());
            self.apply([Change::Epoch(Some((epoch, basis)))])?;
            self.bumped = true;
        }
        Ok(())
    }

    /// Whether the group's epoch has no target, and need not wait for one.
    pub fn is_target_due(&self) -> bool {
        let Group { epoch, target, .. } = self.group();
        *epoch != target.epoch
            && target.has_rested(self.turn.wall_clock_ms, self.timing().assignment_interval_ms)
    }

    /// Makes the target that of the group's epoch, given the members whose parts differ.
    pub fn store_target(
        &mut self,
        changed: Vec<(Id, Assignment<P::Unit>)>,
    ) -> Result<(), ResponseError> {
        // One by one, so that a large target may fill several batches.
        for (id, units) in changed {
            self.apply([Change::Target(id, Some(units))])?;
        }
        self.bumped = false;
        self.apply([Change::TargetEpoch(Some((self.group().epoch, self.turn.wall_clock_ms)))])
    }

    /// Stores what [`Holding::reconciled`] gave. Returns whether the assignment has changed.
    pub fn advance(
        &mut self,
        id: &Id,
        next: Option<Holding<P::Unit>>,
    ) -> Result<bool, ResponseError> {
        let Some(next) = next else { return Ok(false) };
        let (_, member) = self.group().member(id)?;
        let reassigned = !next.assigned.keys().eq(member.holding.assigned.keys());
        self.apply([Change::Holding(id.clone(), Some(next))])?;
        self.watch_revocation(id);
        Ok(reassigned)
    }
}

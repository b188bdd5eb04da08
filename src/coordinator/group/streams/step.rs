//! The stages of a heartbeat: following topics and settings, assigning and reconciling.

use std::borrow::Cow;

use kafka_protocol::ResponseError;

use super::assignor::{self, Candidate};
use super::creation::Attempts;
use super::layout::{Layout, Shape};
use super::task::{ROLES, Role, Task, Tasks};
use super::{Basis, Group, Holding, Member, Step};
use crate::config::StreamsSettings;
use crate::coordinator::group::Id;
use crate::coordinator::group::managed::{Deadline, Outlook, Progress};

impl<'turn> Step<'_, 'turn> {
    pub(super) fn settings(&self) -> Cow<'turn, StreamsSettings> {
        StreamsSettings::resolve(self.turn.config, self.turn.image.group_settings(&self.id))
    }

    pub(super) fn lay_out(&mut self) {
        let Some(topology) = &self.group().own.topology else { return };
        let layout = Layout::new(topology, self.turn.image);
        self.amend(|own| {
            if layout.metadata_hash != own.unrecorded.layout.metadata_hash {
                own.unrecorded.attempts = Attempts::default();
            }
            own.endpoints.follow(&layout);
            own.unrecorded.layout = layout;
        });
        self.note_followed();
    }

    /// Raises the epoch if the group's topics or settings have changed.
    pub(super) fn follow(&mut self, settings: &StreamsSettings) -> Result<(), ResponseError> {
        if !self.has_followed() {
            self.lay_out();
        }
        let own = &self.group().own;
        let layout = &own.unrecorded.layout;
        let validated = own.topology.as_ref().filter(|_| layout.obstacle.is_none());
        self.rebase(Basis {
            metadata_hash: layout.metadata_hash,
            validated_epoch: validated.map(|topology| topology.epoch),
            standby_replicas: settings.standby_replicas,
            rack_tags: settings.rack_tags.clone(),
        })
    }

    /// Follows, and makes a target for the group's epoch unless it has one or must wait. One that
    /// there is no room for stays due.
    pub(super) fn catch_up(&mut self, settings: &StreamsSettings) -> Result<(), ResponseError> {
        self.follow(settings)?;
        if !self.is_target_due() || self.has_deadline(Deadline::Group) {
            return Ok(());
        }
        let Some(standby_replicas) = self.affordable_standbys() else { return Ok(()) };
        let Group { members, target, own, .. } = self.group();
        let candidates = Vec::from_iter(members.iter().map(|(id, member)| Candidate {
            process_id: &member.profile.process_id,
            tasks: target.of(id),
            offsets: &own.unrecorded.offsets.of(id).reached,
        }));
        let subtopologies = &own.unrecorded.layout.subtopologies;
        let parts = assignor::assign(subtopologies, &candidates, standby_replicas);
        self.store_target(target.changes(members.keys().zip(parts)))
    }

    /// As many as the group wants and the coordinator has room for. `None` if it has none even for
    /// the active tasks.
    fn affordable_standbys(&self) -> Option<usize> {
        let Group { own, basis, .. } = self.group();
        let shapes = || own.unrecorded.layout.subtopologies.values();
        let count = |shape: &Shape| shape.task_count() as usize;
        let stateful: usize = shapes().filter(|shape| shape.is_stateful).map(count).sum();
        let spare = self.room_for_units().checked_sub(shapes().map(count).sum())?;
        let replicas =
            basis.standby_replicas.min(spare.checked_div(stateful).unwrap_or(usize::MAX));
        if replicas < basis.standby_replicas {
            tracing::warn!(
                "the group {:?} has room for only {replicas} standbys of each task",
                self.id
            );
        }
        Some(replicas)
    }

    /// A member that joins runs nothing yet. It may have come back in another process, where
    /// others hold some of the tasks that were kept for it.
    pub(super) fn drop_tasks_of_siblings(&mut self, id: &Id) -> Result<(), ResponseError> {
        let group = self.group();
        let (_, member) = group.member(id)?;
        let mut next = member.holding.clone();
        next.assigned.retain(|task, _| !is_with_sibling(group, member, task));
        if next.assigned.len() < member.holding.assigned.len() {
            next.progress = Progress::Waiting;
            self.advance(id, Some(next))?;
        }
        Ok(())
    }

    /// Moves a member toward the target. Returns whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        id: &Id,
        owned: Option<&Tasks>,
    ) -> Result<bool, ResponseError> {
        let group = self.group();
        let (_, member) = group.member(id)?;
        if member.holding.is_settled(group.target.epoch) {
            return Ok(false);
        }
        self.advance(id, next_holding(group, member, group.target.of(id), owned))
    }
}

/// Whether another member of its process holds the task, in any role.
fn is_with_sibling(group: &Group, Member { holding, profile }: &Member, task: &Task) -> bool {
    let own = ROLES.into_iter().filter(|&role| holding.held_since(&task.in_role(role)).is_some());
    group.own.by_process.count(&(task.id.clone(), profile.process_id.clone())) > own.count()
}

/// A task that stays with its member in another role changes role in one reply. The client then
/// keeps its state open, where it would otherwise close it and lose what is only in memory.
fn next_holding(
    group: &Group,
    member: &Member,
    target: &Tasks,
    owned: Option<&Tasks>,
) -> Option<Holding> {
    let holding = &member.holding;
    let is_held = |task: &Task| {
        is_with_sibling(group, member, task)
            || task.role == Role::Active && group.own.active.count(&task.id) > 0
    };
    let awaiting_promotion = (target.iter().filter(|task| task.role == Role::Active))
        .map(|task| task.in_role(Role::Standby))
        .filter(|standby| holding.assigned.contains_key(standby));
    let awaiting_promotion = Vec::from_iter(awaiting_promotion);
    // One that has missed a promotion still has the task open, though it names it as a standby.
    let as_held = |task: Task| match holding.assigned.contains_key(&task) || target.contains(&task)
    {
        false if task.role == Role::Standby => [task.in_role(Role::Active), task],
        _ => [task.clone(), task],
    };
    let owned = owned.map(|owned| Tasks::from_iter(owned.iter().flat_map(as_held)));
    let outlook = Outlook {
        target_epoch: group.target.epoch,
        target: &target.iter().chain(awaiting_promotion.iter().cloned()).collect(),
        owned: owned.as_ref(),
        is_subscribed: &|_| true,
        is_held: &is_held,
    };
    let mut next = holding.reconciled(&outlook, false)?;
    for standby in awaiting_promotion {
        if next.assigned.contains_key(&standby.in_role(Role::Active)) {
            next.assigned.remove(&standby);
        }
    }
    let standbys = next.revoking.keys().map(|task| task.in_role(Role::Standby));
    let demoted = standbys.filter(|standby| target.contains(standby) && !is_held(standby));
    next.assigned.extend(demoted.map(|standby| (standby, 0)));
    // Only an active task commits, so only its epoch is stored.
    let standbys = next.assigned.iter_mut().filter(|(task, _)| task.role != Role::Active);
    standbys.for_each(|(_, epoch)| *epoch = 0);
    Some(next)
}

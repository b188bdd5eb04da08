//! The stages of a heartbeat: following topics and settings, assigning and reconciling.

use std::borrow::Cow;

use kafka_protocol::ResponseError;

use super::assignor::{self, Candidate};
use super::layout::Layout;
use super::task::{ROLES, Role, Task, Tasks};
use super::{Basis, Group, Holding, Member, Step};
use crate::config::StreamsSettings;
use crate::coordinator::group::Id;
use crate::coordinator::group::managed::{Deadline, Outlook};

impl<'turn> Step<'_, 'turn> {
    pub(super) fn settings(&self) -> Cow<'turn, StreamsSettings> {
        StreamsSettings::resolve(self.turn.config, self.turn.image.group_settings(&self.id))
    }

    pub(super) fn lay_out(&mut self) {
        let Some(topology) = &self.group().own.topology else { return };
        let layout = Layout::new(topology, self.turn.image);
        self.amend(|own| own.unrecorded.layout = layout);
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

    /// Follows, and makes a target for the group's epoch unless it has one or must wait.
    pub(super) fn catch_up(&mut self, settings: &StreamsSettings) -> Result<(), ResponseError> {
        self.follow(settings)?;
        if !self.is_target_due() || self.has_deadline(Deadline::Group) {
            return Ok(());
        }
        let Group { members, target, own, basis, .. } = self.group();
        let candidates = Vec::from_iter(members.iter().map(|(id, member)| Candidate {
            process_id: &member.profile.process_id,
            tasks: target.of(id),
            offsets: own.unrecorded.offsets.get(id).map_or(&[], |offsets| &offsets.reached),
        }));
        let subtopologies = &own.unrecorded.layout.subtopologies;
        let parts = assignor::assign(subtopologies, &candidates, basis.standby_replicas);
        self.store_target(target.changes(members.keys().zip(parts)))
    }

    /// Drops what no record holds of a member that is going.
    pub(super) fn forget(&mut self, id: &Id) {
        let members = &self.group().members;
        let has_endpoint = members.get(id).is_some_and(|it| it.profile.endpoint.is_some());
        self.amend(|own| {
            own.unrecorded.replace_offsets(id, None);
            if has_endpoint {
                own.unrecorded.move_endpoints();
            }
        });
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

/// A task that stays with its member in another role changes role in one reply. The client then
/// keeps its state open, where it would otherwise close it and lose what is only in memory.
fn next_holding(
    group: &Group,
    member: &Member,
    target: &Tasks,
    owned: Option<&Tasks>,
) -> Option<Holding> {
    let Member { holding, profile } = member;
    let is_held = |task: &Task| {
        let own =
            ROLES.into_iter().filter(|&role| holding.held_since(&task.in_role(role)).is_some());
        let in_process = group.own.by_process.count(&(task.id.clone(), profile.process_id.clone()));
        in_process > own.count()
            || task.role == Role::Active && group.own.active.count(&task.id) > 0
    };
    let awaiting_promotion = (target.iter().filter(|task| task.role == Role::Active))
        .map(|task| task.in_role(Role::Standby))
        .filter(|standby| holding.assigned.contains_key(standby));
    let awaiting_promotion = Vec::from_iter(awaiting_promotion);
    let outlook = Outlook {
        target_epoch: group.target.epoch,
        target: &target.iter().chain(awaiting_promotion.iter().cloned()).collect(),
        owned,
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

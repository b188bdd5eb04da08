//! Who may join a group, and how a member's profile is stored.

use kafka_protocol::ResponseError::{self, GroupIdNotFound};

use super::{AWAY_EPOCH, Change, Holding, JOINING_EPOCH, Member, MemberProfile, Protocol, Step};
use crate::coordinator::group::membership::Membership;
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::group::{Groups, Id};
use crate::protocol::ApiError;

/// An id of that kind counts as none.
pub fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| byte <= b' ')
}

impl<P: Protocol> Step<'_, '_, P> {
    /// Refuses to make the group if one of another kind has its id. A classic group that has no
    /// members gives way to the first one that is enrolled.
    pub fn check_vacancy(&self) -> Result<(), ApiError> {
        let gives_way = || self.groups.classic.find(&self.id).is_some_and(|it| it.is_empty());
        if self.exists() || self.groups.group(&self.id).is_none() || gives_way() {
            return Ok(());
        }
        Err(self.groups.not_found::<P>(&self.id))
    }

    /// The member that a heartbeat comes from.
    pub fn sender(
        &self,
        id: &str,
        instance_id: Option<&str>,
    ) -> Result<(&Id, &Member<P>), ApiError> {
        self.group().identify(id, instance_id).map_err(|code| match code {
            ResponseError::FencedInstanceId => {
                ApiError::new(code, "Another member has this instance id.")
            }
            _ => ApiError::new(code, "The group has no such member."),
        })
    }

    /// The static member whose place a joining one takes.
    pub fn predecessor(&self, id: &str, instance_id: Option<&str>) -> Result<Option<Id>, ApiError> {
        let (group, Some(instance_id)) = (self.group(), instance_id) else { return Ok(None) };
        let is_another =
            |it: &Member<P>| it.profile.instance_id().is_none_or(|it| **it != *instance_id);
        match group.static_member(instance_id).ok() {
            // The classic protocol has no way to announce a restart.
            Some((_, member))
                if member.holding.epoch != AWAY_EPOCH && !member.profile.is_classic() =>
            {
                let message = "A member with this instance id has not left the group.";
                Err(ApiError::new(ResponseError::UnreleasedInstanceId, message))
            }
            // That member's units would be given away while it works on them.
            _ if group.members.get(id).is_some_and(is_another) => {
                let message = "A member that is not this instance has this member id.";
                Err(ApiError::new(ResponseError::FencedInstanceId, message))
            }
            found => Ok(found.map(|(id, _)| id.clone())),
        }
    }

    /// Adds or updates a member, in one batch with `along`. With `predecessor`, it takes that static
    /// member's place and units. Returns whether its profile has raised the epoch.
    pub fn enrol(
        &mut self,
        id: &Id,
        profile: P::Profile,
        predecessor: Option<&Id>,
        along: Option<Change<P>>,
    ) -> Result<bool, ApiError> {
        let group = self.group();
        let known = group.members.get(predecessor.unwrap_or(id));
        let old = known.map(|member| &member.profile);
        if predecessor.is_none() && along.is_none() && old == Some(&profile) {
            return Ok(false);
        }
        self.check_room(id, old, &profile, along.as_ref())?;
        let raises_epoch = profile.raises_epoch(old.unwrap_or(&P::Profile::default()));
        let mut changes =
            Vec::from_iter(predecessor.into_iter().flat_map(Change::member_tombstones));
        changes.extend(along);
        changes.push(Change::Profile(id.clone(), Some(profile.into())));
        if let Some((old_id, old)) = predecessor.zip(known) {
            let (epoch, previous_epoch) = (JOINING_EPOCH, JOINING_EPOCH);
            let holding = Holding { epoch, previous_epoch, ..old.holding.clone() };
            changes.push(Change::Target(id.clone(), Some(group.target.of(old_id).clone())));
            changes.push(Change::Holding(id.clone(), Some(holding)));
        }
        if !self.exists() && self.groups.classic.find(&self.id).is_some() {
            self.turn.write(GroupRecord::Classic(self.id.clone(), None));
        }
        match raises_epoch {
            true => self.apply_with_epoch(changes)?,
            false => self.apply(changes)?,
        }
        // From here on it must expire, even if its request fails.
        self.renew_session(id);
        Ok(raises_epoch)
    }
}

impl Groups {
    /// For an id that no group of this protocol has. Kafka's tools show the message.
    pub(in crate::coordinator::group) fn not_found<P: Protocol>(&self, id: &str) -> ApiError {
        let message = match self.group(id) {
            Some(_) => format!("Group {id:.1000} is not a {} group.", P::NAME),
            None => format!("Group {id:.1000} not found."),
        };
        ApiError::new(GroupIdNotFound, message)
    }
}

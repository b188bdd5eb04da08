//! ShareGroupHeartbeat, by which a member joins, stays, learns its assignment and leaves.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::profile::Profile;
use super::{Share, Step};
use crate::coordinator::group::assignment::{Candidate, Partitions, Subscription, share_out};
use crate::coordinator::group::managed::{JOINING_EPOCH, LEAVING_EPOCH, Outlook, is_blank};
use crate::coordinator::group::{Client, Groups, Id, Turn};
use crate::protocol::ApiError;
use crate::types::limits::{
    MAX_GROUP_TEXT_BYTES, MAX_SHARE_GROUP_ID_BYTES, MAX_SHARE_MEMBER_ID_CHARS,
};

/// How soon a member is to ask again while its assignment is in the making.
const PROMPT_INTERVAL_MS: i32 = 250;

/// A request that has passed the checks that need no group. `None` means "as before".
pub struct ShareHeartbeat {
    request: ShareGroupHeartbeatRequest,
    client: Client,
    names: Option<Arc<BTreeSet<Id>>>,
}

impl ShareHeartbeat {
    pub fn new(mut request: ShareGroupHeartbeatRequest, client: Client) -> Result<Self, ApiError> {
        if !(1..=MAX_SHARE_MEMBER_ID_CHARS).contains(&request.member_id.chars().count()) {
            return Err(ResponseError::InvalidRequest.into());
        }
        if let Some(complaint) = find_fault(&request) {
            return Err(ApiError::new(ResponseError::InvalidRequest, complaint));
        }
        let names = request.subscribed_topic_names.take();
        let names = names.map(|it| Arc::new(it.iter().map(|name| name.as_str().into()).collect()));
        Ok(Self { request, client, names })
    }

    fn revise(&self, old: &Profile) -> Profile {
        let names = self.names.as_ref().unwrap_or(&old.subscription.names).clone();
        Profile {
            rack_id: self.request.rack_id.as_deref().map(Id::from).or_else(|| old.rack_id.clone()),
            client_id: self.client.id.clone(),
            client_host: self.client.host.clone(),
            subscription: Subscription { names, pattern: old.subscription.pattern.clone() },
        }
    }
}

fn find_fault(request: &ShareGroupHeartbeatRequest) -> Option<String> {
    let ShareGroupHeartbeatRequest { group_id, member_id, member_epoch, rack_id, .. } = request;
    let names = request.subscribed_topic_names.as_deref().unwrap_or_default();
    let mut texts = rack_id.iter().chain(names.iter().map(|name| &name.0));
    Some(if is_blank(member_id) || is_blank(group_id) || rack_id.as_deref().is_some_and(is_blank) {
        "The member id, the group id or the rack is empty.".into()
    } else if group_id.len() > MAX_SHARE_GROUP_ID_BYTES {
        format!("The id of a share group may have {MAX_SHARE_GROUP_ID_BYTES} bytes.")
    } else if texts.any(|text| text.len() > MAX_GROUP_TEXT_BYTES) {
        "The rack or a topic's name is too long.".into()
    } else if *member_epoch == JOINING_EPOCH && names.is_empty() {
        "A member joins with at least one topic.".into()
    } else if *member_epoch < LEAVING_EPOCH {
        "The member epoch is below -1.".into()
    } else {
        return None;
    })
}

impl Groups {
    pub fn share_heartbeat(
        &mut self,
        heartbeat: &ShareHeartbeat,
        turn: &mut Turn,
    ) -> Result<ShareGroupHeartbeatResponse, ApiError> {
        let request = &heartbeat.request;
        let mut step = Step::new(self, turn, &request.group_id);
        step.check_exists(request.member_epoch == JOINING_EPOCH)?;
        let response = if request.member_epoch == LEAVING_EPOCH {
            let id = step.sender(&request.member_id, None)?.0.clone();
            step.remove_members(&[id])?;
            ShareGroupHeartbeatResponse::default().with_member_epoch(LEAVING_EPOCH)
        } else {
            step.beat(heartbeat)?
        };
        Ok(response.with_member_id(Some(request.member_id.clone())))
    }
}

impl Step<'_, '_> {
    /// No group of another kind gives way to a share group, which could not keep its offsets.
    pub(super) fn check_exists(&self, or_can_be_made: bool) -> Result<(), ApiError> {
        let is_fine = self.exists() || or_can_be_made && self.groups.group(&self.id).is_none();
        if is_fine { Ok(()) } else { Err(self.groups.not_found::<Share>(&self.id)) }
    }

    fn beat(
        &mut self,
        heartbeat: &ShareHeartbeat,
    ) -> Result<ShareGroupHeartbeatResponse, ApiError> {
        let ShareGroupHeartbeatRequest { member_id, member_epoch, .. } = &heartbeat.request;
        let known = self.group().member(member_id).ok();
        if known.is_none() {
            self.check_size()?;
        }
        if *member_epoch != JOINING_EPOCH {
            let (_, member) = self.sender(member_id, None)?;
            member.holding.check_epoch(*member_epoch, Some(Partitions::NONE))?;
        }
        let (id, profile, is_behind) = match known {
            Some((id, member)) => {
                let is_behind = member.holding.epoch != *member_epoch;
                (id.clone(), heartbeat.revise(&member.profile), is_behind)
            }
            None => (member_id.as_str().into(), heartbeat.revise(&Profile::default()), true),
        };
        let resubscribed = self.enrol(&id, profile, None, None)?;
        self.renew_session(&id);
        self.follow_topics()?;
        self.assign()?;
        let reassigned = self.reconcile(&id, resubscribed)?;

        let (group, mut interval_ms) = (self.group(), self.timing().heartbeat_interval_ms);
        if group.own.has_chores || group.epoch != group.target.epoch {
            interval_ms = interval_ms.min(PROMPT_INTERVAL_MS);
        }
        let holding = &group.member(&id)?.1.holding;
        let assignment = (reassigned || is_behind || heartbeat.names.is_some()).then(|| {
            let partitions = holding.assignment();
            let topics = partitions.by_topic().map(|(topic, indexes)| {
                TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
            });
            Assignment::default().with_topic_partitions(topics.collect())
        });
        Ok(ShareGroupHeartbeatResponse::default()
            .with_member_epoch(holding.epoch)
            .with_heartbeat_interval_ms(interval_ms)
            .with_assignment(assignment))
    }

    /// Asks for the states that the group lacks, and raises the epoch if its topics have changed or
    /// more of their partitions have a state.
    pub(super) fn follow_topics(&mut self) -> Result<(), ResponseError> {
        if self.has_followed() {
            return Ok(());
        }
        let has_asked_for_all = self.ask_for_states()?;
        let (Share { subscriptions, ledger, .. }, image) = (&self.group().own, self.turn.image);
        let terms = subscriptions.existing(image).map(|topic| {
            let ready = ledger.topics.get(&topic.id).map_or(0, |entry| entry.initialized.len());
            (topic.id.digest().rotate_left(32) | 1).wrapping_mul(ready as i64)
        });
        self.rebase(terms.fold(subscriptions.metadata_hash(image), i64::wrapping_add))?;
        if has_asked_for_all {
            self.note_followed();
        }
        Ok(())
    }

    fn assign(&mut self) -> Result<(), ResponseError> {
        if !self.is_target_due() {
            return Ok(());
        }
        let (group, image) = (self.group(), self.turn.image);
        let members = group.members.iter().map(|(id, member)| Candidate {
            id,
            instance_id: None,
            subscription: &member.profile.subscription,
        });
        let is_ready = |partition| group.own.ledger.is_initialized(partition);
        let subscriptions = &group.own.subscriptions;
        let changes =
            group.target.revise_with(members, subscriptions, image, |classes, members| {
                share_out(classes, members, is_ready)
            });
        self.store_target(changes)
    }

    /// Moves a member to its target. Returns whether its assignment has changed.
    fn reconcile(&mut self, id: &Id, resubscribed: bool) -> Result<bool, ResponseError> {
        let (group, image) = (self.group(), self.turn.image);
        let (_, member) = group.member(id)?;
        let names = &member.profile.subscription.names;
        let outlook = Outlook {
            target_epoch: group.target.epoch,
            target: group.target.of(id),
            owned: Some(Partitions::NONE),
            is_subscribed: &|partition| {
                image.topic_by_id(partition.topic).is_some_and(|it| names.contains(&it.name))
            },
            is_held: &|_| false,
        };
        let mut next = member.holding.reconciled(&outlook, resubscribed);
        // The record has no place for the epochs at which partitions were assigned.
        next.iter_mut().for_each(|it| it.assigned.values_mut().for_each(|since| *since = it.epoch));
        self.advance(id, next)
    }
}

//! The stages of a heartbeat or a classic join: subscribing, assigning and reconciling.

use kafka_protocol::ResponseError;

use super::Step;
use super::profile::Profile;
use super::topics::Matching;
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Candidate, Partitions, Subscription};
use crate::coordinator::group::managed::{Outlook, Protocol, full};
use crate::protocol::ApiError;
use crate::types::limits::{MAX_MATCHES_PER_GROUP, MAX_PATTERNS_PER_GROUP};

impl Step<'_, '_> {
    /// Enrols a member. Returns whether its subscription has changed.
    pub(super) fn subscribe(
        &mut self,
        id: &Id,
        profile: Profile,
        predecessor: Option<&Id>,
    ) -> Result<bool, ApiError> {
        let (group, config) = (self.group(), &self.turn.config.consumer_groups);
        let old = group.members.get(predecessor.unwrap_or(id)).map(|member| &member.profile);
        if predecessor.is_none() && old == Some(&profile) {
            return Ok(false);
        }
        self.check_patterns(old.map(|old| &old.subscription), &profile.subscription)?;
        let repatterned = old.filter(|it| it.subscription.pattern != profile.subscription.pattern);
        let released = repatterned.and_then(|old| group.own.release(old));
        let assignor = group.own.assignor(config);
        let resubscribed = self.enrol(id, profile, predecessor, released)?;
        if self.group().own.assignor(config) != assignor {
            self.apply_with_epoch(Vec::new())?;
        }
        Ok(resubscribed)
    }

    fn check_patterns(
        &self,
        old: Option<&Subscription>,
        new: &Subscription,
    ) -> Result<(), ApiError> {
        let subscriptions = &self.group().own.subscriptions;
        let is_new = !new.pattern.is_empty() && subscriptions.patterns.count(&new.pattern) == 0;
        if is_new && subscriptions.patterns.iter().len() >= MAX_PATTERNS_PER_GROUP {
            return full(format!("The group has {MAX_PATTERNS_PER_GROUP} regular expressions."));
        }
        if !subscriptions.has_room_for(old, new) {
            return full(format!(
                "The regular expressions of the group's different subscriptions would match more \
                 than {MAX_MATCHES_PER_GROUP} topics in sum."
            ));
        }
        Ok(())
    }

    /// Follows the topics, and makes a target for the group's epoch unless it has one or must wait.
    /// One that there is no room for stays due.
    pub(super) fn catch_up(&mut self, matching: Matching) -> Result<(), ResponseError> {
        self.follow_topics(matching)?;
        if !self.is_target_due() {
            return Ok(());
        }
        let (group, image) = (self.group(), self.turn.image);
        let topics = group.own.subscriptions.existing(image);
        if topics.map(|topic| topic.partitions.len()).sum::<usize>() > self.room_for_units() {
            return Ok(());
        }
        let members = group.members.iter().map(|(id, member)| Candidate {
            id,
            instance_id: member.profile.instance_id.as_deref(),
            subscription: &member.profile.subscription,
        });
        let assignor = group.own.assignor(&self.turn.config.consumer_groups);
        self.store_target(group.target.revise(assignor, members, &group.own.subscriptions, image))
    }

    /// Moves a member toward the target. Returns whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        id: &Id,
        owned: Option<&Partitions>,
        resubscribed: bool,
    ) -> Result<bool, ResponseError> {
        let (group, image) = (self.group(), self.turn.image);
        let (_, member) = group.member(id)?;
        let wants = |name| group.own.subscriptions.wants(&member.profile.subscription, name);
        let outlook = Outlook {
            target_epoch: group.target.epoch,
            target: group.target.of(id),
            owned,
            is_subscribed: &|partition| {
                image.topic_by_id(partition.topic).is_some_and(|topic| wants(&topic.name))
            },
            is_held: &|partition| group.own.held.count(partition) > 0,
        };
        self.advance(id, member.holding.reconciled(&outlook, resubscribed))
    }
}

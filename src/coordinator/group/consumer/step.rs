//! What a request or a deadline does to one group, in stages.
//!
//! The records of a stage are replayed together and leave a sound group. So a later stage may be
//! refused or lost, and the next heartbeat makes up for it.

use kafka_protocol::ResponseError;

use super::deadlines::Deadline;
use super::group::{ConsumerGroup, member_tombstones};
use super::member::{AWAY_EPOCH, Holding, JOINING_EPOCH, Outlook, Profile, Progress};
use super::record::Change;
use crate::config::GroupTiming;
use crate::coordinator::group::assignment::{Candidate, Partitions};
use crate::coordinator::group::record::GroupRecord;
use crate::coordinator::group::{Groups, Id, Turn};
use crate::protocol::ApiError;
use crate::types::limits::{MAX_MATCHES_PER_GROUP, MAX_PATTERNS_PER_GROUP};

pub struct Step<'a, 'turn> {
    pub groups: &'a mut Groups,
    pub turn: &'a mut Turn<'turn>,
    pub id: Id,
    /// Whether the group's epoch has risen in this step. Once is enough until a target is made.
    pub bumped: bool,
}

impl<'a, 'turn> Step<'a, 'turn> {
    pub fn new(groups: &'a mut Groups, turn: &'a mut Turn<'turn>, id: &str) -> Self {
        let known = groups.consumer.groups.get_key_value(id);
        let id = known.map_or_else(|| id.into(), |(id, _)| id.clone());
        Self { groups, turn, id, bumped: false }
    }

    pub fn exists(&self) -> bool {
        self.groups.consumer.groups.contains_key(&self.id)
    }

    pub fn group(&self) -> &ConsumerGroup {
        self.groups.consumer.groups.get(&self.id).unwrap_or(&self.groups.consumer.blank)
    }

    pub fn timing(&self) -> GroupTiming {
        GroupTiming::resolve(self.turn.config, self.turn.image.group_settings(&self.id))
    }

    /// Writes the changes, and replays them with all that was written before.
    pub fn apply(
        &mut self,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<(), ResponseError> {
        for change in changes {
            self.turn.write(GroupRecord::Consumer(self.id.clone(), change));
        }
        self.turn.replay(self.groups)
    }

    /// The same, with a new epoch for the group.
    pub fn apply_with_epoch(&mut self, changes: Vec<Change>) -> Result<(), ResponseError> {
        let ConsumerGroup { epoch, metadata_hash, .. } = *self.group();
        let bump =
            (!self.bumped).then(|| Change::Epoch(Some((epoch.wrapping_add(1), metadata_hash))));
        self.apply(changes.into_iter().chain(bump))?;
        self.bumped = true;
        Ok(())
    }

    /// The tombstone of a pattern that a member is giving up, if no other has it.
    pub fn release_pattern(&self, pattern: &Id) -> Option<Change> {
        let subscriptions = &self.group().subscriptions;
        let is_last = subscriptions.patterns.count(pattern) == 1;
        (is_last && subscriptions.matches(pattern).is_some())
            .then(|| Change::Matches(pattern.clone(), None))
    }

    /// Adds or updates a member. With `predecessor`, it takes that static member's place and
    /// partitions. Returns whether its subscription has changed.
    pub fn enrol(
        &mut self,
        id: &Id,
        profile: Profile,
        predecessor: Option<&Id>,
    ) -> Result<bool, ApiError> {
        let group = self.group();
        let known = group.members.get(predecessor.unwrap_or(id));
        if predecessor.is_none() && known.is_some_and(|member| member.profile == profile) {
            return Ok(false);
        }
        let blank = Profile::default();
        let old = known.map_or(&blank, |member| &member.profile);
        self.check_room(id, known.map(|_| old), &profile)?;
        let resubscribed = old.subscription != profile.subscription;
        let mut changes = Vec::from_iter(predecessor.into_iter().flat_map(member_tombstones));
        if old.subscription.pattern != profile.subscription.pattern {
            changes.extend(self.release_pattern(&old.subscription.pattern));
        }
        changes.push(Change::Profile(id.clone(), Some(profile.into())));
        if let Some((old_id, old)) = predecessor.zip(known) {
            let (epoch, previous_epoch) = (JOINING_EPOCH, JOINING_EPOCH);
            let holding = Holding { epoch, previous_epoch, ..old.holding.clone() };
            changes.push(Change::Target(id.clone(), Some(group.target.of(old_id).clone())));
            changes.push(Change::Holding(id.clone(), Some(holding)));
        }
        let assignor = group.assignor(&self.turn.config.consumer_groups);
        if !self.exists() && self.groups.classic.find(&self.id).is_some() {
            self.turn.write(GroupRecord::Classic(self.id.clone(), None));
        }
        match resubscribed {
            true => self.apply_with_epoch(changes)?,
            false => self.apply(changes)?,
        }
        // From here on it must expire, even if its request fails.
        self.renew_session(id);
        if self.group().assignor(&self.turn.config.consumer_groups) != assignor {
            self.apply_with_epoch(Vec::new())?;
        }
        Ok(resubscribed)
    }

    pub fn check_size(&self) -> Result<(), ApiError> {
        match self.turn.config.consumer_groups.max_size {
            max_size if self.group().members.len() < max_size => Ok(()),
            max_size => full(format!("The group has reached its limit of {max_size} members.")),
        }
    }

    fn check_room(&self, id: &str, old: Option<&Profile>, new: &Profile) -> Result<(), ApiError> {
        if old.is_none() {
            self.check_size()?;
        }
        let group = self.group();
        let (patterns, pattern) = (&group.subscriptions.patterns, &new.subscription.pattern);
        let is_new = !pattern.is_empty() && patterns.count(pattern) == 0;
        if is_new && patterns.iter().len() >= MAX_PATTERNS_PER_GROUP {
            return full(format!("The group has {MAX_PATTERNS_PER_GROUP} regular expressions."));
        }
        if !group.subscriptions.has_room_for(old.map(|old| &old.subscription), &new.subscription) {
            return full(format!(
                "The regular expressions of the group's different subscriptions would match more \
                 than {MAX_MATCHES_PER_GROUP} topics in sum."
            ));
        }
        let grows = old.is_none_or(|old| new.weight_bytes(id) > old.weight_bytes(id));
        if grows && self.turn.room.growth_bytes() == 0
            || self.groups.group(&self.id).is_none() && !self.groups.has_room_for_group(self.turn)
        {
            return full("The coordinator has no room for more groups or members.".into());
        }
        Ok(())
    }

    /// Follows the topics, and makes a target for the group's epoch unless it has one or must wait.
    pub fn catch_up(&mut self) -> Result<(), ResponseError> {
        self.follow_topics()?;
        let (group, now_ms) = (self.group(), self.turn.wall_clock_ms);
        if group.epoch == group.target.epoch
            || !group.target.has_rested(now_ms, self.timing().assignment_interval_ms)
        {
            return Ok(());
        }
        let members = group.members.iter().map(|(id, member)| Candidate {
            id,
            instance_id: member.profile.instance_id.as_deref(),
            subscription: &member.profile.subscription,
        });
        let (epoch, assignor) = (group.epoch, group.assignor(&self.turn.config.consumer_groups));
        // One by one, so that a large target may fill several batches.
        for (id, partitions) in
            group.target.revise(assignor, members, &group.subscriptions, self.turn.image)
        {
            self.apply([Change::Target(id, Some(partitions))])?;
        }
        self.bumped = false;
        self.apply([Change::TargetEpoch(Some((epoch, now_ms)))])
    }

    /// Moves a member toward the target. Returns whether its assignment has changed.
    pub fn reconcile(
        &mut self,
        id: &Id,
        owned: Option<&Partitions>,
        resubscribed: bool,
    ) -> Result<bool, ResponseError> {
        let (group, image) = (self.group(), self.turn.image);
        let (_, member) = group.member(id)?;
        let wants = |name| group.subscriptions.wants(&member.profile.subscription, name);
        let outlook = Outlook {
            target_epoch: group.target.epoch,
            target: group.target.of(id),
            owned,
            is_subscribed: &|topic| {
                image.topic_by_id(topic).is_some_and(|topic| wants(&topic.name))
            },
            is_held: &|partition| group.held.count(&partition) > 0,
        };
        let Some(next) = member.holding.reconciled(&outlook, resubscribed) else {
            return Ok(false);
        };
        let reassigned = !next.assigned.keys().eq(member.holding.assigned.keys());
        self.apply([Change::Holding(id.clone(), Some(next))])?;
        self.watch_revocation(id);
        Ok(reassigned)
    }

    /// Gives a member its rebalance timeout to let go of what it must.
    pub fn watch_revocation(&mut self, id: &Id) {
        let Ok((_, member)) = self.group().member(id) else { return };
        let Holding { progress, epoch, .. } = member.holding;
        let deadline = Deadline::Rebalance(id.clone());
        match progress == Progress::Revoking && epoch != AWAY_EPOCH {
            true => self.set_deadline(deadline, member.profile.rebalance_timeout_ms),
            false => self.cancel_deadline(deadline),
        }
    }
}

fn full(message: String) -> Result<(), ApiError> {
    Err(ApiError::new(ResponseError::GroupMaxSizeReached, message))
}

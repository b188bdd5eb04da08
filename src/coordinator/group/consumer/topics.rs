//! Keeps a group up with the topics that come, grow and go.
//!
//! A group looks at its next heartbeat, so a change of topics costs idle groups nothing.

use kafka_protocol::ResponseError;

use super::{Change, Step};
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Scan, matching_digest};
use crate::coordinator::group::managed::Deadline;
use crate::security::Requester;
use crate::types::limits::{MAX_MATCHES_PER_GROUP, MAX_SCANS_PER_COORDINATOR};

const SCAN_RETRY_MS: i32 = 100;

/// When patterns are matched against the topics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Matching {
    Now,
    Later,
}

impl Step<'_, '_> {
    /// Raises the epoch if the group's topics have changed.
    pub(super) fn follow_topics(&mut self, matching: Matching) -> Result<(), ResponseError> {
        if self.has_followed() {
            return Ok(());
        }
        let scans = &self.groups.scans;
        let may_scan = scans.len() < MAX_SCANS_PER_COORDINATOR || scans.contains_key(&self.id);
        if may_scan && matching == Matching::Now {
            self.scan()?;
        }
        self.rebase(self.group().own.subscriptions.metadata_hash(self.turn.image))?;
        if self.groups.scans.contains_key(&self.id) || self.stale_pattern().is_some() {
            self.set_deadline(Deadline::Group, if may_scan { 0 } else { SCAN_RETRY_MS });
        } else {
            self.note_followed();
        }
        Ok(())
    }

    /// The member's pattern is next matched against the topics that this client may describe.
    pub fn note_subscriber(&mut self, id: &Id, requester: &Requester) {
        let Some(group) = self.group_mut() else { return };
        let Some(member) = group.members.get(id) else { return };
        let pattern = &member.profile.subscription.pattern;
        if !pattern.is_empty()
            && group.own.subscribers.insert(pattern.clone(), requester.clone()).is_none()
        {
            group.followed = None;
        }
    }

    fn stale_pattern(&self) -> Option<&Id> {
        let group = self.group();
        let mut patterns = group.own.subscriptions.patterns.iter().map(|(pattern, _)| pattern);
        patterns.find(|&pattern| {
            let recorded = || group.own.subscriptions.matches(pattern).map(|it| it.topics_digest);
            let seen = group.own.scanned.get(pattern).copied().or_else(recorded);
            seen != Some(matching_digest(self.turn.image))
                // After a load, a pattern keeps its matches until one of its members is heard.
                && (self.turn.config.authorizer.is_none() || group.own.subscribers.contains_key(pattern))
        })
    }

    /// Does one piece of matching the group's patterns against the topics.
    fn scan(&mut self) -> Result<(), ResponseError> {
        let begin = |step: &Self| {
            let pattern = step.stale_pattern()?;
            let subscriber = step.group().own.subscribers.get(pattern).cloned();
            let viewer = step.turn.config.authorizer.clone().zip(subscriber);
            Some(Scan::new(pattern.clone(), step.turn.image.clone()).seen_by(viewer))
        };
        let Some(mut scan) = self.groups.scans.remove(&self.id).or_else(|| begin(self)) else {
            return Ok(());
        };
        let Some(matches) = scan.advance(self.turn.wall_clock_ms) else {
            self.groups.scans.insert(self.id.clone(), scan);
            return Ok(());
        };
        let (subscriptions, digest) = (&self.group().own.subscriptions, matches.topics_digest);
        if subscriptions.patterns.count(&scan.text) == 0 {
            return Ok(());
        }
        if !subscriptions.has_room_for_matches(&scan.text, &matches) {
            tracing::warn!(
                "a pattern of the group {:?} keeps its last matches: the group's different \
                 subscriptions would match more than {MAX_MATCHES_PER_GROUP} topics in sum",
                self.id
            );
        } else if subscriptions.matches(&scan.text).is_none_or(|old| old.topics != matches.topics) {
            match self.apply_with_epoch(vec![Change::Extra(scan.text.clone(), Some(matches))]) {
                Err(ResponseError::MessageTooLarge) => tracing::warn!(
                    "a pattern of the group {:?} matches more topics than one record can list",
                    self.id
                ),
                outcome => return outcome,
            }
        }
        if let Some(group) = self.group_mut() {
            group.own.scanned.insert(scan.text, digest);
        }
        Ok(())
    }
}

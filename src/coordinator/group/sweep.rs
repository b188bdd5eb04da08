//! A pass over all groups, one in each turn. It removes the offsets of deleted topics, and every
//! `offsets.retention.check.interval.ms` also the offsets and groups that have expired.

use std::cell::LazyCell;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::offsets::{CommittedOffset, OffsetKey, Slot};
use super::{Groups, Id, Turn};
use crate::metadata::Image;

#[derive(Default)]
pub struct Sweep {
    pass: Option<Pass>,
    next_expiry: Duration,
    /// Since the last pass began.
    topics_were_deleted: bool,
}

struct Pass {
    last_group: Option<Id>,
    expires: bool,
}

impl Sweep {
    /// Topics may have been deleted while the partition had no leader.
    pub fn begin(&mut self, turn: &Turn) {
        self.topics_were_deleted = true;
        self.next_expiry = turn.now + turn.config.groups.retention_check_interval;
    }

    pub fn note_deleted_topics(&mut self, older: &Image, turn: &Turn) {
        self.topics_were_deleted |= turn.image.lacks_a_topic_of(older);
    }

    pub fn deadline(&self) -> Duration {
        let has_work = self.pass.is_some() || self.topics_were_deleted;
        if has_work { Duration::ZERO } else { self.next_expiry }
    }

    fn take_pass(&mut self, turn: &Turn) -> Pass {
        self.pass.take().unwrap_or_else(|| {
            let expires = self.next_expiry <= turn.now;
            if expires {
                self.begin(turn);
            }
            self.topics_were_deleted = false;
            Pass { last_group: None, expires }
        })
    }
}

impl Groups {
    /// If the log takes no batches, what is left waits for the next pass.
    pub(super) fn sweep_next_group(&mut self, turn: &mut Turn) {
        let Pass { last_group, expires } = self.sweep.take_pass(turn);
        let next = self.group_after(last_group.as_deref()).map(|(id, _)| id.clone());
        if let Some(id) = next
            && self.sweep_group(turn, &id, expires).is_ok()
        {
            self.sweep.pass = Some(Pass { last_group: Some(id), expires });
        }
    }

    fn sweep_group(
        &mut self,
        turn: &mut Turn,
        id: &Id,
        expires: bool,
    ) -> Result<(), ResponseError> {
        let keys = self.outdated_offsets(turn, id, expires);
        self.remove_offsets(turn, keys)?;
        self.sweep_share_group(id, turn)?;
        let is_unused = self.offsets.of_group(id).is_none() && !self.has_share_state(id);
        if expires && is_unused && self.group(id).is_some_and(|group| group.is_empty()) {
            self.delete_membership(turn, id)?;
        }
        Ok(())
    }

    fn outdated_offsets(&self, turn: &Turn, id: &Id, expires: bool) -> Vec<OffsetKey> {
        let Some(group) = self.group(id) else { return Vec::new() };
        let start_ms = group.retention_start_ms().filter(|_| expires);
        let subscription = LazyCell::new(|| group.subscription());
        let has_expired = |topic: &str, slot: &Slot| {
            let (Some(start_ms), Some(committed)) = (start_ms, slot.committed()) else {
                return false;
            };
            let usual_expiry_ms =
                start_ms.max(committed.commit_ms) + turn.config.groups.retention_ms;
            committed.expiry_ms.unwrap_or(usual_expiry_ms) <= turn.wall_clock_ms
                && slot.pending().next().is_none()
                && subscription.as_ref().is_some_and(|subscribes_to| !subscribes_to(topic))
        };
        let is_orphan =
            |offset: &CommittedOffset| turn.image.topic_by_id(offset.topic_id).is_none();
        let outdated = self.offsets.slots(id).filter(|(topic, _, slot)| {
            slot.pending().chain(slot.committed()).all(is_orphan) || has_expired(topic, slot)
        });
        let keys = outdated.map(|(topic, partition, _)| OffsetKey {
            group: id.clone(),
            topic: topic.clone(),
            partition,
        });
        keys.collect()
    }
}

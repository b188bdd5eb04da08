//! The classic protocol: members join, one of them assigns, and all fetch their part by a sync.
//!
//! A group's record is a snapshot, written when it is created, assigned or emptied and when a static
//! member of a stable group is replaced. A rebalance under way is not stored: a new coordinator starts
//! from the last snapshot, and the members join again.

mod group;
mod join;
mod members;
mod requests;
mod stored;
mod sync;
mod views;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use kafka_protocol::ResponseError;

pub use self::group::ClassicGroup;
use self::group::Step;
pub use self::join::{Client, FIRST_VERSION_WITH_REQUIRED_IDS, join_refusal};
pub use self::stored::{StoredGroup, StoredMember};
pub use self::sync::sync_refusal;
use super::{GroupRecord, Groups, Id, Kind, Membership, Turn};
use crate::coordinator::Timers;

#[derive(Default)]
pub struct ClassicGroups {
    by_id: BTreeMap<Id, ClassicGroup>,
    /// Each group's earliest.
    deadlines: Timers<Id>,
    bytes: usize,
}

impl ClassicGroups {
    pub fn find(&self, id: &str) -> Option<&ClassicGroup> {
        self.by_id.get(id)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A group that has no record, as when it only commits offsets.
    pub fn add_empty(&mut self, id: Id, now_ms: i64) {
        self.replay(id, Some(StoredGroup { state_since_ms: now_ms, ..StoredGroup::default() }));
    }

    /// A commit is as good as a heartbeat.
    pub fn hear_from(&mut self, id: &str, member_id: &str, now: Duration) {
        if let Some(member) = self.by_id.get_mut(id).and_then(|it| it.members.get_mut(member_id)) {
            member.hear(now);
        }
    }

    pub fn replay(&mut self, id: Id, stored: Option<StoredGroup>) {
        // Such a group holds all that its record does, and parked replies besides.
        if stored.is_some() && self.find(&id).is_some_and(|group| group.is_storing) {
            return;
        }
        if let Some(former) = self.by_id.remove(&id) {
            self.bytes -= id.len() + former.bytes();
            self.deadlines.cancel(&id);
            former.dissolve();
        }
        if let Some(group) = stored.map(ClassicGroup::from) {
            self.bytes += id.len() + group.bytes();
            self.by_id.insert(id, group);
        }
    }

    /// Runs the change, and keeps the group's deadline and size up to date.
    fn change<T>(
        &mut self,
        id: &str,
        turn: &Turn,
        change: impl FnOnce(&mut ClassicGroup, &Step) -> T,
    ) -> Option<T> {
        let group = self.by_id.get_mut(id)?;
        let (deadline, bytes) = (group.next_deadline(), group.bytes());
        let step = Step {
            now: turn.now,
            wall_clock_ms: turn.wall_clock_ms,
            config: &turn.config.groups,
            room_bytes: turn.room.growth_bytes(),
            random_uuid: turn.random_uuid,
        };
        let outcome = change(group, &step);
        self.bytes = self.bytes - bytes + group.bytes();
        match group.next_deadline() {
            same if same == deadline => {}
            Some(deadline) => self.deadlines.set(id.into(), deadline),
            None => self.deadlines.cancel(&id.into()),
        }
        Some(outcome)
    }
}

impl Kind for ClassicGroups {
    fn get(&self, id: &str) -> Option<&dyn Membership> {
        Some(self.find(id)?)
    }

    fn count(&self) -> usize {
        self.by_id.len()
    }

    fn from(&self, start: Bound<&str>) -> Box<dyn Iterator<Item = (&Id, &dyn Membership)> + '_> {
        let groups = self.by_id.range::<str, _>((start, Bound::Unbounded));
        Box::new(groups.map(|(id, group)| (id, group as &dyn Membership)))
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.deadlines.next_deadline()
    }
}

impl Groups {
    pub(super) fn resume_classic_groups(&mut self, turn: &mut Turn) {
        let with_members = self.classic.by_id.iter().filter(|(_, group)| !group.is_empty());
        for id in Vec::from_iter(with_members.map(|(id, _)| id.clone())) {
            self.resume_classic_group(&id, turn);
        }
    }

    /// Starts the sessions of a group that has been made from its record.
    pub(super) fn resume_classic_group(&mut self, id: &str, turn: &mut Turn) {
        self.change_classic_group(id, turn, ClassicGroup::resume);
    }

    pub(super) fn meet_classic_deadline(&mut self, turn: &mut Turn) {
        let Some(id) = self.classic.deadlines.take_due(turn.now) else { return };
        self.change_classic_group(&id, turn, ClassicGroup::meet_deadline);
        // It was taken out above, and the next may be due at the very same time.
        if let Some(next) = self.classic.find(&id).and_then(ClassicGroup::next_deadline) {
            self.classic.deadlines.set(id, next);
        }
    }

    /// Runs the change, and writes the group's record if it calls for one. `None` if there is no
    /// such group.
    fn change_classic_group<T>(
        &mut self,
        id: &str,
        turn: &mut Turn,
        change: impl FnOnce(&mut ClassicGroup, &Step) -> T,
    ) -> Option<T> {
        let (outcome, unstored) = self.classic.change(id, turn, |group, step| {
            (change(group, step), group.unstored.take().map(|it| (it, group.begin_storing())))
        })?;
        if let Some((unstored, record)) = unstored {
            turn.write(GroupRecord::Classic(id.into(), Some(record)));
            let stored = turn.replay(self).map_err(|error| match error {
                ResponseError::MessageTooLarge => ResponseError::UnknownServerError,
                other => other,
            });
            self.classic.change(id, turn, |group, step| group.end_storing(unstored, stored, step));
        }
        Some(outcome)
    }
}

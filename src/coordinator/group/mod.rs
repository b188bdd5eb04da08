//! Pure: the groups of one partition of `__consumer_offsets`, and their committed offsets.
//!
//! Each kind of group keeps its members in a table of its own, and offsets are kept apart from all
//! of them. So the last record of each key decides the state, whatever compaction has removed, and a
//! group that changes its kind keeps its offsets. Between turns an id is in at most one kind's table,
//! and every id that has offsets is in one.

mod administration;
mod assignment;
mod classic;
mod commits;
mod consumer;
mod fetches;
mod managed;
mod membership;
mod offsets;
mod readings;
mod record;
mod share;
#[cfg(test)]
mod stage;
mod streams;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use self::assignment::Scan;
use self::classic::ClassicGroups;
pub use self::classic::{Client, join_refusal, sync_refusal};
pub use self::commits::{Commit, PartitionCommit};
use self::consumer::Consumer;
pub use self::consumer::ConsumerHeartbeat;
pub use self::fetches::Reading;
use self::managed::Table;
pub use self::membership::Committer;
use self::membership::Membership;
use self::offsets::Offsets;
use self::record::GroupRecord;
use self::share::{Chores, Share};
pub use self::share::{Pending, ShareHeartbeat, hear_of_lost_states, report_lost_state};
use self::streams::Streams;
pub use self::streams::{MISSING_INTERNAL_TOPICS, StreamsHeartbeat, StreamsReply};
use self::sweep::Sweep;
use super::{InternalTopic, Machine, Origin, Seat};
use crate::metadata::Image;
use crate::types::ProducerId;
use crate::types::limits::MAX_GROUPS_PER_COORDINATOR;

/// A group's or a member's.
type Id = Arc<str>;

type Turn<'a> = super::Turn<'a, Groups>;

#[derive(Default)]
pub struct Groups {
    classic: ClassicGroups,
    consumer: Table<Consumer>,
    /// For the patterns of consumer groups, at most one for each group.
    scans: BTreeMap<Id, Scan>,
    share: Table<Share>,
    share_chores: Chores,
    streams: Table<Streams>,
    offsets: Offsets,
    sweep: Sweep,
}

/// What all kinds of group answer alike.
trait Kind {
    fn get(&self, id: &str) -> Option<&dyn Membership>;

    fn count(&self) -> usize;

    /// In the order of their ids.
    fn from(&self, start: Bound<&str>) -> Box<dyn Iterator<Item = (&Id, &dyn Membership)> + '_>;

    fn next_deadline(&self) -> Option<Duration>;
}

impl Groups {
    fn kinds(&self) -> impl Iterator<Item = &dyn Kind> {
        [&self.classic as &dyn Kind, &self.consumer, &self.share, &self.streams].into_iter()
    }

    fn group(&self, id: &str) -> Option<&dyn Membership> {
        self.kinds().find_map(|kind| kind.get(id))
    }

    /// In the order of their ids, whatever their kinds.
    fn group_after(&self, id: Option<&str>) -> Option<(&Id, &dyn Membership)> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        self.kinds().filter_map(|kind| kind.from(start).next()).min_by_key(|(id, _)| *id)
    }

    fn has_room_for_group(&self, turn: &Turn) -> bool {
        turn.room.takes_new_key()
            && self.kinds().map(Kind::count).sum::<usize>() < MAX_GROUPS_PER_COORDINATOR
    }
}

fn on_wire(text: &str) -> StrBytes {
    text.to_owned().into()
}

impl Machine for Groups {
    type Record = GroupRecord;

    const TOPIC: InternalTopic = InternalTopic::Offsets;

    fn replay(&mut self, record: GroupRecord, origin: Origin) {
        match record {
            GroupRecord::Offset(key, Some(offset)) => self.offsets.put(key, offset, origin),
            GroupRecord::Offset(key, None) => self.offsets.remove(&key),
            GroupRecord::Classic(id, stored) => self.classic.replay(id, stored),
            GroupRecord::Streams(id, change) => self.streams.replay(id, change),
            GroupRecord::Consumer(id, change) => self.replay_consumer_group(id, change),
            GroupRecord::Share(id, change) => self.share.replay(id, change),
        }
    }

    fn replay_marker(&mut self, producer: ProducerId, commit: bool) {
        self.offsets.end_transaction(producer, commit);
    }

    fn resume(&mut self, turn: &mut Turn) {
        let without_members = self.offsets.group_ids().filter(|id| self.group(id).is_none());
        for id in Vec::from_iter(without_members.cloned()) {
            self.classic.add_empty(id, turn.wall_clock_ms);
        }
        self.resume_classic_groups(turn);
        self.resume_groups::<Consumer>(turn);
        self.resume_groups::<Share>(turn);
        self.resume_streams_groups(turn);
        self.sweep.begin(turn);
    }

    fn follow_metadata(&mut self, older: &Image, turn: &mut Turn) {
        self.sweep.note_deleted_topics(older, turn);
    }

    fn memory_bytes(&self) -> usize {
        let managed = self.consumer.bytes() + self.share.bytes() + self.streams.bytes();
        self.classic.bytes() + managed + self.offsets.bytes()
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.kinds().filter_map(Kind::next_deadline).chain([self.sweep.deadline()]).min()
    }

    fn meet_deadline(&mut self, turn: &mut Turn) {
        let is_due = |kind: &dyn Kind| kind.next_deadline().is_some_and(|it| it <= turn.now);
        if is_due(&self.classic) {
            self.meet_classic_deadline(turn);
        } else if is_due(&self.consumer) {
            self.meet_deadline_of::<Consumer>(turn);
        } else if is_due(&self.share) {
            self.meet_deadline_of::<Share>(turn);
        } else if is_due(&self.streams) {
            self.meet_deadline_of::<Streams>(turn);
        } else {
            self.sweep_next_group(turn);
        }
    }

    fn follow_up(&mut self, seat: &Rc<Seat<Self>>) {
        self.share_chores.follow_up(seat);
    }
}

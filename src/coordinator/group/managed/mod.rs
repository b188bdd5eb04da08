//! Pure: the membership of groups whose assignment the broker makes, whatever it is that it assigns.
//!
//! The group's epoch rises when its members or their topics change. The next heartbeat makes a
//! target assignment for that epoch, and each member then moves toward its part of the target by
//! its own heartbeats: it first gives up what it loses, and gets a unit only when no member holds
//! it. So no unit has two owners, whatever the targets say.

mod deadlines;
mod enrolment;
mod group;
mod member;
mod protocol;
pub mod record;
mod removal;
mod room;
mod step;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

pub use self::deadlines::Deadline;
pub use self::enrolment::is_blank;
pub use self::group::{ENTRY_BYTES, FIRST_EPOCH, Group};
pub use self::member::{AWAY_EPOCH, Held, Holding, JOINING_EPOCH, LEAVING_EPOCH};
pub use self::member::{Member, Outlook, Progress, UNCHANGED_TIMEOUT};
pub use self::protocol::{MemberProfile, Protocol};
pub use self::record::Change;
pub use self::room::full;
pub use self::step::Step;
use super::{Id, Kind, Membership};
use crate::coordinator::Timers;

/// The groups of one protocol.
#[derive(Default)]
pub struct Table<P: Protocol> {
    pub groups: BTreeMap<Id, Group<P>>,
    /// Stands for a group until its first record.
    blank: Group<P>,
    /// Of all groups together.
    weight_bytes: usize,
    timers: Timers<(Id, Deadline)>,
}

impl<P: Protocol> Table<P> {
    pub fn bytes(&self) -> usize {
        self.weight_bytes
    }

    /// Keeps room for so many units, until the group's next target.
    pub fn reserve(&mut self, id: &str, units: usize) {
        let Some(group) = self.groups.get_mut(id) else { return };
        self.weight_bytes -= group.weigh(id);
        group.reserved_units = units;
        self.weight_bytes += group.weigh(id);
    }

    pub fn replay(&mut self, id: Id, change: Change<P>) {
        if let Change::Profile(member, None) = &change {
            self.timers.cancel(&(id.clone(), Deadline::Session(member.clone())));
            self.timers.cancel(&(id.clone(), Deadline::Rebalance(member.clone())));
        }
        if matches!(change, Change::Epoch(None)) {
            self.timers.cancel(&(id.clone(), Deadline::Group));
            self.weight_bytes -= self.groups.remove(&id).map_or(0, |group| group.weigh(&id));
        } else if !change.is_tombstone() || self.groups.contains_key(&id) {
            self.weight_bytes -= self.groups.get(&id).map_or(0, |group| group.weigh(&id));
            let group = self.groups.entry(id.clone()).or_default();
            group.replay(change);
            self.weight_bytes += group.weigh(&id);
        }
    }
}

impl<P: Protocol> Kind for Table<P> {
    fn get(&self, id: &str) -> Option<&dyn Membership> {
        self.groups.get(id).map(|group| group as &dyn Membership)
    }

    fn count(&self) -> usize {
        self.groups.len()
    }

    fn from(&self, start: Bound<&str>) -> Box<dyn Iterator<Item = (&Id, &dyn Membership)> + '_> {
        let groups = self.groups.range::<str, _>((start, Bound::Unbounded));
        Box::new(groups.map(|(id, group)| (id, group as &dyn Membership)))
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.timers.next_deadline()
    }
}

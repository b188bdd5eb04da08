//! Pure: groups on the consumer protocol (KIP-848), whose assignment the broker makes.
//!
//! The group's epoch rises when its members or their topics change. The next heartbeat makes a
//! target assignment for that epoch, and each member then moves toward its part of the target by
//! its own heartbeats: it first gives up what it loses, and gets a partition only when no member
//! holds it. So no partition has two owners, whatever the targets say.

mod classic_members;
mod deadlines;
mod description;
mod embedded;
mod group;
mod heartbeat;
mod member;
mod migration;
mod record;
mod removal;
mod step;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use self::deadlines::Deadline;
use self::group::ConsumerGroup;
pub use self::heartbeat::ConsumerHeartbeat;
pub use self::record::Change;
use super::assignment::Scan;
use super::{Id, Kind, Membership};
use crate::coordinator::Timers;

#[derive(Default)]
pub struct ConsumerGroups {
    groups: BTreeMap<Id, ConsumerGroup>,
    /// Stands for a group until its first record.
    blank: ConsumerGroup,
    /// Of all groups together.
    weight_bytes: usize,
    timers: Timers<(Id, Deadline)>,
    /// At most one for each group.
    scans: BTreeMap<Id, Scan>,
}

impl ConsumerGroups {
    pub fn bytes(&self) -> usize {
        self.weight_bytes
    }

    pub fn replay(&mut self, id: Id, change: Change) {
        if let Change::Profile(member, None) = &change {
            self.timers.cancel(&(id.clone(), Deadline::Session(member.clone())));
            self.timers.cancel(&(id.clone(), Deadline::Rebalance(member.clone())));
        }
        if change == Change::Epoch(None) {
            self.scans.remove(&id);
            self.weight_bytes -= self.groups.remove(&id).map_or(0, |group| weigh(&id, &group));
        } else if !change.is_tombstone() || self.groups.contains_key(&id) {
            self.weight_bytes -= self.groups.get(&id).map_or(0, |group| weigh(&id, group));
            let group = self.groups.entry(id.clone()).or_default();
            group.replay(change);
            self.weight_bytes += weigh(&id, group);
        }
    }
}

/// The id counts again for each member, whose records repeat it: one turn may write them all.
fn weigh(id: &str, group: &ConsumerGroup) -> usize {
    group.weight_bytes + id.len() * (1 + group.members.len())
}

impl Kind for ConsumerGroups {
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

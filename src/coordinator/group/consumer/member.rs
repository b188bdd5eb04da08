//! A member: what it has said of itself, and the partitions that it holds.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Partitions, Subscription};
use crate::types::{PartitionId, TopicId};

pub const JOINING_EPOCH: i32 = 0;
pub const LEAVING_EPOCH: i32 = -1;
/// That of a static member whose partitions wait for its return.
pub const AWAY_EPOCH: i32 = -2;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub profile: Profile,
    pub holding: Holding,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub instance_id: Option<Id>,
    pub rack_id: Option<Id>,
    pub client_id: Id,
    pub client_host: Id,
    pub subscription: Subscription,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Id>,
    /// Only for a member that speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProfile {
    pub session_timeout_ms: i32,
    /// Names and metadata, the preferred first. No name comes twice.
    pub protocols: Vec<(Id, Bytes)>,
}

impl Profile {
    pub fn protocols(&self) -> impl Iterator<Item = &(Id, Bytes)> {
        self.classic.iter().flat_map(|classic| &classic.protocols)
    }

    /// About what it takes in memory, with its entries in the group's tables.
    pub fn weight_bytes(&self, member_id: &str) -> usize {
        const PER_MEMBER: usize = 1024;
        const PER_TEXT: usize = 96;
        let always = [&self.client_id, &self.client_host, &self.subscription.pattern];
        let texts = (self.instance_id.iter().chain(&self.rack_id).chain(always))
            .chain(self.subscription.names.iter())
            .chain(self.protocols().map(|(name, _)| name));
        let metadata = self.protocols().map(|(_, metadata)| metadata.len());
        let parts = texts.map(|text| PER_TEXT + text.len()).chain(metadata);
        PER_MEMBER + member_id.len() + parts.sum::<usize>()
    }
}

/// The numbers are those of Kafka's record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    /// It must give partitions up before it gets the next epoch.
    Revoking = 1,
    /// Others have yet to give up some of its partitions.
    Waiting = 2,
}

/// Partitions, each with the member's epoch when it got them.
pub type Held = BTreeMap<PartitionId, i32>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Held,
    pub revoking: Held,
}

/// What a member's next step depends on.
pub struct Outlook<'a> {
    pub target_epoch: i32,
    pub target: &'a Partitions,
    /// What the member says that it owns, if it does.
    pub owned: Option<&'a Partitions>,
    pub is_subscribed: &'a dyn Fn(TopicId) -> bool,
    /// Whether any member holds the partition.
    pub is_held: &'a dyn Fn(PartitionId) -> bool,
}

impl Outlook<'_> {
    fn may_own_any(&self, held: &Held) -> bool {
        !held.is_empty()
            && self.owned.is_none_or(|owned| owned.iter().any(|id| held.contains_key(&id)))
    }
}

impl Holding {
    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    pub fn assigned_partitions(&self) -> Partitions {
        self.assigned.keys().copied().collect()
    }

    pub fn is_settled(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }

    /// The epoch since which it has held the partition.
    pub fn held_since(&self, partition: PartitionId) -> Option<i32> {
        self.assigned.get(&partition).or_else(|| self.revoking.get(&partition)).copied()
    }

    /// One step toward the target, unless it can take none.
    pub fn reconciled(&self, outlook: &Outlook, resubscribed: bool) -> Option<Self> {
        let next = if self.is_settled(outlook.target_epoch) || outlook.may_own_any(&self.revoking) {
            resubscribed.then(|| self.without_unsubscribed(outlook))??
        } else {
            self.toward_target(outlook)
        };
        // A member that waits in vain changes nothing, and so costs no record.
        let essence = |it: &Self| (it.epoch, it.progress, it.revoking.len());
        (essence(&next) != essence(self) || next.assigned != self.assigned).then_some(next)
    }

    fn toward_target(&self, outlook: &Outlook) -> Self {
        let wanted = outlook.target.iter().filter(|id| (outlook.is_subscribed)(id.topic));
        let wanted = Partitions::from_iter(wanted);
        let (mut assigned, revoking) = self.split(|partition| wanted.contains(partition));
        let previous_epoch = self.epoch;
        if outlook.may_own_any(&revoking) {
            let progress = Progress::Revoking;
            return Self { epoch: self.epoch, previous_epoch, progress, assigned, revoking };
        }
        let (epoch, mut progress) = (outlook.target_epoch, Progress::Stable);
        for partition in wanted.iter().filter(|id| !self.assigned.contains_key(id)) {
            if (outlook.is_held)(partition) && !self.revoking.contains_key(&partition) {
                progress = Progress::Waiting;
            } else {
                assigned.insert(partition, epoch);
            }
        }
        Self { epoch, previous_epoch, progress, assigned, revoking: Held::new() }
    }

    /// A member need not wait for the next target to lose the topics that it no longer wants.
    fn without_unsubscribed(&self, outlook: &Outlook) -> Option<Self> {
        let (assigned, mut revoking) = self.split(|id| (outlook.is_subscribed)(id.topic));
        if revoking.is_empty() {
            return None;
        }
        revoking.extend(&self.revoking);
        let (progress, revoking) = match outlook.may_own_any(&revoking) {
            true => (Progress::Revoking, revoking),
            false => (self.progress, Held::new()),
        };
        Some(Self { epoch: self.epoch, previous_epoch: self.epoch, progress, assigned, revoking })
    }

    fn split(&self, keeps: impl Fn(PartitionId) -> bool) -> (Held, Held) {
        self.assigned.iter().map(|(&id, &epoch)| (id, epoch)).partition(|&(id, _)| keeps(id))
    }
}

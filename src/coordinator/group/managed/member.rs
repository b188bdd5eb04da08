//! A member: the units that it holds, and its steps toward the target.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;

use super::Protocol;
use crate::coordinator::group::assignment::Assignment;
use crate::protocol::ApiError;

pub const JOINING_EPOCH: i32 = 0;
pub const LEAVING_EPOCH: i32 = -1;
/// That of a static member whose units wait for its return.
pub const AWAY_EPOCH: i32 = -2;

/// In a heartbeat, in the place of a rebalance timeout.
pub const UNCHANGED_TIMEOUT: i32 = -1;

#[derive(Debug, PartialEq, Eq)]
pub struct Member<P: Protocol> {
    pub profile: P::Profile,
    pub holding: Holding<P::Unit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable,
    /// It must give units up before it gets the next epoch.
    Revoking,
    /// Others have yet to give up some of its units.
    Waiting,
}

/// Units, each with the member's epoch when it got them.
pub type Held<Unit> = BTreeMap<Unit, i32>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding<Unit> {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Held<Unit>,
    pub revoking: Held<Unit>,
}

impl<Unit> Default for Holding<Unit> {
    fn default() -> Self {
        let (epoch, previous_epoch, progress, assigned, revoking) = Default::default();
        Self { epoch, previous_epoch, progress, assigned, revoking }
    }
}

/// What a member's next step depends on.
pub struct Outlook<'a, Unit> {
    pub target_epoch: i32,
    pub target: &'a Assignment<Unit>,
    /// What the member says that it owns, if it does. One that owns nothing never has to revoke.
    pub owned: Option<&'a Assignment<Unit>>,
    pub is_subscribed: &'a dyn Fn(&Unit) -> bool,
    /// Whether a member holds the unit, or something that stands in its way.
    pub is_held: &'a dyn Fn(&Unit) -> bool,
}

impl<Unit: Clone + Ord> Outlook<'_, Unit> {
    fn may_own_any(&self, held: &Held<Unit>) -> bool {
        !held.is_empty()
            && self.owned.is_none_or(|owned| owned.iter().any(|id| held.contains_key(&id)))
    }
}

impl<Unit: Clone + Ord> Holding<Unit> {
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn assignment(&self) -> Assignment<Unit> {
        self.assigned.keys().cloned().collect()
    }

    /// The previous epoch is that of a member which missed a reply, unless it owns too much.
    pub fn check_epoch(
        &self,
        epoch: i32,
        owned: Option<&Assignment<Unit>>,
    ) -> Result<(), ApiError> {
        let current = self.epoch;
        let owns_no_more =
            |owned: &Assignment<Unit>| owned.iter().all(|id| self.assigned.contains_key(&id));
        if epoch == current
            || epoch < current && epoch == self.previous_epoch && owned.is_some_and(owns_no_more)
        {
            return Ok(());
        }
        let message = format!(
            "The member's epoch is {current}, not {epoch}. It must drop its partitions and join again."
        );
        Err(ApiError::new(ResponseError::FencedMemberEpoch, message))
    }

    pub fn is_settled(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }

    /// The epoch since which it has held the unit.
    pub fn held_since(&self, unit: &Unit) -> Option<i32> {
        self.assigned.get(unit).or_else(|| self.revoking.get(unit)).copied()
    }

    /// One step toward the target, unless it can take none.
    pub fn reconciled(&self, outlook: &Outlook<Unit>, resubscribed: bool) -> Option<Self> {
        let next = if self.is_settled(outlook.target_epoch) || outlook.may_own_any(&self.revoking) {
            resubscribed.then(|| self.without_unsubscribed(outlook))??
        } else {
            self.toward_target(outlook)
        };
        // A member that waits in vain changes nothing, and so costs no record.
        let essence = |it: &Self| (it.epoch, it.progress, it.revoking.len());
        (essence(&next) != essence(self) || next.assigned != self.assigned).then_some(next)
    }

    fn toward_target(&self, outlook: &Outlook<Unit>) -> Self {
        let wanted = outlook.target.iter().filter(|id| (outlook.is_subscribed)(id));
        let wanted = Assignment::from_iter(wanted);
        let (mut assigned, revoking) = self.split(|unit| wanted.contains(unit));
        let previous_epoch = self.epoch;
        if outlook.may_own_any(&revoking) {
            let progress = Progress::Revoking;
            return Self { epoch: self.epoch, previous_epoch, progress, assigned, revoking };
        }
        let (epoch, mut progress) = (outlook.target_epoch, Progress::Stable);
        for unit in wanted.iter().filter(|id| !self.assigned.contains_key(id)) {
            if (outlook.is_held)(&unit) && !self.revoking.contains_key(&unit) {
                progress = Progress::Waiting;
            } else {
                assigned.insert(unit, epoch);
            }
        }
        Self { epoch, previous_epoch, progress, assigned, revoking: Held::new() }
    }

    /// A member need not wait for the next target to lose the topics that it no longer wants.
    fn without_unsubscribed(&self, outlook: &Outlook<Unit>) -> Option<Self> {
        let (assigned, mut revoking) = self.split(outlook.is_subscribed);
        if revoking.is_empty() {
            return None;
        }
        revoking.extend(self.revoking.clone());
        let (progress, revoking) = match outlook.may_own_any(&revoking) {
            true => (Progress::Revoking, revoking),
            false => (self.progress, Held::new()),
        };
        Some(Self { epoch: self.epoch, previous_epoch: self.epoch, progress, assigned, revoking })
    }

    fn split(&self, keeps: impl Fn(&Unit) -> bool) -> (Held<Unit>, Held<Unit>) {
        self.assigned.iter().map(|(id, &epoch)| (id.clone(), epoch)).partition(|(id, _)| keeps(id))
    }
}

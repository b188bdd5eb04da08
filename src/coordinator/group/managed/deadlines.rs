//! The timeouts of members, and work that is left for later turns.

use std::time::Duration;

use super::{AWAY_EPOCH, Holding, MemberProfile, Progress, Protocol, Step};
use crate::coordinator::group::{Groups, Id, Turn};

/// How long to wait when the log takes no records.
const RETRY_MS: i32 = 1_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deadline {
    Session(Id),
    /// For a member to give up units, and for a classic one to join or to sync.
    Rebalance(Id),
    /// For [`Protocol::meet_deadline`].
    Group,
}

impl Groups {
    pub(in crate::coordinator::group) fn resume_groups<P: Protocol>(&mut self, turn: &mut Turn) {
        for id in Vec::from_iter(P::table(self).groups.keys().cloned()) {
            Step::<P>::new(self, turn, &id).watch_members();
        }
    }

    pub(in crate::coordinator::group) fn meet_deadline_of<P: Protocol>(&mut self, turn: &mut Turn) {
        let Some((id, deadline)) = P::table_mut(self).timers.take_due(turn.now) else { return };
        let mut step = Step::<P>::new(self, turn, &id);
        let outcome = match &deadline {
            Deadline::Session(member) | Deadline::Rebalance(member)
                if step.group().member(member).is_err() =>
            {
                Ok(())
            }
            Deadline::Session(member) | Deadline::Rebalance(member) => {
                let timeout =
                    if matches!(deadline, Deadline::Session(_)) { "session" } else { "rebalance" };
                step.remove_members(std::slice::from_ref(member)).inspect(|()| {
                    tracing::info!(
                        "member {member:?} of the group {id:?} exceeded its {timeout} timeout"
                    );
                })
            }
            Deadline::Group => P::meet_deadline(&mut step),
        };
        if outcome.is_err() {
            step.set_deadline(deadline, RETRY_MS);
        }
    }
}

impl<P: Protocol> Step<'_, '_, P> {
    pub fn set_deadline(&mut self, deadline: Deadline, after_ms: i32) {
        let at = self.turn.now + Duration::from_millis(after_ms.max(0) as u64);
        P::table_mut(self.groups).timers.set((self.id.clone(), deadline), at);
    }

    pub fn cancel_deadline(&mut self, deadline: Deadline) {
        P::table_mut(self.groups).timers.cancel(&(self.id.clone(), deadline));
    }

    pub fn has_deadline(&self, deadline: Deadline) -> bool {
        P::table(self.groups).timers.is_set(&(self.id.clone(), deadline))
    }

    pub fn renew_session(&mut self, id: &Id) {
        let Ok((_, member)) = self.group().member(id) else { return };
        let own = member.profile.classic_session_timeout_ms();
        let timeout_ms = own.unwrap_or_else(|| self.timing().session_timeout_ms);
        self.set_deadline(Deadline::Session(id.clone()), timeout_ms);
    }

    /// Gives a member its rebalance timeout to let go of what it must.
    pub(super) fn watch_revocation(&mut self, id: &Id) {
        let Ok((_, member)) = self.group().member(id) else { return };
        let Holding { progress, epoch, .. } = member.holding;
        let deadline = Deadline::Rebalance(id.clone());
        match progress == Progress::Revoking && epoch != AWAY_EPOCH {
            true => self.set_deadline(deadline, member.profile.rebalance_timeout_ms()),
            false => self.cancel_deadline(deadline),
        }
    }

    /// Starts the timeouts of members that this machine has not heard from yet.
    pub fn watch_members(&mut self) {
        for id in Vec::from_iter(self.group().members.keys().cloned()) {
            self.renew_session(&id);
            self.watch_revocation(&id);
        }
    }
}

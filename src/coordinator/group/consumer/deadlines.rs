//! The timeouts of members, and work that is left for later turns.

use std::time::Duration;

use super::step::Step;
use crate::coordinator::group::{Groups, Id, Turn};

/// How long to wait when the log takes no records.
const RETRY_MS: i32 = 1_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deadline {
    Session(Id),
    /// For a member to give up partitions, and for a classic one to join or to sync.
    Rebalance(Id),
    Scan,
}

impl Groups {
    pub(in crate::coordinator::group) fn resume_consumer_groups(&mut self, turn: &mut Turn) {
        for id in Vec::from_iter(self.consumer.groups.keys().cloned()) {
            Step::new(self, turn, &id).watch_members();
        }
    }

    pub(in crate::coordinator::group) fn meet_consumer_deadline(&mut self, turn: &mut Turn) {
        let Some((id, deadline)) = self.consumer.timers.take_due(turn.now) else { return };
        let mut step = Step::new(self, turn, &id);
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
            Deadline::Scan => step.follow_topics(),
        };
        if outcome.is_err() {
            step.set_deadline(deadline, RETRY_MS);
        }
    }
}

impl Step<'_, '_> {
    pub fn set_deadline(&mut self, deadline: Deadline, after_ms: i32) {
        let at = self.turn.now + Duration::from_millis(after_ms.max(0) as u64);
        self.groups.consumer.timers.set((self.id.clone(), deadline), at);
    }

    pub fn cancel_deadline(&mut self, deadline: Deadline) {
        self.groups.consumer.timers.cancel(&(self.id.clone(), deadline));
    }

    pub fn renew_session(&mut self, id: &Id) {
        let Ok((_, member)) = self.group().member(id) else { return };
        let own = member.profile.classic.as_ref().map(|classic| classic.session_timeout_ms);
        let timeout_ms = own.unwrap_or_else(|| self.timing().session_timeout_ms);
        self.set_deadline(Deadline::Session(id.clone()), timeout_ms);
    }

    /// Starts the timeouts of members that this machine has not heard from yet.
    pub fn watch_members(&mut self) {
        for id in Vec::from_iter(self.group().members.keys().cloned()) {
            self.renew_session(&id);
            self.watch_revocation(&id);
        }
    }
}

//! Members that leave, for good or for a restart.

use kafka_protocol::ResponseError;

use super::{AWAY_EPOCH, Change, Held, Holding, JOINING_EPOCH, Protocol, Step};
use crate::coordinator::group::Id;

impl<P: Protocol> Step<'_, '_, P> {
    /// The ids are those of members, and none comes twice.
    pub fn remove_members(&mut self, ids: &[Id]) -> Result<(), ResponseError> {
        if ids.is_empty() || P::before_removal(self, ids)? {
            return Ok(());
        }
        for id in ids {
            let (_, member) = self.group().member(id)?;
            let released = self.group().own.release(&member.profile);
            let changes = Change::member_tombstones(id).into_iter().chain(released);
            self.apply_with_epoch(changes.collect())?;
        }
        P::follow_topics(self)?;
        // No heartbeat will make a target for nobody, and the next member need not wait for one.
        let group = self.group();
        self.apply(group.members.is_empty().then_some(Change::TargetEpoch(Some((group.epoch, 0)))))
    }

    /// Keeps a static member's units for its successor, until its session ends.
    pub fn suspend(&mut self, id: &Id) -> Result<(), ResponseError> {
        let (_, member) = self.group().member(id)?;
        let holding = Holding {
            epoch: AWAY_EPOCH,
            assigned: member
                .holding
                .assigned
                .keys()
                .map(|id| (id.clone(), JOINING_EPOCH))
                .collect(),
            revoking: Held::new(),
            ..member.holding
        };
        self.apply([Change::Holding(id.clone(), Some(holding))])?;
        self.watch_revocation(id);
        Ok(())
    }
}

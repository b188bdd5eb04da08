//! Members that leave, for good or for a restart.

use kafka_protocol::ResponseError;

use super::group::member_tombstones;
use super::member::{AWAY_EPOCH, Held, Holding, JOINING_EPOCH};
use super::record::Change;
use super::step::Step;
use crate::coordinator::group::Id;

impl Step<'_, '_> {
    /// The ids are those of members, and none comes twice.
    pub fn remove_members(&mut self, ids: &[Id]) -> Result<(), ResponseError> {
        if ids.is_empty() || self.downgrade(ids)? {
            return Ok(());
        }
        for id in ids {
            let (_, member) = self.group().member(id)?;
            let pattern = self.release_pattern(&member.profile.subscription.pattern);
            self.apply_with_epoch(member_tombstones(id).into_iter().chain(pattern).collect())?;
        }
        self.follow_topics()?;
        // No heartbeat will make a target for nobody, and the next member need not wait for one.
        let group = self.group();
        self.apply(group.members.is_empty().then_some(Change::TargetEpoch(Some((group.epoch, 0)))))
    }

    /// Keeps a static member's partitions for its successor, until its session ends.
    pub fn suspend(&mut self, id: &Id) -> Result<(), ResponseError> {
        let (_, member) = self.group().member(id)?;
        let holding = Holding {
            epoch: AWAY_EPOCH,
            assigned: member.holding.assigned.keys().map(|&id| (id, JOINING_EPOCH)).collect(),
            revoking: Held::new(),
            ..member.holding
        };
        self.apply([Change::Holding(id.clone(), Some(holding))])?;
        self.watch_revocation(id);
        Ok(())
    }
}

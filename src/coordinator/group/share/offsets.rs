//! Resetting and deleting the states of a group that has no members.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError::{self, *};

use super::ledger::{Entry, PARTITION_BYTES};
use super::{Pending, Step};
use crate::coordinator::group::{Groups, Turn};
use crate::coordinator::share::{Beginning, Origin};
use crate::protocol::ApiError;
use crate::types::{Offset, PartitionId, TopicId};

impl Groups {
    /// Those that have a state, in order.
    pub fn share_partitions(&self, id: &str) -> impl Iterator<Item = PartitionId> {
        let group = self.share.groups.get(id).into_iter();
        group.flat_map(|group| group.own.ledger.partitions(|entry| &entry.initialized))
    }

    /// Makes the group if need be.
    pub fn reset_share_offsets(
        &mut self,
        id: &str,
        offsets: &[(PartitionId, Offset)],
        turn: &mut Turn,
    ) -> Result<Pending, ApiError> {
        let mut step = Step::new(self, turn, id);
        step.check_is_empty(true)?;
        let (ledger, image) = (&step.group().own.ledger, step.turn.image);
        // The request's shard knew of them all, and will agree with this one at the next attempt.
        if offsets.iter().any(|&(partition, _)| image.partition(partition).is_none()) {
            return Err(CoordinatorNotAvailable.into());
        }
        let added = offsets.iter().filter(|it| !ledger.is_initialized(it.0)).count();
        if added * PARTITION_BYTES > step.turn.room.growth_bytes()
            || !step.exists() && !step.groups.has_room_for_group(step.turn)
        {
            let message = "The coordinator has no room for more groups or partitions.";
            return Err(ApiError::new(GroupMaxSizeReached, message));
        }
        step.store_ledger(|ledger| {
            // A reset always makes a record, and so gets a later warrant than the one before.
            ledger.resets = ledger.resets.wrapping_add(1);
            for (partition, _) in offsets {
                let topic = image.topic_by_id(partition.topic).expect("it has the partition");
                ledger.begin_initialization(topic, partition.index);
            }
        })?;
        let state_epoch = step.state_epoch();
        let reset = |&(partition, offset): &(PartitionId, Offset)| {
            (partition, Beginning { state_epoch, origin: Origin::Reset(offset) })
        };
        step.agenda().resets.extend(offsets.iter().map(reset));
        Ok(step.await_chores())
    }

    /// Also returns those of the topics for which the group had a state.
    pub fn delete_share_offsets(
        &mut self,
        id: &str,
        mut topics: BTreeSet<TopicId>,
        turn: &mut Turn,
    ) -> Result<(Pending, BTreeSet<TopicId>), ApiError> {
        let mut step = Step::new(self, turn, id);
        step.check_is_empty(false)?;
        topics.retain(|topic| step.group().own.ledger.topics.contains_key(topic));
        Ok((step.delete_states(|topic| topics.contains(topic))?, topics))
    }

    /// What has to come before a share group's deletion. `None` if it has no state left.
    pub(in crate::coordinator::group) fn delete_share_states(
        &mut self,
        id: &str,
        turn: &mut Turn,
    ) -> Result<Option<Pending>, ResponseError> {
        let has_state = self.has_share_state(id);
        has_state.then(|| Step::new(self, turn, id).delete_states(|_| true)).transpose()
    }
}

impl Step<'_, '_> {
    fn check_is_empty(&self, may_be_made: bool) -> Result<(), ApiError> {
        self.check_exists(may_be_made)?;
        let refusal = || ApiError::new(NonEmptyGroup, "The group has members. Stop them first.");
        self.group().members.is_empty().then_some(()).ok_or_else(refusal)
    }

    fn delete_states(
        &mut self,
        is_doomed: impl Fn(&TopicId) -> bool,
    ) -> Result<Pending, ResponseError> {
        self.store_ledger(|ledger| {
            let doomed = ledger.topics.iter_mut().filter(|(topic, _)| is_doomed(topic));
            doomed.map(|(_, entry)| entry).for_each(Entry::begin_deletion);
        })?;
        self.agenda().resets.retain(|partition, _| !is_doomed(&partition.topic));
        Ok(self.await_chores())
    }
}

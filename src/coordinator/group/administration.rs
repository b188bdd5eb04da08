//! Listing, describing and deleting groups.

use std::ops::Bound;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::list_groups_response::ListedGroup;

use super::offsets::OffsetKey;
use super::{Groups, Id, Pending, Turn, on_wire};
use crate::protocol::ApiError;

impl Groups {
    /// `is_wanted` is given each group's state and type.
    pub fn list_groups(&self, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<ListedGroup> {
        let groups = self.kinds().flat_map(|kind| kind.from(Bound::Unbounded));
        let listed = groups.filter_map(|(id, group)| {
            let listing = group.listing();
            is_wanted(listing.state, listing.group_type).then(|| {
                ListedGroup::default()
                    .with_group_id(on_wire(id).into())
                    .with_protocol_type(on_wire(listing.protocol_type))
                    .with_group_state(listing.state.into())
                    .with_group_type(listing.group_type.into())
            })
        });
        listed.collect()
    }

    /// Other kinds of group have their own APIs.
    pub fn describe_group(&self, id: &str) -> Result<DescribedGroup, ApiError> {
        self.classic.find(id).map(|group| group.describe()).ok_or_else(|| {
            let message = match self.group(id) {
                Some(_) => format!("Group {id} is not a classic group."),
                None => format!("Group {id} not found."),
            };
            ApiError::new(ResponseError::GroupIdNotFound, message)
        })
    }

    /// A share group's states go first. The call has to be repeated when they are gone.
    pub fn delete_group(
        &mut self,
        turn: &mut Turn,
        id: &str,
    ) -> Result<Option<Pending>, ResponseError> {
        if !self.group(id).ok_or(ResponseError::GroupIdNotFound)?.is_empty() {
            return Err(ResponseError::NonEmptyGroup);
        }
        if let Some(pending) = self.delete_share_states(id, turn)? {
            return Ok(Some(pending));
        }
        let id = Id::from(id);
        let keys = self.offsets.slots(&id).map(|(topic, partition, _)| OffsetKey {
            group: id.clone(),
            topic: topic.clone(),
            partition,
        });
        let keys = Vec::from_iter(keys);
        self.remove_offsets(turn, keys)?;
        self.delete_membership(turn, &id).map(|()| None)
    }

    /// The group's offsets stay.
    pub(super) fn delete_membership(
        &mut self,
        turn: &mut Turn,
        id: &Id,
    ) -> Result<(), ResponseError> {
        if let Some(group) = self.group(id) {
            group.write_tombstones(id, turn);
        }
        turn.replay(self)
    }
}

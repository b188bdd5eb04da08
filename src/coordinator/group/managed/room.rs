//! Whether a group may grow: by a member, by what a member says, or by units to assign.

use kafka_protocol::ResponseError;

use super::{Change, MemberProfile, Protocol, Step};
use crate::protocol::ApiError;

pub fn full(message: String) -> Result<(), ApiError> {
    Err(ApiError::new(ResponseError::GroupMaxSizeReached, message))
}

impl<P: Protocol> Step<'_, '_, P> {
    pub fn check_size(&self) -> Result<(), ApiError> {
        match P::max_size(self.turn.config) {
            max_size if self.group().members.len() < max_size => Ok(()),
            max_size => full(format!("The group has reached its limit of {max_size} members.")),
        }
    }

    pub(super) fn check_room(
        &self,
        id: &str,
        old: Option<&P::Profile>,
        new: &P::Profile,
        along: Option<&Change<P>>,
    ) -> Result<(), ApiError> {
        if old.is_none() {
            self.check_size()?;
        }
        let weigh = |profile: &P::Profile| profile.weight_bytes(id) + self.id.len();
        let extra_bytes = match along {
            Some(Change::Extra(_, Some(extra))) => P::weigh_extra(extra),
            _ => 0,
        };
        if weigh(new) + extra_bytes > old.map_or(0, weigh) + self.growth_bytes()
            || self.groups.group(&self.id).is_none() && !self.groups.has_room_for_group(self.turn)
        {
            return full("The coordinator has no room for more groups or members.".into());
        }
        Ok(())
    }

    /// The most units that the next target may have. It can always have as many as the last.
    pub fn room_for_units(&self) -> usize {
        self.group().weighed_units() + self.growth_bytes() / P::UNIT_BYTES
    }

    /// For when members go, so that no other group takes the room of their units meanwhile.
    pub fn reserve_units(&mut self) {
        let units = self.group().weighed_units();
        P::table_mut(self.groups).reserve(&self.id, units);
    }

    /// What is left of the turn's room after the stages so far.
    fn growth_bytes(&self) -> usize {
        let taken = P::table(self.groups).bytes().saturating_sub(self.first_bytes);
        self.turn.room.growth_bytes().saturating_sub(taken)
    }
}

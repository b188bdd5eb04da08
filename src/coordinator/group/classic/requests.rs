//! The four requests of the classic protocol, from the group's id to the group.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::group::{ClassicGroup, State, Step};
use super::{Client, StoredGroup, join_refusal, sync_refusal};
use crate::coordinator::Parked;
use crate::coordinator::group::{GroupRecord, Groups, Id, Turn};

impl Groups {
    pub fn join_group(
        &mut self,
        turn: &mut Turn,
        request: JoinGroupRequest,
        version: i16,
        client: Client,
        reply: Parked<JoinGroupResponse>,
    ) {
        let id = request.group_id.as_str();
        if let Some(mut group) = self.live_consumer_group(turn, id) {
            return reply.answer(group.classic_join(&request, version, client));
        }
        if self.classic.find(id).is_none()
            && let Err(error) = self.create_classic_group(turn, &request)
        {
            return reply.answer(join_refusal(&request.member_id, error));
        }
        self.change_classic_group(id, turn, |group, step| {
            group.join(&request, version, client, reply, step);
        });
    }

    /// An empty group of another kind makes way, and leaves its offsets. A share group never does.
    fn create_classic_group(
        &mut self,
        turn: &mut Turn,
        request: &JoinGroupRequest,
    ) -> Result<(), ResponseError> {
        let id = Id::from(request.group_id.as_str());
        match self.group(&id) {
            Some(other) if !other.is_empty() || self.is_share_group(&id) => {
                return Err(InconsistentGroupProtocol);
            }
            _ if !request.member_id.is_empty() => return Err(UnknownMemberId),
            Some(other) => other.write_tombstones(&id, turn),
            None if self.has_room_for_group(turn) => {}
            None => return Err(GroupMaxSizeReached),
        }
        let empty = StoredGroup { state_since_ms: turn.wall_clock_ms, ..StoredGroup::default() };
        turn.write(GroupRecord::Classic(id, Some(empty)));
        turn.replay(self)
    }

    pub fn sync_group(
        &mut self,
        turn: &mut Turn,
        request: SyncGroupRequest,
        reply: Parked<SyncGroupResponse>,
    ) {
        let id = request.group_id.as_str();
        if let Some(mut group) = self.live_consumer_group(turn, id) {
            return reply.answer(group.classic_sync(&request).unwrap_or_else(sync_refusal));
        }
        if self.classic.find(id).is_none() {
            return reply.answer(sync_refusal(UnknownMemberId));
        }
        self.change_classic_group(id, turn, |group, step| group.sync(&request, reply, step));
    }

    pub fn heartbeat(
        &mut self,
        turn: &mut Turn,
        request: HeartbeatRequest,
    ) -> Result<(), ResponseError> {
        let id = request.group_id.as_str();
        if let Some(mut group) = self.live_consumer_group(turn, id) {
            return group.classic_heartbeat(&request);
        }
        let group = self.classic.find(id).ok_or(UnknownMemberId)?;
        let instance_id = request.group_instance_id.as_deref();
        group.check_member(&request.member_id, instance_id, request.generation_id)?;
        let is_preparing = group.state == State::Preparing;
        self.classic.hear_from(id, &request.member_id, turn.now);
        if is_preparing { Err(RebalanceInProgress) } else { Ok(()) }
    }

    /// The outcomes are in the order of the members.
    pub fn leave_group(
        &mut self,
        turn: &mut Turn,
        id: &str,
        members: &[MemberIdentity],
    ) -> Vec<Result<(), ResponseError>> {
        if let Some(mut group) = self.live_consumer_group(turn, id) {
            return group.classic_leave(members);
        }
        self.change_classic_group(id, turn, |group, step| group.leave(members, step))
            .unwrap_or_else(|| vec![Err(UnknownMemberId); members.len()])
    }
}

impl ClassicGroup {
    pub(super) fn check_member(
        &self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(), ResponseError> {
        self.members.identify(id, instance_id)?;
        if generation == self.generation { Ok(()) } else { Err(IllegalGeneration) }
    }

    fn leave(&mut self, members: &[MemberIdentity], step: &Step) -> Vec<Result<(), ResponseError>> {
        let outcomes = members.iter().map(|member| self.leaver(member).map(|id| self.remove(&id)));
        let outcomes = Vec::from_iter(outcomes);
        if self.state != State::Empty && outcomes.iter().any(Result::is_ok) {
            self.rebalance(step);
        }
        outcomes
    }

    fn leaver(&self, identity: &MemberIdentity) -> Result<Id, ResponseError> {
        let member = match (identity.member_id.as_str(), identity.group_instance_id.as_deref()) {
            // So an operator removes a static member.
            ("", Some(instance_id)) => self.members.of_instance(instance_id).ok_or(UnknownMemberId),
            (id, _) if self.invited.contains_key(id) => return Ok(id.into()),
            (id, instance_id) => self.members.identify(id, instance_id),
        };
        member.map(|member| member.id.clone())
    }
}

//! SyncGroup: the leader's assignment, which is stored before any member learns of it.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::group::{ClassicGroup, State, Step, Unstored};
use crate::coordinator::Parked;
use crate::coordinator::group::on_wire;

pub fn sync_refusal(error: ResponseError) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(error.code())
}

impl ClassicGroup {
    pub(super) fn sync(
        &mut self,
        request: &SyncGroupRequest,
        reply: Parked<SyncGroupResponse>,
        step: &Step,
    ) {
        if let Err(error) = self.check_sync(request) {
            return reply.answer(sync_refusal(error));
        }
        let response = self.sync_response();
        let member = self.members.get_mut(&request.member_id).expect("it has been checked");
        member.owes_sync = false;
        member.hear(step.now);
        if self.state == State::Stable {
            return reply.answer(response.with_assignment(member.assignment.clone()));
        }
        if let Some(earlier) = member.sync.replace(reply) {
            earlier.answer(sync_refusal(RebalanceInProgress));
        }
        if self.is_led_by(&request.member_id) {
            self.assign(request, step);
        }
    }

    fn check_sync(&self, request: &SyncGroupRequest) -> Result<(), ResponseError> {
        let instance_id = request.group_instance_id.as_deref();
        self.check_member(&request.member_id, instance_id, request.generation_id)?;
        let differs = |named: Option<&str>, own| named.is_some() && named != own;
        if differs(request.protocol_type.as_deref(), Some(&self.protocol_type))
            || differs(request.protocol_name.as_deref(), self.protocol.as_deref())
        {
            return Err(InconsistentGroupProtocol);
        }
        if self.state == State::Preparing { Err(RebalanceInProgress) } else { Ok(()) }
    }

    /// The bytes are the leader's business. A member that it leaves out gets none.
    fn assign(&mut self, request: &SyncGroupRequest, step: &Step) {
        let parts =
            request.assignments.iter().map(|it| (it.member_id.as_str(), &it.assignment[..]));
        let parts = foldhash::HashMap::from_iter(parts);
        let allowed_bytes = self.members.bytes() + step.room_bytes;
        self.members.change_all(|member| {
            let part = parts.get(&*member.id).copied().unwrap_or_default();
            member.assignment = Bytes::copy_from_slice(part);
        });
        if self.members.bytes() > allowed_bytes {
            return self.conclude_assignment(Err(UnknownServerError), step);
        }
        self.unstored = Some(Unstored::Assignment);
    }

    pub(super) fn conclude_assignment(&mut self, outcome: Result<(), ResponseError>, step: &Step) {
        self.answer_syncs(outcome, step.now);
        match outcome {
            Ok(()) => self.enter(State::Stable, step),
            Err(_) => self.rebalance(step),
        }
    }

    /// An error voids the assignment.
    pub(super) fn answer_syncs(&mut self, outcome: Result<(), ResponseError>, now: Duration) {
        let response = match outcome {
            Ok(()) => self.sync_response(),
            Err(error @ RebalanceInProgress) => self.sync_response().with_error_code(error.code()),
            Err(error) => sync_refusal(error),
        };
        self.members.change_all(|member| {
            if outcome.is_err() {
                member.assignment = Bytes::new();
            }
            if let Some(sync) = member.sync.take() {
                sync.answer(response.clone().with_assignment(member.assignment.clone()));
                member.hear(now);
            }
        });
    }

    fn sync_response(&self) -> SyncGroupResponse {
        SyncGroupResponse::default()
            .with_protocol_type(Some(on_wire(&self.protocol_type)))
            .with_protocol_name(self.protocol.as_deref().map(on_wire))
    }
}

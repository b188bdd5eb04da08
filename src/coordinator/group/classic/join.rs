//! JoinGroup: new members, members that join again, and static members that have restarted.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use uuid::Uuid;

use super::group::{ClassicGroup, State, Step, Unstored};
use super::members::{Member, Protocol, milliseconds};
use crate::coordinator::Parked;
use crate::coordinator::group::{Id, on_wire};
use crate::types::limits::{
    MAX_CLASSIC_GROUP_MEMBERS, MAX_GROUP_TEXT_BYTES, NEW_MEMBER_JOIN_TIMEOUT_MS,
};

pub const FIRST_VERSION_WITH_REQUIRED_IDS: i16 = 4;
const FIRST_VERSION_WITH_SKIPPED_ASSIGNMENT: i16 = 9;

/// Who sent a request.
#[derive(Clone, Debug, Default)]
pub struct Client {
    pub id: Id,
    /// Its address, after a slash.
    pub host: Id,
}

/// A static member's restart that needs no rebalance.
pub(super) struct Replacement {
    former: Member,
    id: Id,
    version: i16,
    reply: Parked<JoinGroupResponse>,
}

/// What becomes of a join that is not refused.
enum Admission {
    Invitation,
    NewMember,
    /// It takes the place of the member with this id.
    Restart(Id),
    Return,
    /// Nothing has changed, so it is told the generation that it may have missed.
    Repetition,
}

pub fn join_refusal(member_id: &str, error: ResponseError) -> JoinGroupResponse {
    JoinGroupResponse::default().with_member_id(on_wire(member_id)).with_error_code(error.code())
}

impl Member {
    /// Copies all that it keeps, which would otherwise pin the request's frame.
    fn joining(request: &JoinGroupRequest, client: Client, step: &Step) -> Self {
        let mut protocols = Vec::<Protocol>::with_capacity(request.protocols.len());
        for offer in &request.protocols {
            if protocols.iter().all(|known| *known.name != *offer.name) {
                let metadata = Bytes::copy_from_slice(&offer.metadata);
                protocols.push(Protocol { name: offer.name.as_str().into(), metadata });
            }
        }
        let instance_id = request.group_instance_id.as_deref().map(Id::from);
        let id = match request.member_id.as_str() {
            "" => {
                let mut buffer = Uuid::encode_buffer();
                let suffix = &*(step.random_uuid)().hyphenated().encode_lower(&mut buffer);
                let name = instance_id.as_ref().unwrap_or(&client.id);
                let fitting = name.floor_char_boundary(MAX_GROUP_TEXT_BYTES - 1 - suffix.len());
                [&name[..fitting], "-", suffix].concat().into()
            }
            id => id.into(),
        };
        Self {
            id,
            instance_id,
            client_id: client.id,
            client_host: client.host,
            rebalance_timeout_ms: request.rebalance_timeout_ms,
            session_timeout_ms: request.session_timeout_ms,
            protocols,
            expires_at: step.now + milliseconds(request.session_timeout_ms),
            ..Self::default()
        }
    }
}

impl ClassicGroup {
    pub(super) fn join(
        &mut self,
        request: &JoinGroupRequest,
        version: i16,
        client: Client,
        reply: Parked<JoinGroupResponse>,
        step: &Step,
    ) {
        let mut member = Member::joining(request, client, step);
        match self.admit(request, version, &member, step) {
            Err(GroupMaxSizeReached) => {
                reply.answer(join_refusal("", GroupMaxSizeReached));
                // It is told that it has no id, so it will not be back under this one.
                let was_member = self.members.get(&member.id).is_some();
                self.remove(&member.id);
                if was_member || self.state == State::Preparing {
                    self.rebalance(step);
                }
            }
            Err(error) => reply.answer(join_refusal(&request.member_id, error)),
            Ok(Admission::Invitation) => {
                reply.answer(join_refusal(&member.id, MemberIdRequired));
                self.invite(member.id, member.expires_at);
            }
            Ok(Admission::Repetition) => reply.answer(self.generation_for(&member.id)),
            Ok(Admission::NewMember) => {
                self.remove(&member.id);
                if self.members.count() == 0 {
                    self.protocol_type = request.protocol_type.as_str().into();
                    self.leader = Some(member.id.clone());
                }
                if let Some(gathering) = &mut self.gathering {
                    gathering.has_grown = true;
                }
                let expires_at = step.now + Duration::from_millis(NEW_MEMBER_JOIN_TIMEOUT_MS);
                self.seat(Member { join: Some(reply), is_new: true, expires_at, ..member });
                self.rebalance(step);
            }
            Ok(Admission::Return) => {
                let former = self.unseat(&member.id.clone(), &mut member, RebalanceInProgress);
                self.seat(Member { join: Some(reply), instance_id: former.instance_id, ..member });
                self.rebalance(step);
            }
            Ok(Admission::Restart(former_id)) => {
                self.restart(&former_id, member, version, reply, step)
            }
        }
    }

    fn admit(
        &self,
        request: &JoinGroupRequest,
        version: i16,
        member: &Member,
        step: &Step,
    ) -> Result<Admission, ResponseError> {
        let (has_id, instance_id) = (!request.member_id.is_empty(), member.instance_id.as_deref());
        let former = match instance_id {
            Some(instance_id) if !has_id => self.members.of_instance(instance_id),
            _ => self.members.get(&member.id),
        };
        if !self.has_room_for(member, former, step) {
            return Err(GroupMaxSizeReached);
        }
        let is_of_type = match self.state {
            State::Empty => !request.protocol_type.is_empty(),
            _ => *self.protocol_type == *request.protocol_type,
        };
        if !is_of_type || !member.protocols.iter().any(|it| self.members.all_offer(&it.name)) {
            return Err(InconsistentGroupProtocol);
        }
        if !has_id {
            let is_invited = instance_id.is_none() && version >= FIRST_VERSION_WITH_REQUIRED_IDS;
            return Ok(match former {
                Some(former) => Admission::Restart(former.id.clone()),
                None if is_invited => Admission::Invitation,
                None => Admission::NewMember,
            });
        }
        if instance_id.is_none() && self.invited.contains_key(&member.id) {
            return Ok(Admission::NewMember);
        }
        let is_same = self.members.identify(&member.id, instance_id)?.protocols == member.protocols;
        Ok(match self.state {
            State::Completing if is_same => Admission::Repetition,
            // By joining, the leader asks to assign anew, as when a topic has grown.
            State::Stable if is_same && !self.is_led_by(&member.id) => Admission::Repetition,
            _ => Admission::Return,
        })
    }

    fn has_room_for(&self, member: &Member, former: Option<&Member>, step: &Step) -> bool {
        // While members join, the places go to those that come first.
        let (has_place, taken) = match self.state {
            State::Preparing => {
                (former.is_some_and(|it| it.join.is_some()), self.members.joining())
            }
            _ => (former.is_some(), self.members.count()),
        };
        let is_known = former.is_some() || self.invited.contains_key(&member.id);
        (has_place || taken < step.config.max_size)
            && (is_known || self.members.count() + self.invited.len() < MAX_CLASSIC_GROUP_MEMBERS)
            && member.bytes() <= step.room_bytes + former.map_or(0, Member::bytes)
    }

    pub(super) fn is_led_by(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }

    fn seat(&mut self, member: Member) {
        self.watch_session(member.expires_at);
        self.members.insert(member);
    }

    /// Takes a member out in favour of a later self, and answers what it was waiting for.
    fn unseat(&mut self, id: &Id, heir: &mut Member, error: ResponseError) -> Member {
        let mut former = self.members.remove(id).expect("it was found before");
        former.refuse_parked(error);
        if self.is_led_by(id) {
            self.leader = Some(heir.id.clone());
        }
        (heir.assignment, heir.owes_sync) = (former.assignment.clone(), former.owes_sync);
        former
    }

    fn restart(
        &mut self,
        former_id: &Id,
        mut member: Member,
        version: i16,
        reply: Parked<JoinGroupResponse>,
        step: &Step,
    ) {
        let former = self.unseat(former_id, &mut member, FencedInstanceId);
        let id = member.id.clone();
        self.seat(member);
        let leader = self.leader.as_deref().unwrap_or_default();
        if self.state == State::Stable && self.members.vote(leader) == self.protocol {
            let replacement = Replacement { former, id, version, reply };
            self.unstored = Some(Unstored::Replacement(Box::new(replacement)));
            return;
        }
        // An assignment that is under way would name the former id.
        let member = self.members.remove(&id).expect("it has just been seated");
        self.members.insert(Member { join: Some(reply), ..member });
        self.rebalance(step);
    }

    pub(super) fn conclude_replacement(
        &mut self,
        Replacement { mut former, id, version, reply }: Replacement,
        outcome: Result<(), ResponseError>,
        step: &Step,
    ) {
        if let Err(error) = outcome {
            self.unseat(&id, &mut former, error);
            former.hear(step.now);
            self.seat(former);
            return reply.answer(join_refusal("", error));
        }
        let response = self.generation_for(&id);
        reply.answer(match self.is_led_by(&id) {
            false => response,
            true if version >= FIRST_VERSION_WITH_SKIPPED_ASSIGNMENT => {
                response.with_skip_assignment(true)
            }
            // An older client assigns whenever it finds that it leads, and nobody would hear of it.
            true => response.with_leader(on_wire(&former.id)).with_members(Vec::new()),
        });
    }

    /// The reply to a join. Only the leader's lists the members.
    fn generation_for(&self, member_id: &str) -> JoinGroupResponse {
        self.address(self.generation_for_all(), member_id)
    }

    fn generation_for_all(&self) -> JoinGroupResponse {
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(on_wire(&self.protocol_type)))
            .with_protocol_name(self.protocol.as_deref().map(on_wire))
            .with_leader(on_wire(self.leader.as_deref().unwrap_or_default()))
    }

    fn address(&self, generation: JoinGroupResponse, member_id: &str) -> JoinGroupResponse {
        let mut response = generation.with_member_id(on_wire(member_id));
        if self.is_led_by(member_id) {
            response.members.extend(self.members.iter().map(|member| {
                JoinGroupResponseMember::default()
                    .with_member_id(on_wire(&member.id))
                    .with_group_instance_id(member.instance_id.as_deref().map(on_wire))
                    .with_metadata(self.metadata_of(member))
            }));
        }
        response
    }

    pub(super) fn answer_joins(&mut self) {
        let mut joins = Vec::with_capacity(self.members.joining());
        self.members.change_all(|member| {
            (member.is_new, member.owes_sync) = (false, true);
            joins.extend(member.join.take().map(|join| (member.id.clone(), join)));
        });
        let generation = self.generation_for_all();
        for (id, join) in joins {
            join.answer(self.address(generation.clone(), &id));
        }
    }
}

//! Members that speak the classic protocol inside a consumer group.
//!
//! Such a member's generation is its epoch. Its heartbeat tells it to join again whenever it could
//! take a step, its join takes the step, and its sync brings the assignment. None of them leads.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::embedded::{EmbeddedSubscription, PROTOCOL_TYPE, write_assignment};
use super::profile::{ClassicProfile, Profile};
use super::topics::Matching;
use super::{Member, Step};
use crate::coordinator::group::assignment::Subscription;
use crate::coordinator::group::classic::FIRST_VERSION_WITH_REQUIRED_IDS;
use crate::coordinator::group::managed::{Deadline, Progress};
use crate::coordinator::group::{Client, Groups, Id, Turn, join_refusal, on_wire};

impl Groups {
    /// The way to a consumer group that has members, for a request of the classic protocol.
    pub(in crate::coordinator::group) fn live_consumer_group<'a, 'turn>(
        &'a mut self,
        turn: &'a mut Turn<'turn>,
        id: &str,
    ) -> Option<Step<'a, 'turn>> {
        let is_live = self.consumer.groups.get(id).is_some_and(|group| !group.members.is_empty());
        is_live.then(|| Step::new(self, turn, id))
    }
}

impl Step<'_, '_> {
    pub fn classic_join(
        &mut self,
        request: &JoinGroupRequest,
        version: i16,
        client: Client,
    ) -> JoinGroupResponse {
        self.try_join(request, version, client).unwrap_or_else(|error| {
            join_refusal("", if error == MessageTooLarge { UnknownServerError } else { error })
        })
    }

    fn try_join(
        &mut self,
        request: &JoinGroupRequest,
        version: i16,
        client: Client,
    ) -> Result<JoinGroupResponse, ResponseError> {
        self.check_protocols(request)?;
        let (has_id, instance_id) =
            (!request.member_id.is_empty(), request.group_instance_id.as_deref());
        let id = if has_id { request.member_id.as_str().into() } else { self.new_member_id() };
        let predecessor = match instance_id {
            None if !has_id && version >= FIRST_VERSION_WITH_REQUIRED_IDS => {
                return Ok(join_refusal(&id, MemberIdRequired));
            }
            None => None,
            Some(_) if has_id => self.group().identify(&id, instance_id).map(|_| None)?,
            Some(instance_id) => self.group().members_by_instance.get(instance_id).cloned(),
        };
        let preferred = request.protocols.first().ok_or(InconsistentGroupProtocol)?;
        let subscription = EmbeddedSubscription::read(&preferred.metadata, self.turn.image);
        let EmbeddedSubscription { topics, owned, rack_id } =
            subscription.map_err(|_| InconsistentGroupProtocol)?;
        let old =
            self.group().members.get(predecessor.as_ref().unwrap_or(&id)).map(|it| &it.profile);
        let takes_over = predecessor.is_some() && old.is_some_and(|old| old.classic.is_none());
        let mut names = BTreeSet::new();
        let protocols = request.protocols.iter().filter(|offer| names.insert(&offer.name));
        let protocols =
            protocols.map(|it| (it.name.as_str().into(), Bytes::copy_from_slice(&it.metadata)));
        let profile = Profile {
            instance_id: instance_id.map(Id::from).or_else(|| old?.instance_id.clone()),
            rack_id,
            client_id: client.id,
            client_host: client.host,
            subscription: Subscription { names: Arc::new(topics), pattern: Id::default() },
            rebalance_timeout_ms: request.rebalance_timeout_ms,
            assignor: old.and_then(|old| old.assignor.clone()),
            classic: Some(ClassicProfile {
                session_timeout_ms: request.session_timeout_ms,
                protocols: protocols.collect(),
            }),
        };
        let resubscribed =
            self.subscribe(&id, profile, predecessor.as_ref()).map_err(|it| it.code)?;
        self.renew_session(&id);
        self.catch_up(Matching::Now)?;
        self.reconcile(&id, Some(&owned), resubscribed)?;
        self.set_deadline(Deadline::Rebalance(id.clone()), request.rebalance_timeout_ms);
        let generation = self.group().member(&id)?.1.holding.epoch;
        if takes_over {
            self.downgrade(&[])?;
        }
        Ok(JoinGroupResponse::default()
            .with_member_id(on_wire(&id))
            .with_generation_id(generation)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(preferred.name.clone())))
    }

    /// The classic members must share a protocol, or the group could not become a classic one again.
    fn check_protocols(&self, request: &JoinGroupRequest) -> Result<(), ResponseError> {
        let (group, config) = (self.group(), &self.turn.config.consumer_groups);
        let is_shared =
            |name: &str| group.own.classic_protocols.count(name) == group.own.classic_members;
        let fits = (config.upgrades || config.downgrades)
            && *request.protocol_type == *PROTOCOL_TYPE
            && request.protocols.iter().any(|offer| is_shared(&offer.name));
        if fits { Ok(()) } else { Err(InconsistentGroupProtocol) }
    }

    fn classic_member(
        &self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(&Id, &Member), ResponseError> {
        let (id, member) = self.group().identify(id, instance_id)?;
        member.profile.classic.as_ref().ok_or(UnknownMemberId)?;
        if generation == member.holding.epoch { Ok((id, member)) } else { Err(IllegalGeneration) }
    }

    pub fn classic_sync(
        &mut self,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ResponseError> {
        let instance_id = request.group_instance_id.as_deref();
        let (id, member) =
            self.classic_member(&request.member_id, instance_id, request.generation_id)?;
        let (name, subscription) = member.profile.protocols().next().ok_or(UnknownMemberId)?;
        if request.protocol_type.as_deref().is_some_and(|asked| asked != PROTOCOL_TYPE)
            || request.protocol_name.as_deref().is_some_and(|asked| *asked != **name)
        {
            return Err(InconsistentGroupProtocol);
        }
        let (id, holding) = (id.clone(), &member.holding);
        if holding.epoch < self.group().target.epoch && holding.progress != Progress::Revoking {
            return self.call_back(id);
        }
        let assignment = write_assignment(&holding.assignment(), subscription, self.turn.image);
        self.renew_session(&id);
        self.cancel_deadline(Deadline::Rebalance(id));
        Ok(SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type.clone())
            .with_protocol_name(request.protocol_name.clone())
            .with_assignment(assignment))
    }

    pub fn classic_heartbeat(&mut self, request: &HeartbeatRequest) -> Result<(), ResponseError> {
        let instance_id = request.group_instance_id.as_deref();
        let id =
            self.classic_member(&request.member_id, instance_id, request.generation_id)?.0.clone();
        self.renew_session(&id);
        self.catch_up(Matching::Now)?;
        let group = self.group();
        let holding = &group.member(&id)?.1.holding;
        let is_free = |it| holding.assigned.contains_key(&it) || group.own.held.count(&it) == 0;
        let can_step = match holding.progress {
            _ if holding.epoch < group.target.epoch => true,
            Progress::Stable => false,
            Progress::Revoking => true,
            // Each join costs an eager member all that it has, so it waits for the last partition.
            Progress::Waiting => group.target.of(&id).iter().all(is_free),
        };
        if can_step { self.call_back(id) } else { Ok(()) }
    }

    /// Tells the member to join again. Its time for that runs from the first such call.
    fn call_back<T>(&mut self, id: Id) -> Result<T, ResponseError> {
        let timeout_ms = self.group().member(&id)?.1.profile.rebalance_timeout_ms;
        let deadline = Deadline::Rebalance(id);
        if !self.has_deadline(deadline.clone()) {
            self.set_deadline(deadline, timeout_ms);
        }
        Err(RebalanceInProgress)
    }

    /// Operators remove members of either protocol this way. The outcomes are in their order.
    pub fn classic_leave(&mut self, members: &[MemberIdentity]) -> Vec<Result<(), ResponseError>> {
        let group = self.group();
        let find = |member: &MemberIdentity| {
            let found = match (member.member_id.as_str(), member.group_instance_id.as_deref()) {
                ("", Some(instance_id)) => group.static_member(instance_id),
                (id, instance_id) => group.identify(id, instance_id),
            };
            found.map(|(id, _)| id.clone())
        };
        let found = Vec::from_iter(members.iter().map(find));
        let leavers = BTreeSet::from_iter(found.iter().flatten().cloned());
        let removed = self.remove_members(&Vec::from_iter(leavers));
        found.into_iter().map(|member| member.and(removed)).collect()
    }
}

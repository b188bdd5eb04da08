//! One classic group: its states, its deadlines, and the start and end of a rebalance.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::join::Replacement;
use super::members::{ById, MEMBER_BYTES, Member, Members, Protocol, milliseconds, take_from};
use super::stored::{StoredGroup, StoredMember};
use crate::config::GroupsConfig;
use crate::coordinator::group::Id;

/// One walk checks every session, so the next waits this long for each, and walks take little of a core.
const REST_PER_SESSION: Duration = Duration::from_micros(5);
/// For the session of a member that waits for an answer.
const SHORTEST_EXTENSION: Duration = Duration::from_millis(100);

/// What a group is given for one change.
pub(super) struct Step<'a> {
    pub now: Duration,
    pub wall_clock_ms: i64,
    pub config: &'a GroupsConfig,
    /// How much more memory it may take.
    pub room_bytes: usize,
    pub random_uuid: &'a dyn Fn() -> Uuid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Empty,
    /// Waits for the members to join.
    Preparing,
    /// Waits for the leader's assignment.
    Completing,
    Stable,
}

/// A change that takes effect only with the group's record.
pub(super) enum Unstored {
    Emptiness,
    Assignment,
    Replacement(Box<Replacement>),
}

/// The first rebalance of an empty group waits for as long as members keep coming.
pub(super) struct Gathering {
    pub has_grown: bool,
    latest_end: Duration,
}

#[derive(Default)]
pub struct ClassicGroup {
    pub(super) state: State,
    pub(super) state_since_ms: i64,
    pub(super) protocol_type: Id,
    pub(super) generation: i32,
    pub(super) protocol: Option<Id>,
    /// A member, whenever there is one.
    pub(super) leader: Option<Id>,
    /// Its record named no leader, and it has not resumed yet.
    owes_rebalance: bool,
    pub(super) members: Members,
    /// Ids that were handed out with MEMBER_ID_REQUIRED, and when they expire unless they join.
    pub(super) invited: ById<Duration>,
    invited_bytes: usize,
    pub(super) gathering: Option<Gathering>,
    /// Ends the wait for joins, or for syncs.
    rebalance_ends_at: Option<Duration>,
    /// It may be early, and is then set again: a heartbeat touches no timer.
    sessions_due_at: Option<Duration>,
    pub(super) unstored: Option<Unstored>,
    pub(super) is_storing: bool,
}

impl From<StoredGroup> for ClassicGroup {
    fn from(stored: StoredGroup) -> Self {
        let StoredGroup { protocol_type, generation, protocol, state_since_ms, .. } = stored;
        let mut members = Members::default();
        for member in stored.members {
            let name = protocol.clone().unwrap_or_default();
            members.insert(Member {
                id: member.id,
                instance_id: member.instance_id,
                client_id: member.client_id,
                client_host: member.client_host,
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                session_timeout_ms: member.session_timeout_ms,
                protocols: vec![Protocol { name, metadata: member.subscription }],
                assignment: member.assignment,
                ..Member::default()
            });
        }
        let owes_rebalance = stored.leader.is_none() && members.count() > 0;
        let leader = stored.leader.and_then(|id| members.get(&id)).or(members.iter().next());
        let leader = leader.map(|member| member.id.clone());
        let state = if leader.is_some() { State::Stable } else { State::Empty };
        let empty = Self::default();
        Self {
            state,
            state_since_ms,
            protocol_type,
            generation,
            protocol,
            leader,
            owes_rebalance,
            members,
            ..empty
        }
    }
}

impl ClassicGroup {
    pub fn stored(&self) -> StoredGroup {
        let members = self.members.iter().map(|member| StoredMember {
            id: member.id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            subscription: self.metadata_of(member),
            assignment: member.assignment.clone(),
        });
        StoredGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_since_ms: self.state_since_ms,
            members: members.collect(),
        }
    }

    /// The names and metadata that a member offers.
    pub fn protocols_of(&self, member_id: &str) -> Vec<(Id, Bytes)> {
        let offers = self.members.get(member_id).into_iter().flat_map(|member| &member.protocols);
        offers.map(|offer| (offer.name.clone(), offer.metadata.clone())).collect()
    }

    /// For the group's protocol. A member that joins a rebalance may not offer that one.
    pub(super) fn metadata_of(&self, member: &Member) -> Bytes {
        let chosen = self.protocol.as_deref().and_then(|protocol| member.metadata(protocol));
        chosen.or(member.protocols.first().map(|it| &it.metadata)).cloned().unwrap_or_default()
    }

    pub(super) fn bytes(&self) -> usize {
        self.protocol_type.len() + self.members.bytes() + self.invited_bytes
    }

    pub(super) fn begin_storing(&mut self) -> StoredGroup {
        self.is_storing = true;
        self.stored()
    }

    pub(super) fn end_storing(
        &mut self,
        change: Unstored,
        outcome: Result<(), ResponseError>,
        step: &Step,
    ) {
        self.is_storing = false;
        match change {
            // Without its record, the next coordinator waits out the former members' sessions.
            Unstored::Emptiness => {}
            Unstored::Assignment => self.conclude_assignment(outcome, step),
            Unstored::Replacement(it) => self.conclude_replacement(*it, outcome, step),
        }
    }

    pub(super) fn resume(&mut self, step: &Step) {
        self.restart_sessions(step.now);
        if std::mem::take(&mut self.owes_rebalance) || self.members.count() > step.config.max_size {
            self.rebalance(step);
        }
    }

    /// The group has been deleted, or has become another kind.
    pub(super) fn dissolve(mut self) {
        self.members.change_all(|member| member.refuse_parked(ResponseError::RebalanceInProgress));
    }

    pub(super) fn enter(&mut self, state: State, step: &Step) {
        (self.state, self.state_since_ms) = (state, step.wall_clock_ms);
    }

    pub(super) fn invite(&mut self, id: Id, deadline: Duration) {
        self.invited_bytes += MEMBER_BYTES + id.len();
        self.watch_session(deadline);
        self.invited.insert(id, deadline);
    }

    pub(super) fn watch_session(&mut self, end: Duration) {
        self.sessions_due_at = Some(self.sessions_due_at.map_or(end, |due| due.min(end)));
    }

    fn first_session_end(&self) -> Option<Duration> {
        self.members
            .iter()
            .map(|member| member.expires_at)
            .chain(self.invited.values().copied())
            .min()
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.rebalance_ends_at.into_iter().chain(self.sessions_due_at).min()
    }

    /// Removes a member or an invitation, and leaves the rebalance to the caller.
    pub(super) fn remove(&mut self, id: &Id) {
        if take_from(&mut self.invited, id).is_some() {
            self.invited_bytes -= MEMBER_BYTES + id.len();
        }
        if let Some(mut member) = self.members.remove(id) {
            member.refuse_parked(ResponseError::UnknownMemberId);
        }
        if self.leader.as_ref() == Some(id) {
            self.leader = self.members.iter().next().map(|member| member.id.clone());
        }
        if self.members.count() + self.invited.len() == 0 {
            self.sessions_due_at = None;
        }
    }

    /// Returns whether there were any.
    fn remove_all(&mut self, is_out: impl Fn(&Member) -> bool) -> bool {
        let ids =
            Vec::from_iter(self.members.iter().filter(|it| is_out(it)).map(|it| it.id.clone()));
        ids.iter().for_each(|id| self.remove(id));
        !ids.is_empty()
    }

    fn restart_sessions(&mut self, now: Duration) {
        self.members.change_all(|member| {
            member.expires_at = now + milliseconds(member.session_timeout_ms);
        });
        self.sessions_due_at = self.first_session_end();
    }

    fn rebalance_deadline(&self, now: Duration) -> Duration {
        let longest = self.members.iter().map(|member| member.rebalance_timeout_ms).max();
        now + milliseconds(longest.unwrap_or(0))
    }

    /// Begins a rebalance unless one is being prepared, and ends its joins if all are in.
    pub(super) fn rebalance(&mut self, step: &Step) {
        match self.state {
            State::Preparing => {}
            State::Empty => {
                let latest_end = self.rebalance_deadline(step.now);
                self.gathering = Some(Gathering { has_grown: false, latest_end });
                self.rebalance_ends_at = Some(step.now + step.config.initial_rebalance_delay);
                self.enter(State::Preparing, step);
            }
            State::Completing | State::Stable => {
                if self.state == State::Completing {
                    self.answer_syncs(Err(ResponseError::RebalanceInProgress), step.now);
                }
                self.rebalance_ends_at = Some(self.rebalance_deadline(step.now));
                self.enter(State::Preparing, step);
            }
        }
        let all_are_in = self.members.joining() == self.members.count() && self.invited.is_empty();
        if all_are_in && self.gathering.is_none() {
            self.end_joins(step);
        }
    }

    /// A static member that has not joined stays, and owes a sync like the others.
    fn end_joins(&mut self, step: &Step) {
        self.remove_all(|member| member.join.is_none() && member.instance_id.is_none());
        let leader = self.leader.as_deref().and_then(|id| self.members.get(id));
        let leader = leader.into_iter().chain(self.members.iter()).find(|it| it.join.is_some());
        let Some(leader) = leader.map(|member| member.id.clone()) else {
            return self.end_joins_without_leader(step);
        };
        self.protocol = self.members.vote(&leader);
        self.leader = Some(leader);
        self.next_generation(State::Completing, step);
        self.answer_joins();
        self.restart_sessions(step.now);
        self.rebalance_ends_at = Some(self.rebalance_deadline(step.now));
    }

    fn end_joins_without_leader(&mut self, step: &Step) {
        const SHORTEST_WAIT: Duration = Duration::from_secs(1);
        if self.members.count() > 0 {
            let deadline = self.rebalance_deadline(step.now).max(step.now + SHORTEST_WAIT);
            self.rebalance_ends_at = Some(deadline);
            return;
        }
        self.protocol = None;
        self.next_generation(State::Empty, step);
        self.rebalance_ends_at = None;
        self.unstored = Some(Unstored::Emptiness);
    }

    fn next_generation(&mut self, state: State, step: &Step) {
        // A negative one would mean that a committer is no member.
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.enter(state, step);
    }

    /// Meets the earliest, if it has come.
    pub(super) fn meet_deadline(&mut self, step: &Step) {
        match self.next_deadline().filter(|&deadline| deadline <= step.now) {
            None => {}
            due if due == self.rebalance_ends_at => self.end_wait(step),
            Some(_) => self.check_sessions(step),
        }
    }

    fn end_wait(&mut self, step: &Step) {
        self.rebalance_ends_at = None;
        if self.state != State::Preparing {
            if self.remove_all(|member| member.owes_sync) {
                self.rebalance(step);
            }
            return;
        }
        match self.gathering.take() {
            Some(Gathering { has_grown: true, latest_end }) if step.now < latest_end => {
                let end = latest_end.min(step.now + step.config.initial_rebalance_delay);
                self.rebalance_ends_at = Some(end);
                self.gathering = Some(Gathering { has_grown: false, latest_end });
            }
            _ => self.end_joins(step),
        }
    }

    fn check_sessions(&mut self, step: &Step) {
        self.members.change_all(|member| {
            if member.expires_at <= step.now && member.is_waiting() {
                let extension = milliseconds(member.session_timeout_ms).max(SHORTEST_EXTENSION);
                member.expires_at = step.now + extension;
            }
        });
        let lapsed = self.invited.iter().filter(|&(_, &end)| end <= step.now);
        let lapsed = Vec::from_iter(lapsed.map(|(id, _)| id.clone()));
        lapsed.iter().for_each(|id| self.remove(id));
        let has_lost_members = self.remove_all(|member| member.expires_at <= step.now);

        let rest = REST_PER_SESSION * (self.members.count() + self.invited.len()) as u32;
        self.sessions_due_at = self.first_session_end().map(|end| end.max(step.now + rest));
        if has_lost_members || !lapsed.is_empty() && self.state == State::Preparing {
            self.rebalance(step);
        }
    }
}

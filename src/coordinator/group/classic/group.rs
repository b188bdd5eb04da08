//! One classic group: its states, its deadlines, and the start and end of a rebalance.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::join::Replacement;
use super::members::{MEMBER_BYTES, Member, Members, Protocol, milliseconds};
use super::stored::{StoredGroup, StoredMember};
use crate::config::GroupsConfig;
use crate::coordinator::Timers;
use crate::coordinator::group::Id;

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

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// Ends the wait for joins, or for syncs.
    Rebalance,
    /// Of a member, or of an id that was handed out.
    Session(Id),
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
    /// Ids that were handed out with MEMBER_ID_REQUIRED, and have not joined yet.
    pub(super) invited: BTreeSet<Id>,
    invited_bytes: usize,
    pub(super) gathering: Option<Gathering>,
    pub(super) timers: Timers<Timer>,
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
        self.timers.set(Timer::Session(id.clone()), deadline);
        self.invited.insert(id);
    }

    /// Removes a member or an invitation, and leaves the rebalance to the caller.
    pub(super) fn remove(&mut self, id: &Id) {
        self.timers.cancel(&Timer::Session(id.clone()));
        if self.invited.remove(id) {
            self.invited_bytes -= MEMBER_BYTES + id.len();
        }
        if let Some(mut member) = self.members.remove(id) {
            member.refuse_parked(ResponseError::UnknownMemberId);
        }
        if self.leader.as_ref() == Some(id) {
            self.leader = self.members.iter().next().map(|member| member.id.clone());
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
            self.timers.set(Timer::Session(member.id.clone()), member.expires_at);
        });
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
                self.timers.set(Timer::Rebalance, step.now + step.config.initial_rebalance_delay);
                self.enter(State::Preparing, step);
            }
            State::Completing | State::Stable => {
                if self.state == State::Completing {
                    self.answer_syncs(Err(ResponseError::RebalanceInProgress), step.now);
                }
                self.timers.set(Timer::Rebalance, self.rebalance_deadline(step.now));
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
        self.timers.set(Timer::Rebalance, self.rebalance_deadline(step.now));
    }

    fn end_joins_without_leader(&mut self, step: &Step) {
        const SHORTEST_WAIT: Duration = Duration::from_secs(1);
        if self.members.count() > 0 {
            let deadline = self.rebalance_deadline(step.now).max(step.now + SHORTEST_WAIT);
            return self.timers.set(Timer::Rebalance, deadline);
        }
        self.protocol = None;
        self.next_generation(State::Empty, step);
        self.timers.cancel(&Timer::Rebalance);
        self.unstored = Some(Unstored::Emptiness);
    }

    fn next_generation(&mut self, state: State, step: &Step) {
        // A negative one would mean that a committer is no member.
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.enter(state, step);
    }

    pub(super) fn meet_deadline(&mut self, step: &Step) {
        match self.timers.take_due(step.now) {
            Some(Timer::Session(id)) => self.check_session(id, step),
            Some(Timer::Rebalance) if self.state == State::Preparing => match self.gathering.take()
            {
                Some(Gathering { has_grown: true, latest_end }) if step.now < latest_end => {
                    let end = latest_end.min(step.now + step.config.initial_rebalance_delay);
                    self.timers.set(Timer::Rebalance, end);
                    self.gathering = Some(Gathering { has_grown: false, latest_end });
                }
                _ => self.end_joins(step),
            },
            Some(Timer::Rebalance) if self.remove_all(|member| member.owes_sync) => {
                self.rebalance(step);
            }
            _ => {}
        }
    }

    fn check_session(&mut self, id: Id, step: &Step) {
        const SHORTEST_WAIT: Duration = Duration::from_millis(100);
        let Some(member) = self.members.get(&id) else {
            self.remove(&id);
            if self.state == State::Preparing {
                self.rebalance(step);
            }
            return;
        };
        // A member sends no heartbeats while it waits for an answer.
        let is_waiting = !member.is_new && (member.join.is_some() || member.sync.is_some());
        if member.expires_at > step.now {
            self.timers.set(Timer::Session(id), member.expires_at);
        } else if is_waiting {
            let wait = milliseconds(member.session_timeout_ms).max(SHORTEST_WAIT);
            self.timers.set(Timer::Session(id), step.now + wait);
        } else {
            self.remove(&id);
            self.rebalance(step);
        }
    }
}

//! Pure: who belongs to the quorum. The log keeps this beside the state that it replicates.

use std::collections::BTreeMap;
use std::fmt;

use ::raft::eraftpb::{ConfChange, ConfChangeType, ConfState};
use borsh::{BorshDeserialize, BorshSerialize};

use crate::types::NodeId;

/// Drawn when a node's directory is formatted, so that a wiped voter never votes twice.
pub type RaftId = u64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host.escape_debug(), self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Identity {
    pub id: RaftId,
    pub node: NodeId,
    /// The id of the metadata directory, by which Kafka's tools name a voter.
    pub directory: u128,
    /// The name and address of its controller listener.
    pub listener: Option<(String, Address)>,
}

impl Identity {
    pub fn address(&self) -> Option<&Address> {
        self.listener.as_ref().map(|(_, address)| address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Seat {
    Voter,
    /// A learner whose wiped predecessor has been removed, and which is about to vote instead.
    Heir,
    Learner,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Member {
    pub identity: Identity,
    pub seat: Seat,
}

/// How a cluster began. Every member's log starts from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Charter {
    pub cluster_id: String,
    pub founders: Vec<Identity>,
}

/// It may add or remove one voter at most, so that old and new majorities overlap.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Change {
    pub remove: Option<RaftId>,
    pub set: Option<Member>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Members {
    pub charter: Charter,
    by_id: BTreeMap<RaftId, Member>,
}

impl Members {
    pub fn founded_by(charter: Charter) -> Self {
        let voter = |identity: &Identity| {
            (identity.id, Member { identity: identity.clone(), seat: Seat::Voter })
        };
        Self { by_id: charter.founders.iter().map(voter).collect(), charter }
    }

    pub fn get(&self, id: RaftId) -> Option<&Member> {
        self.by_id.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Member> {
        self.by_id.values()
    }

    pub fn voters(&self) -> impl Iterator<Item = &Identity> {
        self.all().filter(|member| member.seat == Seat::Voter).map(|member| &member.identity)
    }

    /// Returns the same change in the library's terms.
    pub(super) fn apply(&mut self, change: Change) -> Vec<ConfChange> {
        let step = |node_id, change_type| ConfChange { node_id, change_type, ..Default::default() };
        let mut steps = Vec::new();
        if let Some(id) = change.remove {
            self.by_id.remove(&id);
            steps.push(step(id, ConfChangeType::RemoveNode));
        }
        if let Some(member) = change.set {
            let kind = match member.seat {
                Seat::Voter => ConfChangeType::AddNode,
                Seat::Heir | Seat::Learner => ConfChangeType::AddLearnerNode,
            };
            steps.push(step(member.identity.id, kind));
            self.by_id.insert(member.identity.id, member);
        }
        steps
    }

    pub(super) fn conf_state(&self) -> ConfState {
        let (voters, learners) =
            self.by_id.keys().partition(|id| self.by_id[id].seat == Seat::Voter);
        ConfState { voters, learners, ..ConfState::default() }
    }
}

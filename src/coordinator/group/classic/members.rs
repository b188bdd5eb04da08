//! A classic group's members, with the counts that spare a request a walk over them all.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

use super::{join_refusal, sync_refusal};
use crate::coordinator::Parked;
use crate::coordinator::group::Id;

/// About what a member, and each of its protocols, takes in memory beyond its text and bytes.
pub const MEMBER_BYTES: usize = 600;
const PROTOCOL_BYTES: usize = 100;

/// Its order does not depend on its hashes, so a simulated run replays.
pub type ById<T> = IndexMap<Id, T, foldhash::fast::RandomState>;

#[derive(Clone, PartialEq, Eq)]
pub struct Protocol {
    pub name: Id,
    pub metadata: Bytes,
}

#[derive(Default)]
pub struct Member {
    pub id: Id,
    pub instance_id: Option<Id>,
    pub client_id: Id,
    pub client_host: Id,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    /// The preferred one first, and no name twice.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
    pub join: Option<Parked<JoinGroupResponse>>,
    pub sync: Option<Parked<SyncGroupResponse>>,
    /// Its first join has not been answered.
    pub is_new: bool,
    pub owes_sync: bool,
    pub expires_at: Duration,
}

pub fn milliseconds(count: i32) -> Duration {
    Duration::from_millis(count.max(0) as u64)
}

/// Gives memory back as the map shrinks, since only its entries are counted.
pub fn take_from<T>(map: &mut ById<T>, id: &str) -> Option<T> {
    let taken = map.swap_remove(id)?;
    if map.len() <= map.capacity() / 4 {
        map.shrink_to_fit();
    }
    Some(taken)
}

impl Member {
    pub fn hear(&mut self, now: Duration) {
        self.expires_at = self.expires_at.max(now + milliseconds(self.session_timeout_ms));
    }

    /// A member sends no heartbeats while it waits for an answer.
    pub fn is_waiting(&self) -> bool {
        !self.is_new && (self.join.is_some() || self.sync.is_some())
    }

    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|it| *it.name == *protocol).map(|it| &it.metadata)
    }

    pub fn bytes(&self) -> usize {
        let texts = [&self.id, &self.client_id].into_iter().chain(&self.instance_id);
        let protocols = self.protocols.iter();
        MEMBER_BYTES
            + self.assignment.len()
            + texts.map(|text| text.len()).sum::<usize>()
            + protocols.map(|it| PROTOCOL_BYTES + it.name.len() + it.metadata.len()).sum::<usize>()
    }

    pub fn refuse_parked(&mut self, error: ResponseError) {
        if let Some(join) = self.join.take() {
            let is_known = error != ResponseError::UnknownMemberId;
            join.answer(join_refusal(if is_known { &self.id } else { "" }, error));
        }
        if let Some(sync) = self.sync.take() {
            sync.answer(sync_refusal(error));
        }
    }
}

#[derive(Default)]
pub struct Members {
    by_id: ById<Member>,
    ids_by_instance: BTreeMap<Id, Id>,
    /// How many members offer each protocol.
    offers: BTreeMap<Id, usize>,
    joining: usize,
    bytes: usize,
}

impl Members {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// How many have a join parked.
    pub fn joining(&self) -> usize {
        self.joining
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.by_id.values()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    /// Not for changing its join, protocols or assignment, which are counted.
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.by_id.get_mut(id)
    }

    pub fn of_instance(&self, instance_id: &str) -> Option<&Member> {
        self.get(self.ids_by_instance.get(instance_id)?)
    }

    /// The member that a request comes from.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<&Member, ResponseError> {
        let member = instance_id.map_or_else(|| self.get(id), |it| self.of_instance(it));
        let member = member.ok_or(ResponseError::UnknownMemberId)?;
        if *member.id == *id { Ok(member) } else { Err(ResponseError::FencedInstanceId) }
    }

    pub fn all_offer(&self, protocol: &str) -> bool {
        self.offers.get(protocol).copied().unwrap_or(0) == self.count()
    }

    /// Each member votes for the first of its protocols that all offer. The leader breaks a tie.
    pub fn vote(&self, leader: &str) -> Option<Id> {
        let mut votes = BTreeMap::<&Id, usize>::new();
        for member in self.iter() {
            let choice = member.protocols.iter().find(|protocol| self.all_offer(&protocol.name))?;
            *votes.entry(&choice.name).or_default() += 1;
        }
        let candidates = self.get(leader)?.protocols.iter().rev().map(|protocol| &protocol.name);
        candidates.max_by_key(|name| votes.get(name)).cloned()
    }

    pub fn insert(&mut self, member: Member) {
        if let Some(instance_id) = &member.instance_id {
            self.ids_by_instance.insert(instance_id.clone(), member.id.clone());
        }
        for protocol in &member.protocols {
            *self.offers.entry(protocol.name.clone()).or_default() += 1;
        }
        self.joining += usize::from(member.join.is_some());
        self.bytes += member.bytes();
        self.by_id.insert(member.id.clone(), member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = take_from(&mut self.by_id, id)?;
        if let Some(instance_id) = &member.instance_id {
            self.ids_by_instance.remove(instance_id);
        }
        for Protocol { name, .. } in &member.protocols {
            match self.offers.get_mut(name) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.offers.remove(name)),
            }
        }
        self.joining -= usize::from(member.join.is_some());
        self.bytes -= member.bytes();
        Some(member)
    }

    /// For anything but ids and protocols.
    pub fn change_all(&mut self, change: impl FnMut(&mut Member)) {
        self.by_id.values_mut().for_each(change);
        self.joining = self.iter().filter(|member| member.join.is_some()).count();
        self.bytes = self.iter().map(Member::bytes).sum();
    }
}

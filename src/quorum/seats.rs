//! The leader's care for who learns and who votes. It makes one change at a time.
//!
//! A wiped voter comes back as a new learner. Once that has caught up, its predecessor is removed,
//! and only then is it promoted: with both as voters, a second wipe would cost the majority.

use std::collections::BTreeMap;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use kafka_protocol::ResponseError;

use super::Quorum;
use super::calls::Reply;
use super::links::Link;
use super::wire::Frame;
use crate::protocol::ApiError;
use crate::raft::{Change, ELECTION_TICKS, Identity, Member, Members, RaftId, Seat};
use crate::runtime;
use crate::types::NodeId;

/// How Kafka's tools name a voter.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct VoterKey {
    pub node: NodeId,
    pub directory: u128,
}

/// What to do about a request for a change of voters.
pub enum Plan {
    Propose(Change),
    /// This node is to go, and leaves that to its successor.
    HandOver,
    /// Until the learner has caught up.
    Wait,
}

fn seated(identity: &Identity, seat: Seat) -> Change {
    Change { remove: None, set: Some(Member { identity: identity.clone(), seat }) }
}

/// What it takes for the members to include a node as it describes itself.
fn admission(members: &Members, identity: &Identity) -> Option<Change> {
    if let Some(member) = members.get(identity.id) {
        return (member.identity != *identity).then(|| seated(identity, member.seat));
    }
    let predecessor =
        members.all().find(|it| it.identity.node == identity.node && it.seat != Seat::Voter);
    let change = seated(identity, predecessor.map_or(Seat::Learner, |it| it.seat));
    Some(Change { remove: predecessor.map(|it| it.identity.id), ..change })
}

impl Quorum {
    pub(super) fn tend_seats(&self) {
        if self.raft.node().active_term().is_none() {
            return;
        }
        let callers = self.undisputed_callers();
        let change = {
            let node = self.raft.node();
            let members = node.members();
            let mut present = callers.iter().map(|link| &link.peer).chain([&self.own.identity]);
            present.find_map(|identity| admission(members, identity)).or_else(|| {
                members
                    .all()
                    .find_map(|member| self.succession(member).or_else(|| self.departure(member)))
            })
        };
        if let Some(change) = change {
            self.raft.update(|node| node.propose_change(&change));
        }
    }

    /// A link for each `node.id` that only one process claims. Of two that both prove to be alive,
    /// the newcomer is sent away.
    fn undisputed_callers(&self) -> Vec<Rc<Link>> {
        let mut claims = BTreeMap::<NodeId, Vec<Rc<Link>>>::new();
        for link in self.links.all() {
            claims.entry(link.peer.node).or_default().push(link);
        }
        for link in claims.remove(&self.own.identity.node).into_iter().flatten() {
            link.send(&Frame::Duplicate);
        }
        let node = self.raft.node();
        let undisputed = claims.into_values().filter_map(|links| {
            let votes = |link: &Link| Some(node.members().get(link.peer.id)?.seat == Seat::Voter);
            let holder = links.iter().max_by_key(|link| (votes(link), link.age_ticks.get()))?;
            let rivals = || links.iter().filter(|link| link.run != holder.run);
            // A dead process's last bytes can arrive late, so one sign of life proves nothing.
            let holder_outlives = |rival: &&Rc<Link>| {
                let heard = rival.age_ticks.get().checked_sub(holder.silent_ticks.get());
                rival.holder_first_heard.update(|first| first.or(heard));
                heard > rival.holder_first_heard.get().map(|first| first + ELECTION_TICKS)
            };
            rivals().filter(holder_outlives).for_each(|rival| rival.send(&Frame::Duplicate));
            rivals().next().is_none().then(|| holder.clone())
        });
        undisputed.collect()
    }

    fn is_fit_to_vote(&self, identity: &Identity) -> bool {
        let node = self.raft.node();
        identity.listener.is_some()
            && self.links.is_lively(identity.id)
            && node.matched(identity.id) >= node.applied().index
    }

    /// The next step of a wiped voter back to its seat.
    fn succession(&self, Member { identity, seat }: &Member) -> Option<Change> {
        if *seat == Seat::Voter || !self.is_fit_to_vote(identity) {
            return None;
        }
        if *seat == Seat::Heir {
            return Some(seated(identity, Seat::Voter));
        }
        let node = self.raft.node();
        let old = node.members().voters().find(|voter| voter.node == identity.node)?.id;
        (old != node.id() && self.links.to(old).is_none() && self.has_majority_without(old))
            .then(|| Change { remove: Some(old), ..seated(identity, Seat::Heir) })
    }

    /// Returns at once unless this node is a wiped voter. That one waits for its seat, so that by
    /// the time that it serves, the quorum can bear the next loss.
    pub async fn regain_seat(&self) {
        let own = &self.own.identity;
        let is_owed = |Member { identity, seat }: &Member| match identity.id == own.id {
            true => *seat == Seat::Heir,
            false => *seat == Seat::Voter && identity.node == own.node,
        };
        if own.listener.is_some() {
            self.raft.until(|node| (!node.members().all().any(is_owed)).then_some(())).await;
        }
    }

    /// A learner that is gone and is no registered broker is dropped. It may always join again.
    fn departure(&self, Member { identity, seat }: &Member) -> Option<Change> {
        let is_gone = *seat == Seat::Learner
            && self.links.to(identity.id).is_none()
            && self.raft.node().state().broker(identity.node).is_none();
        is_gone.then_some(Change { remove: Some(identity.id), set: None })
    }

    fn has_majority_without(&self, id: RaftId) -> bool {
        let node = self.raft.node();
        let others = || node.members().voters().filter(|voter| voter.id != id);
        let running = others().filter(|it| it.id == node.id() || self.links.is_lively(it.id));
        2 * running.count() > others().count()
    }

    fn find(&self, key: VoterKey) -> Option<Member> {
        let is_named =
            |it: &&Member| (it.identity.node, it.identity.directory) == (key.node, key.directory);
        self.raft.node().members().all().find(is_named).cloned()
    }

    pub(super) fn plan_addition(&self, key: VoterKey) -> Result<Plan, ApiError> {
        let id = key.node;
        if self.raft.node().members().voters().any(|voter| voter.node == id) {
            let message = format!("Node {id} is a voter already.");
            return Err(ApiError::new(ResponseError::DuplicateVoter, message));
        }
        let refuse = |message: String| Err(ApiError::new(ResponseError::InvalidRequest, message));
        match self.find(key).filter(|it| self.links.to(it.identity.id).is_some()) {
            None => refuse(format!(
                "No node {id} with that directory id is following the quorum. Start it first."
            )),
            Some(member) if member.identity.listener.is_none() => {
                refuse(format!("Node {id} cannot vote: its process.roles lacks controller."))
            }
            Some(member) if self.is_fit_to_vote(&member.identity) => {
                Ok(Plan::Propose(seated(&member.identity, Seat::Voter)))
            }
            Some(_) => Ok(Plan::Wait),
        }
    }

    pub(super) fn plan_removal(&self, key: VoterKey) -> Result<Plan, ApiError> {
        let id = key.node;
        let Some(Member { identity, .. }) = self.find(key).filter(|it| it.seat != Seat::Learner)
        else {
            let message = format!("No voter has the node id {id} and that directory id.");
            return Err(ApiError::new(ResponseError::VoterNotFound, message));
        };
        if !self.has_majority_without(identity.id) {
            let message = format!("Without node {id}, no majority of the voters would be running.");
            return Err(ApiError::new(ResponseError::InvalidRequest, message));
        }
        let is_own = identity.id == self.own.identity.id;
        Ok(if is_own { Plan::HandOver } else { Plan::Propose(seated(&identity, Seat::Learner)) })
    }

    pub(super) async fn change_voters(
        &self,
        term: u64,
        plan: impl Fn() -> Result<Plan, ApiError>,
    ) -> Reply {
        while self.raft.node().active_term() == Some(term) {
            let is_changing = self.raft.node().is_changing_members();
            match if is_changing { Ok(Plan::Wait) } else { plan() } {
                Err(error) => return error.into(),
                Ok(Plan::Propose(change)) => {
                    if let Some(entry) = self.raft.update(|node| node.propose_change(&change)) {
                        return self.reply_when_settled(entry, Vec::new()).await;
                    }
                }
                Ok(Plan::HandOver) => self.hand_over().await,
                Ok(Plan::Wait) => {}
            }
            runtime::sleep(self.tick()).await;
        }
        Reply::NotLeader
    }
}

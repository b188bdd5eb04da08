//! Keeping a link open to every voter, and to every controller that the settings name.

use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use anyhow::anyhow;

use super::door::Host;
use super::wire::Line;
use super::{Quorum, address_of};
use crate::raft::{Address, RaftId};
use crate::runtime;

/// A killed process's listener may outlive its connections by a moment, so the first tries are quick.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// What the last call to an address has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    NotTriedYet,
    Member,
    OtherCluster(String),
    Trouble(String),
}

impl Quorum {
    fn configured_addresses(&self) -> impl Iterator<Item = Address> {
        self.config.controllers.iter().map(address_of)
    }

    fn wanted_addresses(&self) -> Vec<Address> {
        let node = self.raft.node();
        let voters = node.members().voters().filter_map(|voter| voter.address().cloned());
        voters.chain(self.configured_addresses()).collect()
    }

    pub(super) fn dial_all(self: &Rc<Self>) {
        self.wanted_addresses().into_iter().for_each(|address| self.dial(address));
    }

    /// Does nothing if the address is being called already.
    pub(super) fn dial(self: &Rc<Self>, address: Address) {
        // Until it is a voter, a node cannot be sure that the address listed for its id is its own.
        let is_own = self.own.identity.address() == Some(&address) && self.is_voter();
        if !is_own && !self.dialed.borrow().contains_key(&address) {
            self.dialed.borrow_mut().insert(address.clone(), Found::NotTriedYet);
            runtime::spawn(self.clone().keep_dialing(address));
        }
    }

    async fn keep_dialing(self: Rc<Self>, address: Address) {
        let mut pause = SHORTEST_PAUSE;
        let mut last_peer: Option<RaftId> = None;
        loop {
            match Line::dial(&self.connector, &address, &self.greeting()).await {
                Ok((line, peer)) => match &peer.charter {
                    Some(charter) if charter.cluster_id == self.cluster_id => {
                        self.note(&address, Found::Member);
                        if peer.run == self.own.run {
                            return;
                        }
                        last_peer = Some(peer.identity.id);
                        let opened = runtime::now();
                        self.keep_link(line, peer).await;
                        if runtime::now() > opened + LONGEST_PAUSE {
                            pause = SHORTEST_PAUSE;
                        }
                    }
                    Some(charter) => {
                        self.note(&address, Found::OtherCluster(charter.cluster_id.clone()))
                    }
                    None => self.note(&address, Found::Trouble("it has not joined yet".into())),
                },
                Err(error) => {
                    if error.kind() == ErrorKind::ConnectionRefused
                        && let Some(id) = last_peer.filter(|&id| self.links.to(id).is_none())
                    {
                        self.raft.update(|node| node.note_gone(id));
                    }
                    self.note(&address, Found::Trouble(error.to_string()));
                }
            }
            runtime::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
            if !self.wanted_addresses().contains(&address) {
                self.dialed.borrow_mut().remove(&address);
                return;
            }
        }
    }

    fn note(&self, address: &Address, found: Found) {
        if self.dialed.borrow_mut().insert(address.clone(), found.clone()).as_ref() == Some(&found)
        {
            return;
        }
        self.raft.changes.announce();
        match found {
            Found::NotTriedYet | Found::Member => {}
            Found::Trouble(reason) => {
                tracing::info!("no link to the controller at {address}: {reason}")
            }
            Found::OtherCluster(id) => {
                tracing::warn!("the controller at {address} belongs to another cluster, {id:?}");
                self.check_is_at_home(&id);
            }
        }
    }

    /// One controller of another cluster is a stranger. When most are, this node is, unless it has
    /// links to voters of its own: the only one that its settings name may have been wiped.
    fn check_is_at_home(&self, other_id: &str) {
        let other = Found::OtherCluster(other_id.to_owned());
        let dialed = self.dialed.borrow();
        let count = self.configured_addresses().filter(|it| dialed.get(it) == Some(&other)).count();
        let has_company =
            self.raft.node().members().voters().any(|voter| self.links.to(voter.id).is_some());
        if 2 * count > self.config.controllers.len() && !has_company {
            self.raft.fail(anyhow!(
                "this node's data belongs to the cluster {:?}, but the controllers that its \
                 settings name belong to {other_id:?}. Name its own cluster's controllers, or give \
                 it empty data directories",
                self.cluster_id
            ));
        }
    }

    /// An only voter needs nobody's consent to lead. So it first gives the controllers that its
    /// settings name a chance to say that it is a stranger.
    pub async fn hear_from_controllers(&self) {
        if self.raft.node().members().voters().count() > 1 {
            return;
        }
        let all_tried = || self.dialed.borrow().values().all(|it| *it != Found::NotTriedYet);
        self.raft.changes.until(|| all_tried().then_some(())).await;
    }
}

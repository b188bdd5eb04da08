//! How an empty node comes by its cluster.
//!
//! It asks the controllers that its settings name. If one belongs to a cluster, so does this node.
//! If all answer and all are empty, the one with the lowest `node.id` founds a cluster of them, and
//! the others learn of it when they next ask.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::address_of;
use super::door::{Door, Host};
use super::wire::{Greeting, Line};
use crate::config::{ControllerAddress, QuorumConfig};
use crate::metadata::Image;
use crate::network::Connector;
use crate::raft::Charter;
use crate::runtime::{self, first};
use crate::storage::directory::new_id;

const ASK_INTERVAL: Duration = Duration::from_millis(50);

/// A controller whose settings name only itself may have been joined by others, and wiped since.
/// They would call within this time.
const WAIT_FOR_CALLERS: Duration = Duration::from_millis(300);

struct EmptyNode {
    greeting: Greeting,
    /// From a member of a cluster that expects one of its controllers at this address.
    claim: RefCell<Option<Charter>>,
}

impl Host for EmptyNode {
    fn image(&self) -> Arc<Image> {
        Arc::default()
    }

    fn has_caught_up(&self) -> bool {
        false
    }

    fn greeting(&self) -> Greeting {
        self.greeting.clone()
    }

    async fn receive(self: Rc<Self>, _: Line, peer: Greeting) {
        if peer.charter.is_some() {
            *self.claim.borrow_mut() = peer.charter;
        }
    }
}

pub async fn find_cluster(config: &QuorumConfig, greeting: Greeting, door: &Door) -> Charter {
    let node = Rc::new(EmptyNode { greeting, claim: RefCell::default() });
    let asking = async {
        if config.listener.is_some() && config.controllers.len() <= 1 {
            runtime::sleep(WAIT_FOR_CALLERS).await;
        }
        let mut last_obstacle = String::new();
        loop {
            let answers =
                join_all(config.controllers.iter().map(|it| node.ask(&door.connector, it))).await;
            match node.conclude(answers) {
                Ok(charter) => return charter,
                Err(obstacle) if obstacle != last_obstacle => {
                    tracing::info!("waiting to join or form a cluster: {obstacle}");
                    last_obstacle = obstacle;
                }
                Err(_) => {}
            }
            runtime::sleep(ASK_INTERVAL).await;
        }
    };
    first(asking, door.serve(&node)).await
}

impl EmptyNode {
    async fn ask(
        &self,
        connector: &Connector,
        controller: &ControllerAddress,
    ) -> Result<Greeting, String> {
        if controller.node == Some(self.greeting.identity.node) {
            return Ok(self.greeting.clone());
        }
        let (_, peer) = (Line::dial(connector, &address_of(controller), &self.greeting).await)
            .map_err(|error| format!("no answer from {controller}: {error}"))?;
        match controller.node {
            Some(node) if node != peer.identity.node => Err(format!(
                "{controller} is node {}, but controller.quorum.voters calls it {node}",
                peer.identity.node
            )),
            _ => Ok(peer),
        }
    }

    /// The cluster to belong to, or what stands in the way.
    fn conclude(&self, answers: Vec<Result<Greeting, String>>) -> Result<Charter, String> {
        let charters = || answers.iter().flatten().filter_map(|peer| peer.charter.as_ref());
        if let Some(charter) = charters().next() {
            return match charters().find(|other| *other != charter) {
                None => Ok(charter.clone()),
                Some(other) => Err(format!(
                    "the controllers belong to different clusters, {:?} and {:?}",
                    charter.cluster_id, other.cluster_id
                )),
            };
        }
        let mut founders: Vec<_> = answers.into_iter().collect::<Result<_, _>>()?;
        if let Some(charter) = self.claim.take() {
            return Ok(charter);
        }
        let own = &self.greeting;
        if founders.is_empty() {
            founders.push(own.clone());
        }
        founders.sort_by_key(|founder| founder.identity.node);
        let nodes: BTreeSet<_> = founders.iter().map(|founder| founder.identity.node).collect();
        if nodes.len() < founders.len() {
            return Err("two of the controllers have the same node.id".to_owned());
        }
        if founders[0].run != own.run {
            return Err(format!("node {} is to found it", founders[0].identity.node));
        }
        let differs = |peer: &&Greeting| peer.configured_controllers != own.configured_controllers;
        if let Some(peer) = founders.iter().find(differs) {
            return Err(format!(
                "the settings of node {} name other controllers",
                peer.identity.node
            ));
        }
        let founders = founders.into_iter().map(|founder| founder.identity).collect();
        Ok(Charter { cluster_id: new_id(), founders })
    }
}

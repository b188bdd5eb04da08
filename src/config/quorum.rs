//! This node's roles, and how it finds the metadata quorum.

use std::fmt;
use std::time::Duration;

use super::layers::Layers;
use super::listeners::{Channel, Listener, Listeners, host_and_port};
use super::quoted;
use super::value::items;
use crate::types::NodeId;

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumConfig {
    pub is_broker: bool,
    pub is_controller: bool,
    /// Where the other nodes reach this controller. Without one it is the whole cluster.
    pub listener: Option<Listener>,
    /// How this node reaches the controllers. Without one, in the clear.
    pub channel: Option<Channel>,
    /// The first voters of a new cluster, and those that a node asks for the way to its quorum.
    pub controllers: Vec<ControllerAddress>,
    pub election_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerAddress {
    /// A bootstrap server has none.
    pub node: Option<NodeId>,
    pub host: String,
    pub port: u16,
}

impl fmt::Display for ControllerAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

impl QuorumConfig {
    pub(super) fn read(layers: &Layers, listeners: &Listeners) -> Result<Self, String> {
        // A member of a cluster must not start as a cluster of its own: it would take writes that
        // the others never see.
        if layers.file.contains_key("zookeeper.connect")
            && !layers.file.contains_key("process.roles")
        {
            return Err(format!(
                "zookeeper.connect names a cluster to join, but Hotspool uses no ZooKeeper: set \
                 process.roles and {VOTERS}"
            ));
        }
        let roles: String = layers.get("process.roles");
        let mut controllers = addresses(layers, VOTERS)?;
        if controllers.is_empty() {
            controllers = addresses(layers, BOOTSTRAP_SERVERS)?;
        }
        let config = Self {
            is_broker: items(&roles).any(|role| role == "broker"),
            is_controller: items(&roles).any(|role| role == "controller"),
            listener: listeners.for_controller.clone(),
            channel: listeners.controller_channel.clone(),
            controllers,
            election_timeout: Duration::from_millis(
                layers.get("controller.quorum.election.timeout.ms"),
            ),
        };
        config.check(NodeId(layers.get("node.id")), &listeners.for_clients).map(|()| config)
    }

    /// Whether the settings name no controller but this node.
    pub fn is_alone(&self, node: NodeId) -> bool {
        self.controllers.iter().all(|controller| controller.node == Some(node))
    }

    fn check(&self, node: NodeId, for_clients: &[Listener]) -> Result<(), String> {
        let is_voter = self.controllers.iter().any(|controller| controller.node == Some(node));
        let problem = if !self.is_broker && !self.is_controller {
            "process.roles names no role".to_owned()
        } else if self.is_broker && for_clients.is_empty() {
            "listeners names no listener for clients".to_owned()
        } else if let (false, [listener, ..]) = (self.is_broker, for_clients) {
            format!(
                "listeners has {} for clients, but this node is no broker: add the name to \
                 controller.listener.names, or broker to process.roles",
                quoted(&listener.name)
            )
        } else if self.is_controller && self.listener.is_none() && !self.is_alone(node) {
            "a controller needs a listener for the other nodes: add one to listeners, and name it \
             first in controller.listener.names"
                .to_owned()
        } else if !self.is_controller && self.controllers.is_empty() {
            format!(
                "process.roles is broker, so {VOTERS} or {BOOTSTRAP_SERVERS} must name the controllers"
            )
        } else if !self.is_controller && is_voter {
            format!("{VOTERS} names this node, {node}, but process.roles lacks controller")
        } else if !self.is_controller && self.listener.is_some() {
            "listeners has a controller listener, but process.roles lacks controller".to_owned()
        } else {
            return Ok(());
        };
        Err(problem)
    }
}

fn addresses(layers: &Layers, setting: &str) -> Result<Vec<ControllerAddress>, String> {
    let parse = |item: &str| {
        let (node, address) = if setting == VOTERS {
            let (id, address) = item.split_once('@')?;
            (Some(NodeId(id.trim().parse().ok().filter(|&id| id >= 0)?)), address.trim())
        } else {
            (None, item)
        };
        let (host, port) = host_and_port(address).filter(|(host, _)| !host.is_empty())?;
        Some(ControllerAddress { node, host: host.to_ascii_lowercase(), port })
    };
    let mut addresses: Vec<ControllerAddress> = Vec::new();
    for item in items(&layers.get::<String>(setting)) {
        let form = if setting == VOTERS { "id@host:port" } else { "host:port" };
        let new = parse(item)
            .ok_or_else(|| format!("{setting} holds {}: expected {form}", quoted(item)))?;
        let repeats = |old: &ControllerAddress| {
            (old.node.is_some() && old.node == new.node)
                || (&old.host, old.port) == (&new.host, new.port)
        };
        if addresses.iter().any(repeats) {
            return Err(format!("{setting} names the id or the address of {} twice", quoted(item)));
        }
        addresses.push(new);
    }
    Ok(addresses)
}

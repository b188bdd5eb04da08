//! Which nodes a cluster has, and Kafka's settings for each of them.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

/// Below the ports that the kernel hands out, so they stay free while their node is down.
const BROKER_PORT: u16 = 19092;
const CONTROLLER_PORT: u16 = 19093;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Broker,
    Controller,
    Combined,
}

/// Each node has an address of its own, which ends in its id.
pub struct Layout {
    subnet: [u8; 3],
    roles: BTreeMap<i32, Role>,
    first_voters: Vec<i32>,
}

impl Layout {
    /// Ids count from 1. The controllers among these nodes are the first voters.
    pub fn new(subnet: [u8; 3], roles: &[Role]) -> Self {
        let roles: BTreeMap<_, _> = (1..).zip(roles.iter().copied()).collect();
        let first_voters = roles.keys().copied().filter(|id| roles[id] != Role::Broker).collect();
        Self { subnet, roles, first_voters }
    }

    /// On a random part of the loopback network.
    pub fn on_loopback(roles: &[Role]) -> Self {
        Self::new([127, fastrand::u8(1..255), fastrand::u8(..)], roles)
    }

    /// A node that is not among the first voters. Returns its id.
    pub fn add(&mut self, role: Role) -> i32 {
        let id = self.roles.len() as i32 + 1;
        self.roles.insert(id, role);
        id
    }

    pub fn ids(&self) -> Vec<i32> {
        self.roles.keys().copied().collect()
    }

    pub fn is_broker(&self, id: i32) -> bool {
        self.roles[&id] != Role::Controller
    }

    pub fn host(&self, id: i32) -> Ipv4Addr {
        let [first, second, third] = self.subnet;
        Ipv4Addr::new(first, second, third, id as u8)
    }

    /// The listener for clients, or the only one of a node that is no broker.
    pub fn address(&self, id: i32) -> SocketAddr {
        match self.is_broker(id) {
            true => (self.host(id), BROKER_PORT).into(),
            false => self.controller_address(id),
        }
    }

    pub fn controller_address(&self, id: i32) -> SocketAddr {
        (self.host(id), CONTROLLER_PORT).into()
    }

    pub fn settings(&self, id: i32) -> BTreeMap<String, String> {
        let for_clients = format!("PLAINTEXT://{}", self.address(id));
        let for_nodes = format!("CONTROLLER://{}", self.controller_address(id));
        let (roles, listeners) = match self.roles[&id] {
            Role::Broker => ("broker", for_clients),
            Role::Controller => ("controller", for_nodes),
            Role::Combined => ("broker,controller", format!("{for_clients},{for_nodes}")),
        };
        let voter = |&id: &i32| format!("{id}@{}", self.controller_address(id));
        let voters: Vec<_> = self.first_voters.iter().map(voter).collect();
        let settings = [
            ("node.id", id.to_string()),
            ("process.roles", roles.into()),
            ("listeners", listeners),
            ("controller.listener.names", "CONTROLLER".into()),
            ("controller.quorum.voters", voters.join(",")),
        ];
        settings.map(|(name, value)| (name.to_owned(), value)).into()
    }
}

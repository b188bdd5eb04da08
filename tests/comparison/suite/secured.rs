//! The pair of brokers that have access control, and the users that log in to them.
//!
//! The side connection is anonymous, on a plain listener, and a super user. The compared ones log in
//! by PLAIN, to the listener that is also the one between brokers.

use std::net::SocketAddr;

use harness::Ports;
use harness::acls::{AUTHORIZER, Resource, allow, every_acl};
use harness::free_address;
use harness::sasl::listener_settings;

use super::Session;

pub const PASSWORD: &str = "secret";

/// The first is a super user.
const USERS: [&str; 3] = ["admin", "alice", "bob"];

/// How many different sets of rights a scenario can try.
const HOLDERS: usize = 100;

/// An operation on a resource.
pub type Right = (i8, Resource<'static>);

#[derive(Clone, Copy)]
pub struct SecuredPorts {
    pub plain: Ports,
    pub sasl: SocketAddr,
}

/// What a session knows of a secured broker.
pub(super) struct Guests {
    ports: SecuredPorts,
    /// The rights of each user who has been given some, by the number in their name.
    holders: Vec<Vec<Right>>,
}

fn holder(number: usize) -> String {
    format!("holder{number}")
}

impl SecuredPorts {
    pub fn free() -> Self {
        Self { plain: Ports::free().unwrap(), sasl: free_address().unwrap() }
    }

    pub fn settings(self) -> Vec<(String, String)> {
        let Self { plain: Ports { clients, controller }, sasl } = self;
        let listeners = format!(
            "PLAINTEXT://127.0.0.1:{clients},USERS://{sasl},CONTROLLER://127.0.0.1:{controller}"
        );
        let own = [
            AUTHORIZER,
            ("super.users", "User:ANONYMOUS;User:admin"),
            ("listeners", &listeners),
            (
                "listener.security.protocol.map",
                "PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
            ),
            ("inter.broker.listener.name", "USERS"),
            ("sasl.mechanism.inter.broker.protocol", "PLAIN"),
            ("sasl.mechanism.controller.protocol", "PLAIN"),
            ("delegation.token.secret.key", "the key of the comparison"),
        ];
        let holders = Vec::from_iter((0..HOLDERS).map(holder));
        let names = USERS.into_iter().chain(holders.iter().map(String::as_str));
        let users = Vec::from_iter(names.map(|name| (name, PASSWORD)));
        let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let logins = ["USERS", "CONTROLLER"].map(|listener| listener_settings(listener, &users));
        let logins = logins.concat().into_iter().chain(super::logins::settings());
        self.plain.settings().into_iter().chain(own).chain(logins).collect()
    }
}

impl Session {
    /// Deletes the ACLs that earlier scenarios left, and goes on as the super user.
    pub(super) fn enter_secured(&mut self, ports: SecuredPorts) {
        self.mapping.learn("port", ports.sasl.port(), "its port for users");
        self.guests = Some(Guests { ports, holders: Vec::new() });
        self.side.remove_acls(every_acl()).unwrap();
        self.user = Some(USERS[0].into());
        self.turn_to(ports.sasl);
    }

    /// Goes on with a new connection, as `admin`, `alice` or `bob`.
    pub fn log_in_as(&mut self, user: &str) {
        self.user = Some(user.into());
        self.reconnect();
    }

    /// Goes on with a new connection, as a user who has these rights and no others.
    pub fn grant(&mut self, rights: &[Right]) {
        let holders = &mut self.guests.as_mut().expect("the scenario is a secured one").holders;
        let number = holders.iter().position(|held| held == rights).unwrap_or_else(|| {
            let name = holder(holders.len());
            let acls = rights.iter().map(|&(operation, on)| allow(&name, operation, on));
            self.side.add_acls(acls).unwrap();
            holders.push(rights.to_vec());
            holders.len() - 1
        });
        self.log_in_as(&holder(number));
    }

    /// Takes these steps on the controller listener, as the same user.
    pub fn at_the_controller(&mut self, steps: impl FnOnce(&mut Self)) {
        let ports = self.guests.as_ref().expect("the scenario is a secured one").ports;
        self.turn_to(([127, 0, 0, 1], ports.plain.controller).into());
        steps(self);
        self.turn_to(ports.sasl);
    }

    /// The replies to these steps, as they are compared.
    pub fn replies_to(&mut self, steps: impl FnOnce(&mut Self)) -> Vec<String> {
        let earlier = self.steps.len();
        steps(self);
        self.steps[earlier..].iter().map(|step| step.reply.to_string()).collect()
    }
}

//! SASL's mechanisms, for the server ([`Gate`]) and for the client ([`Login`]). The requests that
//! carry them are in `network`.
//!
//! Nothing here that holds a secret has a `Debug` output.

mod client;
pub mod jaas;
pub mod oauth;
mod plain;
pub mod scram;
mod server;
mod settings;

use anyhow::{Result, bail};

pub use self::client::{Attempt, Login};
pub use self::server::{Exchange, Gate, Step};
use super::Principal;
use crate::metadata::ScramMechanism;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramMechanism),
    OAuthBearer,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(scram) => scram.name(),
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    fn in_setting(setting: &str, name: &str) -> Result<Self> {
        const KNOWN: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";
        match &*name.trim().to_ascii_uppercase() {
            "PLAIN" => Ok(Self::Plain),
            "OAUTHBEARER" => Ok(Self::OAuthBearer),
            "GSSAPI" => bail!(
                "{setting} is, or defaults to, GSSAPI, and Hotspool has no Kerberos: use {KNOWN}"
            ),
            other => match ScramMechanism::from_name(other) {
                Some(scram) => Ok(Self::Scram(scram)),
                None => bail!("{setting} names {name:?}: expected {KNOWN}"),
            },
        }
    }
}

/// Who has logged in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// For a delegation token, its owner.
    pub principal: Principal,
    pub by_delegation_token: bool,
    /// When the credential ends, by the wall clock.
    pub expiry_ms: Option<i64>,
}

impl Identity {
    fn user(name: &str, expiry_ms: Option<i64>) -> Self {
        Self { principal: Principal::user(name), by_delegation_token: false, expiry_ms }
    }
}

/// A login that has failed.
#[derive(Debug)]
pub struct Refusal {
    /// For the client.
    pub message: String,
    /// For the log.
    pub reason: String,
    /// OAUTHBEARER first sends this as if all were well, and waits for the client to acknowledge it.
    pub last_challenge: Option<Vec<u8>>,
}

impl Refusal {
    /// The client may know the reason.
    pub fn open(reason: impl ToString) -> Self {
        let reason = reason.to_string();
        Self { message: format!("Authentication failed: {reason}"), reason, last_challenge: None }
    }

    /// Only the log tells whether the user is known. It names no other, as that may be a password
    /// typed in the wrong place.
    fn wrong_credentials(known_user: Option<&str>) -> Self {
        let reason = match known_user {
            Some(user) => format!("the password of {user:?} is wrong"),
            None => "there is no such user, or no such token in force".to_owned(),
        };
        Self { reason, ..Self::open("the user name or the password is wrong") }
    }

    fn unless_acting_as_itself(authorization_id: Option<&str>, user: &str) -> Result<(), Self> {
        match authorization_id {
            Some(other) if other != user => Err(Self::open("a user cannot act as another")),
            _ => Ok(()),
        }
    }
}

/// 128 random bits, as text that has no comma.
fn nonce() -> String {
    format!("{:016x}{:016x}", crate::runtime::random_u64(), crate::runtime::random_u64())
}

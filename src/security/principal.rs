//! Who a connection speaks for.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

const ANONYMOUS: &str = "User:ANONYMOUS";

/// A type and a name, written `User:alice`. The name is a client's text: log it with `{:?}`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Principal(
    /// `None` for the anonymous one, whose clones then cost nothing.
    Option<Arc<str>>,
);

impl Principal {
    /// Whoever has neither logged in nor shown a certificate.
    pub const ANONYMOUS: Self = Self(None);

    pub fn new(principal_type: &str, name: &str) -> Self {
        let text = format!("{principal_type}:{name}");
        Self((text != ANONYMOUS).then(|| text.into()))
    }

    pub fn user(name: &str) -> Self {
        Self::new("User", name)
    }

    /// From `type:name`.
    pub fn parse(text: &str) -> Option<Self> {
        text.split_once(':').map(|(principal_type, name)| Self::new(principal_type, name))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or(ANONYMOUS)
    }

    pub fn principal_type(&self) -> &str {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&str, &str) {
        self.as_str().split_once(':').expect("it was written with a colon")
    }
}

impl fmt::Debug for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

/// All that an ACL can tell of a client.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requester {
    pub principal: Principal,
    /// Never an IPv4 address in IPv6's form.
    pub host: IpAddr,
}

/// What is settled when a connection has been authenticated. It never changes.
#[derive(Clone, Debug)]
pub struct Session {
    pub principal: Principal,
    pub host: IpAddr,
    /// Whether the login was by a delegation token, whose owner the principal then is.
    pub by_token: bool,
}

impl Session {
    pub fn new(principal: Principal, host: IpAddr) -> Self {
        Self { principal, host: host.to_canonical(), by_token: false }
    }

    pub fn requester(&self) -> Requester {
        Requester { principal: self.principal.clone(), host: self.host }
    }
}

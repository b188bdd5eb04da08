//! The names under which the endpoint answers.
//!
//! A web page can point its own DNS name at this machine, loopback too, and then read whatever is
//! served under that name. It cannot make the browser send another in the Host header.

use std::net::IpAddr;

use hyper::http::uri::Authority;

use crate::config::{BrokerConfig, HttpListener};
use crate::runtime;

pub struct Hosts(Vec<String>);

impl Hosts {
    pub fn new(config: &BrokerConfig) -> Self {
        let mut names = config.http_allowed_hosts();
        names.push("localhost".to_owned());
        if let HttpListener::At(host, _) = config.http_listener() {
            names.extend([host, runtime::host_name()]);
            let listeners = config.listeners.iter().chain(&config.quorum.listener);
            names.extend(listeners.filter_map(|listener| listener.advertised_host.clone()));
        }
        Self(names)
    }

    /// The port does not matter: a tunnel changes it.
    pub fn allow(&self, header: &[u8]) -> bool {
        let Ok(authority) = Authority::try_from(header) else { return false };
        let host = authority.host().trim_end_matches('.');
        let is_named = |name: &String| match name.strip_prefix('*') {
            Some(ending) => host.to_ascii_lowercase().ends_with(&ending.to_ascii_lowercase()),
            None => host.eq_ignore_ascii_case(name),
        };
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || self.0.iter().any(is_named)
    }
}

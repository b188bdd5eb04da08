//! The addresses that quotas and limits name.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use crate::config::is_host_name;
use crate::runtime;
use crate::types::limits::HOST_RESOLUTION_TIMEOUT_MS;

/// All its look-ups share one deadline.
pub struct Resolver(Instant);

impl Resolver {
    pub fn start() -> Self {
        Self(runtime::now() + Duration::from_millis(HOST_RESOLUTION_TIMEOUT_MS))
    }

    pub async fn address_of(&self, host: &str) -> Option<IpAddr> {
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Some(address.to_canonical());
        }
        if !is_host_name(host) || runtime::now() >= self.0 {
            return None;
        }
        let found = runtime::timeout_at(self.0, runtime::resolve(host, 0)).await?;
        Some(found.ok()?.ip().to_canonical())
    }
}

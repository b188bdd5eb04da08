//! The log of why connections were closed, which no stranger can flood.

use std::fmt::Arguments;
use std::net::{IpAddr, SocketAddr};

use super::Closing;
use crate::security::LogRation;
use crate::types::limits::{MAX_LOGGED_CLOSINGS, MAX_LOGGED_CLOSINGS_PER_ADDRESS};

/// Of one thread. A peer that had gone before it was served has no address.
pub struct ClosingLog(LogRation<Option<IpAddr>>);

impl Default for ClosingLog {
    fn default() -> Self {
        let events = "closed connections";
        Self(LogRation::new(events, MAX_LOGGED_CLOSINGS, MAX_LOGGED_CLOSINGS_PER_ADDRESS))
    }
}

impl ClosingLog {
    pub(super) fn note(&self, peer: Option<SocketAddr>, closing: &Closing) {
        let name = peer.map_or_else(|| "a client".into(), |peer| peer.to_string());
        let line = format_args!("closed the connection from {name}: {closing}");
        if closing.is_ordinary() { tracing::debug!("{line}") } else { self.warn(peer, line) }
    }

    pub(super) fn warn(&self, peer: Option<SocketAddr>, line: Arguments) {
        if self.0.admits(&peer.map(|it| it.ip())) {
            tracing::warn!("{line}");
        }
    }
}

//! Loopback ports for servers that must be told theirs before they start.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};

use anyhow::{Context, Result};
use nix::sys::socket::{Shutdown, shutdown};

use crate::sasl;

/// Below those that the kernel hands out, which anyone might get before the server has started.
const RANGE: Range<u16> = 20_000..32_768;

/// No other test gets it while this process runs.
pub fn free_address() -> Result<SocketAddr> {
    let claim = |port| {
        let name = net::SocketAddr::from_abstract_name(format!("hotspool-tests-{port}")).ok()?;
        let held = UnixDatagram::bind_addr(&name).ok()?;
        let address = SocketAddr::from(([127, 0, 0, 1], port));
        stop_listening(TcpListener::bind(address).ok()?).ok()?;
        std::mem::forget(held);
        Some(address)
    };
    RANGE.into_iter().find_map(claim).context("no port is free")
}

/// Frees the port now. Dropping does not: a child that another thread is starting holds a copy of
/// every descriptor until it runs its program.
pub fn stop_listening(listener: TcpListener) -> Result<()> {
    Ok(shutdown(listener.as_raw_fd(), Shutdown::Both)?)
}

/// The loopback ports of a node that is both broker and controller.
#[derive(Clone, Copy)]
pub struct Ports {
    pub clients: u16,
    pub controller: u16,
}

impl Ports {
    pub fn free() -> Result<Self> {
        Ok(Self { clients: free_address()?.port(), controller: free_address()?.port() })
    }

    /// What makes node 1 a cluster of its own on these ports.
    pub fn settings(self) -> [(String, String); 5] {
        let Self { clients, controller } = self;
        [
            ("node.id", "1".into()),
            ("process.roles", "broker,controller".into()),
            ("controller.listener.names", "CONTROLLER".into()),
            ("controller.quorum.voters", format!("1@127.0.0.1:{controller}")),
            (
                "listeners",
                format!("PLAINTEXT://127.0.0.1:{clients},CONTROLLER://127.0.0.1:{controller}"),
            ),
        ]
        .map(|(name, value)| (name.into(), value))
    }

    /// The same, with one more listener, `SASL_PLAINTEXT`, for [`sasl::listener_settings`].
    pub fn settings_with_sasl(
        self,
        address: SocketAddr,
        users: &[(&str, &str)],
    ) -> BTreeMap<String, String> {
        let mut settings = BTreeMap::from(self.settings());
        let listeners = format!("{},SASL_PLAINTEXT://{address}", settings["listeners"]);
        let protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT";
        settings.insert("listeners".into(), listeners);
        settings.insert("listener.security.protocol.map".into(), protocols.into());
        settings.extend(sasl::listener_settings("SASL_PLAINTEXT", users));
        settings
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn a_port_is_free_while_a_copy_of_its_stopped_listener_lives() -> Result<()> {
        let address = free_address()?;
        let listener = TcpListener::bind(address)?;
        let _copy = listener.try_clone()?;
        stop_listening(listener)?;
        assert!(TcpStream::connect(address).is_err());
        stop_listening(TcpListener::bind(address)?)
    }
}

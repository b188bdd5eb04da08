//! Listeners with TLS.

mod as_kafka;
mod clients;
mod cluster;
mod outgoing;
mod refusals;
mod reload;
mod stores;
mod traffic;
mod trust;

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use harness::tls::{Authority, Identity};
use harness::{Client, Hotspool, HotspoolBuilder, ScratchDirectory};
use kafka_protocol::messages::ApiVersionsRequest;

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");

/// An authority, and a broker's certificate from it.
struct Site {
    authority: Authority,
    identity: Identity,
    directory: ScratchDirectory,
}

impl Site {
    fn new() -> Result<Self> {
        let authority = Authority::new("root")?;
        let identity = authority.issue("/CN=broker")?;
        Ok(Self { authority, identity, directory: ScratchDirectory::new()? })
    }

    /// With PLAINTEXT and these SSL listeners, and no stores.
    fn bare_broker(&self, listeners: &[&str]) -> HotspoolBuilder {
        let list = |first: &str, suffix: &str| {
            listeners.iter().fold(first.to_owned(), |list, name| format!("{list},{name}{suffix}"))
        };
        Hotspool::builder(BINARY, self.directory.path().join("data"))
            .set("hotspool.shards", 2)
            .set("listeners", list("PLAINTEXT://127.0.0.1:0", "://127.0.0.1:0"))
            .set("listener.security.protocol.map", list("PLAINTEXT:PLAINTEXT", ":SSL"))
    }

    fn broker(&self, listeners: &[&str]) -> HotspoolBuilder {
        self.bare_broker(listeners).set_all(self.authority.settings(Some(&self.identity)))
    }

    fn connect(&self, address: SocketAddr, identity: Option<&Identity>) -> Result<Client> {
        served(Client::connect_tls(address, &self.authority, identity)?)
    }
}

/// Fails unless a request is answered.
fn served(mut client: Client) -> Result<Client> {
    client.call(3, &ApiVersionsRequest::default()).map(|_| client)
}

/// The error, with its causes, of what must fail.
fn failure<T>(outcome: Result<T>) -> String {
    format!("{:#}", outcome.err().expect("it should have been refused"))
}

fn shows(client: &mut Client, identity: &Identity) -> Result<bool> {
    let der = identity.der()?;
    Ok(client.tls().peer_certificates().is_some_and(|chain| *chain[0] == der))
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

/// Makes `store.p12` as OpenSSL does by default.
fn export(identity: &Identity) -> Result<()> {
    let password = harness::tls::PASSWORD;
    identity
        .openssl(&format!("pkcs12 -export -in store.pem -out store.p12 -passout pass:{password}"))
}

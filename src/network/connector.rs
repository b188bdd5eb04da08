//! Opens every outgoing connection: TCP, then TLS.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::Stream;
use crate::config::{BrokerConfig, Channel, ScopedSettings};
use crate::runtime::{self, Socket};
use crate::security::tls::{Keyring, Tls};

/// Short, because the kernel waits ever longer between attempts, and the peer may be back by then.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The default one speaks PLAINTEXT.
#[derive(Clone, Default)]
pub struct Connector {
    tls: Option<Arc<Tls>>,
}

impl Connector {
    /// For a tool, from the pairs of a Kafka client's properties file.
    pub async fn for_client(properties: Vec<(String, String)>) -> Result<Self> {
        let (protocol, settings) = ScopedSettings::of_client(properties)?;
        let tls = if protocol.uses_tls() { Some(Tls::for_client(&settings).await?) } else { None };
        Ok(Self { tls: tls.map(Arc::new) })
    }

    fn for_channel(keyring: &Keyring, channel: Option<&Channel>) -> Self {
        Self { tls: channel.and_then(|channel| keyring.of(&channel.listener)).cloned() }
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Stream> {
        let connecting = async { Socket::connect(runtime::resolve(host, port).await?).await };
        let socket = runtime::timeout(CONNECT_TIMEOUT, connecting).await;
        let socket =
            socket.ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "it does not answer"))??;
        let Some(tls) = &self.tls else { return Ok(Stream::plain(socket)) };
        let secured = Box::pin(Stream::connect(socket, tls, host)).await;
        secured.map_err(|error| {
            io::Error::new(error.kind(), format!("the TLS handshake failed: {error}"))
        })
    }
}

/// How a node secures its connections, in both directions. All its threads share one.
pub struct Transport {
    pub keyring: Keyring,
    pub to_brokers: Connector,
    pub to_controllers: Connector,
}

impl Transport {
    /// No store is read until the keyring is loaded.
    pub fn new(config: &BrokerConfig) -> Result<Self> {
        let keyring = Keyring::new(config);
        Ok(Self {
            to_brokers: Connector::for_channel(&keyring, config.broker_channel().as_ref()),
            to_controllers: Connector::for_channel(&keyring, config.quorum.channel.as_ref()),
            keyring,
        })
    }
}

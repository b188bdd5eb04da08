//! Opens every outgoing connection: TCP, then TLS, then SASL.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::logging_in::log_in;
use super::{Stream, Turnstile};
use crate::config::{BrokerConfig, Channel, ScopedSettings};
use crate::runtime::{self, Socket};
use crate::security::sasl::{Gate, Login};
use crate::security::tls::{Keyring, Tls};

/// Short, because the kernel waits ever longer between attempts, and the peer may be back by then.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The default one speaks PLAINTEXT.
#[derive(Clone, Default)]
pub struct Connector {
    tls: Option<Arc<Tls>>,
    login: Option<Arc<Login>>,
}

impl Connector {
    /// For a tool, from the pairs of a Kafka client's properties file.
    pub async fn for_client(properties: Vec<(String, String)>) -> Result<Self> {
        let (protocol, settings) = ScopedSettings::of_client(properties)?;
        let tls = if protocol.uses_tls() { Some(Tls::for_client(&settings).await?) } else { None };
        let login =
            if protocol.uses_sasl() { Some(Login::for_client(&settings).await?) } else { None };
        Ok(Self { tls: tls.map(Arc::new), login: login.map(Arc::new) })
    }

    async fn for_channel(
        config: &BrokerConfig,
        keyring: &Keyring,
        channel: Option<&Channel>,
        mechanism_setting: &str,
    ) -> Result<Self> {
        let Some(Channel { listener, protocol }) = channel else { return Ok(Self::default()) };
        let mut connector = Self { tls: keyring.of(listener).cloned(), login: None };
        if protocol.uses_sasl() {
            connector.login =
                Some(Login::for_node(config, listener, mechanism_setting).await?.into());
        }
        Ok(connector)
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Stream> {
        let stream = self.open(host, port).await?;
        let Some(login) = &self.login else { return Ok(stream) };
        (Box::pin(log_in(stream, login)).await)
            .map_err(|error| io::Error::new(ErrorKind::PermissionDenied, format!("{error:#}")))
    }

    async fn open(&self, host: &str, port: u16) -> io::Result<Stream> {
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
    /// By name, of the listeners that have SASL.
    pub turnstiles: BTreeMap<String, Arc<Turnstile>>,
    pub to_brokers: Connector,
    pub to_controllers: Connector,
}

impl Transport {
    /// No store is read until the keyring is loaded.
    pub async fn new(config: &Arc<BrokerConfig>) -> Result<Self> {
        let keyring = Keyring::new(config);
        let mut turnstiles = BTreeMap::new();
        for listener in config.listeners.iter().chain(&config.quorum.listener) {
            if listener.protocol.uses_sasl() {
                let gate = Gate::new(config, &listener.name).await?;
                turnstiles.insert(listener.name.clone(), Turnstile::new(gate).into());
            }
        }
        let connector = async |channel: Option<Channel>, setting| {
            Connector::for_channel(config, &keyring, channel.as_ref(), setting).await
        };
        Ok(Self {
            to_brokers: connector(config.broker_channel(), "sasl.mechanism.inter.broker.protocol")
                .await?,
            to_controllers: connector(
                config.quorum.channel.clone(),
                "sasl.mechanism.controller.protocol",
            )
            .await?,
            turnstiles,
            keyring,
        })
    }
}

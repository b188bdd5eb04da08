//! Where the metrics and the console are served.

use super::layers::Layers;
use super::listeners::host_and_port;
use super::value::items;
use super::{BrokerConfig, quoted};

const LISTENER: &str = "hotspool.http.listener";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HttpListener {
    Off,
    /// A free port on loopback.
    Default,
    /// An empty host means every interface.
    At(String, u16),
}

impl HttpListener {
    pub(super) fn read(layers: &Layers) -> Result<Self, String> {
        let Some(text) = layers.value(LISTENER) else { return Ok(Self::Default) };
        if text.is_empty() || text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        let (host, port) = host_and_port(&text).ok_or_else(|| {
            format!("{LISTENER} cannot be {}: expected host:port, or off", quoted(&text))
        })?;
        Ok(Self::At(host.to_owned(), port))
    }
}

impl BrokerConfig {
    pub fn http_listener(&self) -> HttpListener {
        HttpListener::read(&self.layers).expect("it was checked at the start")
    }

    pub fn http_allowed_hosts(&self) -> Vec<String> {
        items(&self.layers.get::<String>("hotspool.http.allowed.hosts")).map(String::from).collect()
    }
}

//! Works out the client listeners from the four settings that describe them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::layers::Layers;
use super::quoted;
use super::value::items;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// A name, or an address without brackets. Empty means every interface.
    pub host: String,
    /// Zero means any free port.
    pub port: u16,
    /// `None` means this machine's host name.
    pub advertised_host: Option<String>,
    /// Zero means the port that was bound.
    pub advertised_port: u16,
}

struct Endpoint {
    name: String,
    host: String,
    port: u16,
}

impl Endpoint {
    fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once("://").filter(|(name, _)| !name.is_empty())?;
        let (host, port) = host_and_port(address)?;
        Some(Self { name: name.to_ascii_uppercase(), host: host.to_owned(), port })
    }

    fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }

    /// The host, unless it stands for every interface.
    fn named_host(&self) -> Option<&str> {
        (!self.host.is_empty() && !self.is_wildcard()).then_some(&self.host)
    }
}

fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || ".-_:%".contains(letter);
    host.chars().all(allowed).then_some((host, port.parse().ok()?))
}

fn endpoints(layers: &Layers, setting: &str) -> Result<Vec<Endpoint>, String> {
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for item in items(&layers.value(setting).unwrap_or_default()) {
        let endpoint = Endpoint::parse(item).ok_or_else(|| {
            format!("{setting} holds {}: expected NAME://host:port", quoted(item))
        })?;
        if named(&endpoints, &endpoint.name).is_some() {
            return Err(format!("{setting} names {} twice", quoted(&endpoint.name)));
        }
        endpoints.push(endpoint);
    }
    Ok(endpoints)
}

fn named<'a>(endpoints: &'a [Endpoint], name: &str) -> Option<&'a Endpoint> {
    endpoints.iter().find(|endpoint| endpoint.name == name)
}

pub fn for_clients(layers: &Layers) -> Result<Vec<Listener>, String> {
    let names = layers.value("controller.listener.names").unwrap_or_default().to_ascii_uppercase();
    let is_for_controller = |endpoint: &Endpoint| items(&names).any(|name| name == endpoint.name);
    let (controller, bound): (Vec<_>, Vec<_>) =
        endpoints(layers, "listeners")?.into_iter().partition(is_for_controller);
    let (advertised_controller, advertised): (Vec<_>, Vec<_>) =
        endpoints(layers, "advertised.listeners")?.into_iter().partition(is_for_controller);
    if bound.is_empty() {
        return Err("listeners names no listener for clients".to_owned());
    }
    check_plaintext(layers, &bound)?;
    check_bootstrap_server(layers, controller.iter().chain(&advertised_controller))?;
    for endpoint in &advertised {
        let name = quoted(&endpoint.name);
        if named(&bound, &endpoint.name).is_none() {
            return Err(format!("advertised.listeners names {name}, which listeners does not"));
        }
        if endpoint.is_wildcard() {
            return Err(format!(
                "advertised.listeners gives {name} no address that clients can reach"
            ));
        }
    }
    let listener = |endpoint: &Endpoint| {
        let public = named(&advertised, &endpoint.name).unwrap_or(endpoint);
        Listener {
            name: endpoint.name.clone(),
            host: endpoint.host.clone(),
            port: endpoint.port,
            advertised_host: public.named_host().map(str::to_owned),
            advertised_port: public.port,
        }
    };
    Ok(bound.iter().map(listener).collect())
}

fn check_plaintext(layers: &Layers, listeners: &[Endpoint]) -> Result<(), String> {
    const MAP: &str = "listener.security.protocol.map";
    let map = layers.get::<String>(MAP).to_ascii_uppercase();
    let mut protocols = BTreeMap::new();
    for item in items(&map).filter(|item| !item.is_empty()) {
        let (name, protocol) = item
            .split_once(':')
            .ok_or_else(|| format!("{MAP} holds {}: expected NAME:PROTOCOL", quoted(item)))?;
        if protocols.insert(name.trim(), protocol.trim()).is_some() {
            return Err(format!("{MAP} names {} twice", quoted(name)));
        }
    }
    for listener in listeners {
        let name = quoted(&listener.name);
        match protocols.get(&*listener.name) {
            Some(&"PLAINTEXT") => {}
            Some(protocol) => {
                return Err(format!(
                    "the listener {name} is to speak {}, but Hotspool has only PLAINTEXT for now",
                    quoted(protocol)
                ));
            }
            None => {
                return Err(format!(
                    "the listener {name} is in neither {MAP} nor controller.listener.names"
                ));
            }
        }
    }
    Ok(())
}

/// Refuses a bootstrap server that is plainly another machine.
fn check_bootstrap_server<'a>(
    layers: &Layers,
    own: impl Iterator<Item = &'a Endpoint>,
) -> Result<(), String> {
    const SERVERS: &str = "controller.quorum.bootstrap.servers";
    let Some(server) = layers.optional::<String>(SERVERS) else { return Ok(()) };
    let (host, _) = host_and_port(&server)
        .ok_or_else(|| format!("{SERVERS} holds {}: expected host:port", quoted(&server)))?;
    let own: Vec<_> = own.filter_map(Endpoint::named_host).collect();
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    if is_loopback || own.is_empty() || own.iter().any(|own| own.eq_ignore_ascii_case(host)) {
        return Ok(());
    }
    Err(format!(
        "{SERVERS} names {}, which is not the host of this node's controller listener, but \
         Hotspool runs as a single node for now",
        quoted(host)
    ))
}

//! Works out the listeners from the settings that describe them.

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

pub fn host_and_port(address: &str) -> Option<(&str, u16)> {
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

/// The listeners for clients, and the one for the other nodes of the quorum.
pub fn read(layers: &Layers) -> Result<(Vec<Listener>, Option<Listener>), String> {
    let names = layers.value("controller.listener.names").unwrap_or_default().to_ascii_uppercase();
    let is_for_controller = |name: &str| items(&names).any(|listed| listed == name);
    let bound = endpoints(layers, "listeners")?;
    let advertised = endpoints(layers, "advertised.listeners")?;
    let for_clients = || bound.iter().filter(|endpoint| !is_for_controller(&endpoint.name));
    // A broker has no such listener, but would speak its protocol to the controllers.
    let controller_name = items(&names).next();
    check_plaintext(layers, for_clients(), controller_name)?;
    for endpoint in &advertised {
        let name = quoted(&endpoint.name);
        if named(&bound, &endpoint.name).is_none() && !is_for_controller(&endpoint.name) {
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
    let controller = controller_name.and_then(|name| named(&bound, name));
    Ok((for_clients().map(listener).collect(), controller.map(listener)))
}

/// The name of the listener on which brokers reach each other.
pub fn between_brokers(layers: &Layers, listeners: &[Listener]) -> Result<String, String> {
    const SETTING: &str = "inter.broker.listener.name";
    let set = layers.optional::<String>(SETTING).map(|name| name.to_ascii_uppercase());
    let wanted = set.clone().unwrap_or_else(|| "PLAINTEXT".to_owned());
    match listeners.first() {
        Some(first) if listeners.iter().all(|listener| listener.name != wanted) => match set {
            Some(name) => {
                Err(format!("{SETTING} is {}, which is no listener for clients", quoted(&name)))
            }
            None => Ok(first.name.clone()),
        },
        _ => Ok(wanted),
    }
}

fn check_plaintext<'a>(
    layers: &Layers,
    for_clients: impl Iterator<Item = &'a Endpoint>,
    controller_name: Option<&'a str>,
) -> Result<(), String> {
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
    if let Some(name) = controller_name {
        protocols.entry(name).or_insert("PLAINTEXT");
    }
    for listener in for_clients.map(|endpoint| &*endpoint.name).chain(controller_name) {
        let name = quoted(listener);
        match protocols.get(listener) {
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

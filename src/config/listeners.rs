//! Works out the listeners from the settings that describe them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::layers::Layers;
use super::value::items;
use super::{SecurityProtocol, quoted};

const MAP: &str = "listener.security.protocol.map";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: SecurityProtocol,
    /// A name, or an address without brackets. Empty means every interface.
    pub host: String,
    /// Zero means any free port.
    pub port: u16,
    /// `None` means this machine's host name.
    pub advertised_host: Option<String>,
    /// Zero means the port that was bound.
    pub advertised_port: u16,
}

/// The listener of other nodes that this one connects to. Its own settings for that name apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub listener: String,
    pub protocol: SecurityProtocol,
}

pub struct Listeners {
    pub for_clients: Vec<Listener>,
    pub for_controller: Option<Listener>,
    /// A broker has no controller listener, but speaks its protocol to the controllers.
    pub controller_channel: Option<Channel>,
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

pub fn read(layers: &Layers) -> Result<Listeners, String> {
    let names = layers.value("controller.listener.names").unwrap_or_default().to_ascii_uppercase();
    let is_for_controller = |name: &str| items(&names).any(|listed| listed == name);
    let bound = endpoints(layers, "listeners")?;
    let advertised = endpoints(layers, "advertised.listeners")?;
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
    let listener = |endpoint: &Endpoint, protocol| {
        let public = named(&advertised, &endpoint.name).unwrap_or(endpoint);
        Listener {
            name: endpoint.name.clone(),
            protocol,
            host: endpoint.host.clone(),
            port: endpoint.port,
            advertised_host: public.named_host().map(str::to_owned),
            advertised_port: public.port,
        }
    };
    let protocols = protocol_map(layers)?;
    let mut for_clients = Vec::new();
    for endpoint in bound.iter().filter(|endpoint| !is_for_controller(&endpoint.name)) {
        let protocol = protocols.get(&endpoint.name).ok_or_else(|| {
            let name = quoted(&endpoint.name);
            format!("the listener {name} is in neither {MAP} nor controller.listener.names")
        })?;
        for_clients.push(listener(endpoint, *protocol));
    }
    let is_secured = for_clients.iter().any(|it| it.protocol != SecurityProtocol::Plaintext);
    let channel = items(&names).next().map(|name| match protocols.get(name) {
        // Whoever secures the other listeners would not expect this one to be open.
        None if is_secured => Err(format!("{MAP} lacks the controller listener {}", quoted(name))),
        listed => {
            Ok(Channel { listener: name.into(), protocol: listed.copied().unwrap_or_default() })
        }
    });
    let controller_channel = channel.transpose()?;
    let for_controller = controller_channel.as_ref().and_then(|channel| {
        named(&bound, &channel.listener).map(|endpoint| listener(endpoint, channel.protocol))
    });
    Ok(Listeners { for_clients, for_controller, controller_channel })
}

/// The name of the listener on which brokers reach each other.
pub fn between_brokers(layers: &Layers, listeners: &[Listener]) -> Result<String, String> {
    const NAME: &str = "inter.broker.listener.name";
    const PROTOCOL: &str = "security.inter.broker.protocol";
    let name = layers.optional::<String>(NAME).map(|name| (NAME, name.to_ascii_uppercase()));
    let protocol = layers.file.contains_key(PROTOCOL).then(|| layers.get(PROTOCOL));
    let set = name.or(protocol.map(|it: SecurityProtocol| (PROTOCOL, it.name().to_owned())));
    let wanted = set.as_ref().map_or("PLAINTEXT", |(_, name)| name);
    let Some(first) = listeners.first() else { return Ok(wanted.to_owned()) };
    let chosen = match (listeners.iter().find(|listener| listener.name == wanted), &set) {
        (Some(listener), _) => listener,
        (None, None) => first,
        (None, Some((setting, name))) => {
            return Err(format!("{setting} is {}, which is no listener for clients", quoted(name)));
        }
    };
    match protocol.filter(|&protocol| protocol != chosen.protocol) {
        None => Ok(chosen.name.clone()),
        Some(protocol) => Err(format!(
            "{PROTOCOL} is {protocol}, but the listener {} speaks {}",
            quoted(&chosen.name),
            chosen.protocol
        )),
    }
}

fn protocol_map(layers: &Layers) -> Result<BTreeMap<String, SecurityProtocol>, String> {
    let map = layers.get::<String>(MAP).to_ascii_uppercase();
    let mut protocols = BTreeMap::new();
    for item in items(&map).filter(|item| !item.is_empty()) {
        let (name, protocol) = item
            .split_once(':')
            .ok_or_else(|| format!("{MAP} holds {}: expected NAME:PROTOCOL", quoted(item)))?;
        let protocol = protocol.parse().map_err(|problem| format!("in {MAP}, {problem}"))?;
        if protocols.insert(name.trim().to_owned(), protocol).is_some() {
            return Err(format!("{MAP} names {} twice", quoted(name)));
        }
    }
    Ok(protocols)
}

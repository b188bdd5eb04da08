//! The windows of quotas, and the limits on connections.

use std::time::Duration;

use super::layers::Layers;
use super::value::items;
use super::{BrokerConfig, ConfigError, Listener, quoted};

const PER_ADDRESS: &str = "max.connections.per.ip";
pub(super) const OVERRIDES: &str = "max.connections.per.ip.overrides";

/// Together they say how much of an unused quota is saved up.
#[derive(Clone, Copy, Debug)]
pub struct QuotaWindows {
    pub count: u32,
    pub size: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionLimits {
    pub most_open: usize,
    /// `None` means no limit.
    pub most_per_second: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct QuotaConfig {
    pub windows: QuotaWindows,
    pub mutation_windows: QuotaWindows,
    pub broker_wide: ConnectionLimits,
    /// For each listener, the controller's last.
    pub of_listeners: Vec<ConnectionLimits>,
    pub most_per_address: usize,
    /// By address or host name.
    pub most_of_hosts: Vec<(String, usize)>,
}

impl QuotaConfig {
    pub(super) fn read<'a>(layers: &Layers, listeners: impl Iterator<Item = &'a Listener>) -> Self {
        let windows = |prefix| QuotaWindows {
            count: layers.get(&format!("{prefix}.window.num")),
            size: Duration::from_secs(layers.get(&format!("{prefix}.window.size.seconds"))),
        };
        // A listener does not inherit these: both its own and the broker's apply.
        let limits = |prefix: &str| {
            let read = |name| layers.optional::<u32>(&format!("{prefix}{name}"));
            let limit = |name| read(name).filter(|&limit| limit < i32::MAX as u32);
            ConnectionLimits {
                most_open: limit("max.connections").map_or(usize::MAX, |most| most as usize),
                most_per_second: limit("max.connection.creation.rate"),
            }
        };
        let broker_wide = limits("");
        let of_listener =
            |it: &Listener| limits(&format!("listener.name.{}.", it.name.to_ascii_lowercase()));
        Self {
            windows: windows("quota"),
            mutation_windows: windows("controller.quota"),
            // A dynamic 0 would keep out whoever came to mend it, even after a restart.
            broker_wide: ConnectionLimits {
                most_open: broker_wide.most_open.max(1),
                ..broker_wide
            },
            of_listeners: listeners.map(of_listener).collect(),
            most_per_address: layers.get(PER_ADDRESS),
            most_of_hosts: overrides(&layers.get::<String>(OVERRIDES)).unwrap_or_default(),
        }
    }
}

/// Refuses limits under which nobody could connect to mend them.
pub(super) fn check(layers: &Layers) -> Result<(), String> {
    if layers.get::<usize>(PER_ADDRESS) == 0 && layers.get::<String>(OVERRIDES).is_empty() {
        return Err(format!("{PER_ADDRESS} can be 0 only if {OVERRIDES} lets someone in"));
    }
    Ok(())
}

/// The same, for a broker under its dynamic settings.
pub fn check_connection_limits(broker: &BrokerConfig) -> Result<(), ConfigError> {
    check(&broker.layers).map_err(ConfigError::InvalidRequest)
}

/// Whether the text could be the name of a host, or an IPv4 address.
pub fn is_host_name(text: &str) -> bool {
    (1..=253).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

pub(super) fn overrides(list: &str) -> Result<Vec<(String, usize)>, String> {
    let read = |item: &str| {
        let (host, count) = item.rsplit_once(':')?;
        let host = host.trim().trim_start_matches('[').trim_end_matches(']');
        let is_host = is_host_name(host) || host.parse::<std::net::Ipv6Addr>().is_ok();
        is_host.then_some((host.to_owned(), count.trim().parse().ok()?))
    };
    let refuse = |item| format!("{OVERRIDES} cannot hold {}: expected host:count", quoted(item));
    let listed = items(list).filter(|item| !item.is_empty());
    listed.map(|item| read(item).ok_or_else(|| refuse(item))).collect()
}

//! Pure: which addresses an ACL's host stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::metadata::WILDCARD;

/// Any text that is no range passes, as in Kafka, though only an address can ever match.
pub fn is_valid_host(host: &str) -> bool {
    !host.is_empty() && (!host.contains('/') || range(host).is_some())
}

pub fn covers(host: &str, address: IpAddr) -> bool {
    if host == WILDCARD {
        return true;
    }
    let Some((base, prefix_bits)) = range(host) else { return host == as_java_writes(address) };
    let differing = match (base, address) {
        (IpAddr::V4(base), IpAddr::V4(it)) => (base.to_bits() ^ it.to_bits()).leading_zeros(),
        (IpAddr::V6(base), IpAddr::V6(it)) => (base.to_bits() ^ it.to_bits()).leading_zeros(),
        _ => return false,
    };
    differing >= prefix_bits
}

/// Kafka compares the text, and Java shortens no run of zeros.
fn as_java_writes(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|group| format!("{group:x}")).join(":"),
    }
}

/// Such as `10.0.0.0/8` or `2001:db8::/32`.
fn range(host: &str) -> Option<(IpAddr, u32)> {
    let (base, digits) = host.split_once('/')?;
    let prefix_bits = u32::from(decimal(digits)?);
    if base.contains(':') {
        let base = base.parse::<Ipv6Addr>().ok().filter(|it| it.to_ipv4_mapped().is_none())?;
        return (prefix_bits <= Ipv6Addr::BITS).then_some((base.into(), prefix_bits));
    }
    let octets: [u8; 4] =
        base.split('.').map(decimal).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    (prefix_bits <= Ipv4Addr::BITS && digits.len() <= 2).then_some((octets.into(), prefix_bits))
}

/// Leading zeros are allowed, and a sign is not.
fn decimal(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| text.len() <= 3 && !text.starts_with('+'))
}

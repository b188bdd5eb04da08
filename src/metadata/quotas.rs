//! The quotas of users, client ids and addresses, and which of them a client falls under.

use std::net::{IpAddr, Ipv6Addr};

use imbl::{OrdMap, OrdSet};

use super::{DecodeError, Field, Record, structs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaKind {
    ProducedBytes,
    FetchedBytes,
    RequestTime,
    Mutations,
    Connections,
}

impl QuotaKind {
    pub const ALL: [Self; 5] = [
        Self::ProducedBytes,
        Self::FetchedBytes,
        Self::RequestTime,
        Self::Mutations,
        Self::Connections,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ProducedBytes => "producer_byte_rate",
            Self::FetchedBytes => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
            Self::Mutations => "controller_mutation_rate",
            Self::Connections => "connection_creation_rate",
        }
    }
}

/// `None` stands for the default of all who have no quota of their own.
pub type EntityName = Option<String>;

/// Whom quotas are set for: a user, a client id, both, or an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaEntity {
    pub user: Option<EntityName>,
    pub client_id: Option<EntityName>,
    pub ip: Option<EntityName>,
}

/// The quotas of one entity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas {
    /// The bits of each kind's value. No quota is 0, so that stands for none.
    values: [u64; QuotaKind::ALL.len()],
    /// What the entity's `ip` resolved to when its quota was set.
    pub address: Option<IpAddr>,
}

impl Quotas {
    pub fn get(&self, kind: QuotaKind) -> Option<f64> {
        Some(f64::from_bits(self.values[kind as usize])).filter(|&value| value > 0.0)
    }

    pub fn set(&mut self, kind: QuotaKind, value: Option<f64>) {
        self.values[kind as usize] = value.unwrap_or_default().to_bits();
    }

    pub fn values(&self) -> impl Iterator<Item = (QuotaKind, f64)> {
        QuotaKind::ALL.into_iter().filter_map(|kind| Some((kind, self.get(kind)?)))
    }
}

structs! {
    QuotaEntity { user, client_id, ip }
}

impl Field for QuotaKind {
    fn put(&self, output: &mut Vec<u8>) {
        (*self as u8).put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let kind = u8::take(input)?;
        Self::ALL.get(usize::from(kind)).copied().ok_or(DecodeError::Unknown { kind, version: 0 })
    }
}

impl Field for Quotas {
    fn put(&self, output: &mut Vec<u8>) {
        self.values.iter().for_each(|value| value.put(output));
        self.address.put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let mut values = [0; QuotaKind::ALL.len()];
        for value in &mut values {
            *value = Field::take(input)?;
        }
        Ok(Self { values, address: Field::take(input)? })
    }
}

impl Field for IpAddr {
    fn put(&self, output: &mut Vec<u8>) {
        let address = match self {
            Self::V4(address) => address.to_ipv6_mapped(),
            Self::V6(address) => *address,
        };
        address.to_bits().put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Ipv6Addr::from_bits(Field::take(input)?).to_canonical())
    }
}

/// The quota that a client falls under, and with whom it shares it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientQuota {
    pub value: f64,
    /// Otherwise all users of the client id share it.
    pub is_per_user: bool,
    /// Otherwise all client ids of the user share it.
    pub is_per_client_id: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotaTable {
    entities: OrdMap<QuotaEntity, Quotas>,
    /// Several names may stand for one address.
    by_address: OrdSet<(IpAddr, QuotaEntity)>,
    /// How many entities have each kind.
    counts: [usize; QuotaKind::ALL.len()],
}

impl QuotaTable {
    pub fn of_entity(&self, entity: &QuotaEntity) -> Option<&Quotas> {
        self.entities.get(entity)
    }

    pub fn entities(&self) -> impl ExactSizeIterator<Item = (&QuotaEntity, &Quotas)> {
        self.entities.iter()
    }

    pub fn has_any(&self, kind: QuotaKind) -> bool {
        self.counts[kind as usize] > 0
    }

    /// Whether any request could be slowed down by its bytes or its time.
    #[inline]
    pub fn limits_requests(&self) -> bool {
        let kinds = [QuotaKind::ProducedBytes, QuotaKind::FetchedBytes, QuotaKind::RequestTime];
        kinds.into_iter().any(|kind| self.has_any(kind))
    }

    /// A named user goes before the default user, and that before none. Within each of these, client
    /// ids rank likewise.
    pub fn of_client(&self, kind: QuotaKind, user: &str, client_id: &str) -> Option<ClientQuota> {
        if !self.has_any(kind) {
            return None;
        }
        let ranks = |name: &str| [Some(Some(name.to_owned())), Some(None), None];
        ranks(user).into_iter().find_map(|user| {
            ranks(client_id).into_iter().find_map(|client_id| {
                let (is_per_user, is_per_client_id) = (user.is_some(), client_id.is_some());
                let entity = QuotaEntity { user: user.clone(), client_id, ip: None };
                let value = self.of_entity(&entity)?.get(kind)?;
                Some(ClientQuota { value, is_per_user, is_per_client_id })
            })
        })
    }

    /// The connections a second that the address may open.
    pub fn of_address(&self, address: IpAddr) -> Option<f64> {
        let next = self.by_address.get_next(&(address, QuotaEntity::default()));
        let default = QuotaEntity { ip: Some(None), ..QuotaEntity::default() };
        let entity = next.filter(|(found, _)| *found == address).map_or(&default, |(_, it)| it);
        self.of_entity(entity)?.get(QuotaKind::Connections)
    }

    pub(super) fn set(&mut self, entity: QuotaEntity, quotas: Quotas) {
        if let Some(old) = self.entities.remove(&entity) {
            old.values().for_each(|(kind, _)| self.counts[kind as usize] -= 1);
            old.address.and_then(|address| self.by_address.remove(&(address, entity.clone())));
        }
        if quotas.values().next().is_some() {
            quotas.values().for_each(|(kind, _)| self.counts[kind as usize] += 1);
            self.by_address.extend(quotas.address.map(|address| (address, entity.clone())));
            self.entities.insert(entity, quotas);
        }
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = Record> {
        self.entities().map(|(entity, quotas)| Record::Quotas {
            entity: entity.clone(),
            quotas: quotas.clone(),
        })
    }
}

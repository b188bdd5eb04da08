//! Pure: how many connections are open, how fast they come, and whether one more may.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::{Bucket, Ledger, Pace};
use crate::config::{ConnectionLimits, QuotaConfig};
use crate::metadata::{QuotaKind, QuotaTable};

pub struct Entrance {
    all: Tally,
    listeners: Vec<(Tally, bool)>,
    open_by_address: BTreeMap<IpAddr, usize>,
    address_rates: Ledger,
}

struct Tally {
    open: usize,
    arrivals: Bucket,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it has the {0} connections that max.connections.per.ip or its overrides allow")]
    TooMany(usize),
    /// With the time until it may connect again.
    #[error("it is connecting faster than its connection_creation_rate")]
    TooFast(Duration),
}

impl Tally {
    fn arrive(&mut self, limits: ConnectionLimits, config: &QuotaConfig, now: Instant) -> Duration {
        limits.most_per_second.map_or(Duration::ZERO, |rate| {
            let pace = Pace::of_quota(QuotaKind::Connections, rate.into(), config.windows);
            pace.pause(self.arrivals.charge(1.0, pace, now))
        })
    }
}

impl Entrance {
    /// It is told of each listener whether the broker-wide limits spare it.
    pub fn new(spared: impl Iterator<Item = bool>, now: Instant) -> Self {
        let tally = || Tally { open: 0, arrivals: Bucket::full(now) };
        Self {
            all: tally(),
            listeners: spared.map(|is_spared| (tally(), is_spared)).collect(),
            open_by_address: BTreeMap::new(),
            address_rates: Ledger::default(),
        }
    }

    pub fn spares(&self, listener: usize) -> bool {
        self.listeners[listener].1
    }

    /// Counts an arrival, and returns how long its listener must wait before it goes on.
    pub fn arrive(&mut self, listener: usize, config: &QuotaConfig, now: Instant) -> Duration {
        let (tally, is_spared) = &mut self.listeners[listener];
        let own = tally.arrive(config.of_listeners[listener], config, now);
        if *is_spared { own } else { own.max(self.all.arrive(config.broker_wide, config, now)) }
    }

    pub fn has_room(&self, listener: usize, config: &QuotaConfig, most_open: usize) -> bool {
        self.listeners[listener].0.open < config.of_listeners[listener].most_open
            && self.all.open < most_open
    }

    /// How many connections of the listeners that are not spared have to go.
    pub fn excess(&self, most_open: usize) -> usize {
        let exposed = self.listeners.iter().filter(|(_, is_spared)| !is_spared);
        self.all.open.saturating_sub(most_open).min(exposed.map(|(tally, _)| tally.open).sum())
    }

    /// A connection that is refused does not count against its address's rate.
    pub fn check_rate(
        &self,
        address: IpAddr,
        table: &QuotaTable,
        config: &QuotaConfig,
        now: Instant,
    ) -> Result<(), Refusal> {
        let Some(share) = self.address_rates.of_address(table, address, config.windows, now) else {
            return Ok(());
        };
        let pause = share.pace.pause(share.charge(0.0, now) + 1.0);
        if !pause.is_zero() {
            return Err(Refusal::TooFast(pause));
        }
        share.charge(1.0, now);
        Ok(())
    }

    pub fn enter(&mut self, listener: usize, address: IpAddr, most: usize) -> Result<(), Refusal> {
        if self.open_by_address.get(&address).unwrap_or(&0) >= &most {
            return Err(Refusal::TooMany(most));
        }
        *self.open_by_address.entry(address).or_default() += 1;
        self.listeners[listener].0.open += 1;
        self.all.open += 1;
        Ok(())
    }

    pub fn leave(&mut self, listener: usize, address: IpAddr) {
        if let Entry::Occupied(mut open) = self.open_by_address.entry(address) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
        self.listeners[listener].0.open -= 1;
        self.all.open -= 1;
    }
}

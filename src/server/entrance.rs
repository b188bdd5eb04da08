//! Letting connections in, within the limits on their number and their rate.
//!
//! One shard accepts for all, so the counts are exact and need no lock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::{join_all, pending};

use crate::api::ShardState;
use crate::config::BrokerConfig;
use crate::quota::{Entrance, Refusal, Resolver};
use crate::runtime::{self, Changes, first};
use crate::shard::Shard;
use crate::types::ShardId;
use crate::types::limits::{MAX_HELD_CONNECTIONS, RESERVED_CONNECTIONS};

/// Between two warnings, so that a flood of connections is not one of log lines.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// How long the connections that were told to close get before they are counted again.
const EVICTION_INTERVAL: Duration = Duration::from_millis(100);

/// The listener and the peer of a connection.
type Place = (usize, IpAddr);

/// A connection counts until this is dropped, on whichever shard.
pub struct Seat(Place, mpsc::UnboundedSender<Place>);

impl Drop for Seat {
    fn drop(&mut self) {
        drop(self.1.unbounded_send(self.0));
    }
}

pub struct Porter {
    shard: Rc<Shard>,
    /// The connections that memory and descriptors suffice for.
    affordable: usize,
    entrance: RefCell<Entrance>,
    /// `max.connections.per.ip.overrides`, once its names have been resolved.
    overrides: RefCell<Option<BTreeMap<IpAddr, usize>>>,
    departures: mpsc::UnboundedSender<Place>,
    /// Of the counts or of the limits.
    changes: Changes,
    /// Each connection that is held before it is closed has a clone.
    held: Rc<()>,
    next_warning: Cell<Instant>,
}

impl Porter {
    /// Keeps count for as long as `work` runs.
    pub async fn attend<T>(
        shard: &Rc<Shard>,
        affordable: usize,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> T {
        let (config, now) = (shard.config(), runtime::now());
        let spared = (0..config.quotas.of_listeners.len()).map(|it| config.spares_listener(it));
        let (departures, departed) = mpsc::unbounded();
        let porter = Self {
            shard: shard.clone(),
            affordable,
            entrance: RefCell::new(Entrance::new(spared, now)),
            overrides: RefCell::default(),
            departures,
            changes: Changes::default(),
            held: Rc::default(),
            next_warning: Cell::new(now),
        };
        first(first(porter.count_departures(departed), porter.follow_settings()), work(&porter))
            .await
    }

    /// Waits while the listener is over a limit, so further connections wait in the kernel's queue.
    /// One that its address may not have is closed.
    pub async fn admit<Connection: 'static>(
        &self,
        listener: usize,
        address: IpAddr,
        connection: Connection,
    ) -> Option<(Connection, Seat)> {
        match self.seat((listener, address)).await {
            Ok(seat) => Some((connection, seat)),
            Err(refusal) => {
                self.warn(format_args!("closed a connection from {address}: {refusal}"));
                if let Refusal::TooFast(pause) = refusal {
                    self.hold(connection, pause);
                }
                None
            }
        }
    }

    async fn seat(&self, place @ (listener, address): Place) -> Result<Seat, Refusal> {
        let config = self.shard.config();
        // First, so that one address's flood does not use up the rate of all.
        self.entrance.borrow().check_rate(
            address,
            self.shard.image().quotas(),
            &config.quotas,
            runtime::now(),
        )?;
        let pause = self.entrance.borrow_mut().arrive(listener, &config.quotas, runtime::now());
        if !pause.is_zero() {
            runtime::sleep(pause).await;
        }
        let most_of_address = self.changes.until(|| {
            let config = self.shard.config();
            let most_open = match self.entrance.borrow().spares(listener) { true => self.affordable + RESERVED_CONNECTIONS, false => self.most_connections(&config), };
if !self.entrance.borrow().has_room(listener, &config.quotas, most_open)
            {
                self.warn(format_args!("new connections wait: max.connections, hotspool.memory.bytes or the limit on open files allows no more"));
                return None;
            }
            let own = self.overrides.borrow().as_ref()?.get(&address).copied();
            Some(own.unwrap_or(config.quotas.most_per_address))
        });
        let most_of_address = most_of_address.await;
        self.entrance.borrow_mut().enter(listener, address, most_of_address)?;
        self.changes.announce();
        Ok(Seat(place, self.departures.clone()))
    }

    /// Of all listeners together.
    fn most_connections(&self, config: &BrokerConfig) -> usize {
        config.quotas.broker_wide.most_open.min(self.affordable)
    }

    /// A client that was closed at once would try again at once.
    fn hold(&self, connection: impl Sized + 'static, pause: Duration) {
        if Rc::strong_count(&self.held) <= MAX_HELD_CONNECTIONS {
            let held = (connection, self.held.clone());
            runtime::spawn(async move {
                runtime::sleep(pause).await;
                drop(held);
            });
        }
    }

    fn warn(&self, message: std::fmt::Arguments) {
        if runtime::now() >= self.next_warning.get() {
            self.next_warning.set(runtime::now() + WARNING_INTERVAL);
            tracing::warn!("{message}");
        }
    }

    async fn count_departures<T>(&self, mut departed: mpsc::UnboundedReceiver<Place>) -> T {
        while let Some((listener, address)) = departed.next().await {
            self.entrance.borrow_mut().leave(listener, address);
            self.changes.announce();
        }
        pending().await
    }

    async fn follow_settings<T>(&self) -> T {
        let mut resolved = None;
        loop {
            let (update, config) = (self.shard.next_update(), self.shard.config());
            let hosts = &config.quotas.most_of_hosts;
            if resolved.as_ref() != Some(hosts) {
                let (resolver, mut overrides) = (Resolver::start(), BTreeMap::new());
                for (host, most) in hosts {
                    match resolver.address_of(host).await {
                        Some(address) => overrides.extend([(address, *most)]),
                        None => tracing::warn!(
                            "{host:?} of max.connections.per.ip.overrides has no address"
                        ),
                    }
                }
                self.overrides.replace(Some(overrides));
                resolved = Some(hosts.clone());
            }
            self.changes.announce();
            update.await;
        }
    }

    /// While there are too many, because the limit was lowered or the spared listener took some,
    /// closes the connections of the other listeners that have been idle longest.
    pub async fn evict_excess<T>(&self) -> T {
        let excess = || self.entrance.borrow().excess(self.most_connections(&self.shard.config()));
        let connections = |shard: &Shard| shard.attachment::<ShardState>().connections.clone();
        loop {
            self.changes.until(|| (excess() > 0).then_some(())).await;
            let idleness =
                self.shard.call_all(async move |it: Rc<Shard>| connections(&it).idleness()).await;
            let of_shard =
                |(shard, all): (usize, Vec<_>)| all.into_iter().map(move |it| (it, shard));
            let mut ranked: Vec<_> = idleness.into_iter().enumerate().flat_map(of_shard).collect();
            ranked.sort_unstable();
            let mut counts = vec![0; self.shard.count()];
            ranked.iter().rev().take(excess()).for_each(|&(_, shard)| counts[shard] += 1);
            join_all(counts.into_iter().enumerate().map(|(shard, count)| {
                let close = async move |it: Rc<Shard>| connections(&it).close_idlest(count);
                self.shard.call(ShardId(shard), close)
            }))
            .await;
            runtime::sleep(EVICTION_INTERVAL).await;
        }
    }
}

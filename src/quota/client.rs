//! One connection under its quotas. Where none is set, a request costs it a few reads of cells.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::poll_fn;

use super::{Identity, Ledger, Share, Stopwatch};
use crate::config::QuotaWindows;
use crate::metadata::{QuotaKind, QuotaTable};
use crate::runtime;

pub struct Client {
    ledger: Arc<Ledger>,
    stopwatch: Rc<Stopwatch>,
    /// `None` while no client has a quota, and during a request that is exempt.
    shares: RefCell<Option<Shares>>,
    /// What the request in hand has incurred besides its bytes and its time.
    owed: Cell<Duration>,
    muted_until: Cell<Option<Instant>>,
    /// Whether the last fetch was followed by a pause, which earns the next one its turn.
    has_queued_to_fetch: Cell<bool>,
}

struct Shares {
    /// The version of the metadata, and the identity, that they were looked up with.
    basis: (u64, u64),
    produced_bytes: Option<Share>,
    fetched_bytes: Option<Share>,
    time: Option<Arc<Share>>,
}

pub enum FetchAllowance {
    Unlimited,
    Bytes(i32),
    /// It gets no records, or a client could evade its pauses by connecting anew.
    Withheld,
}

impl Client {
    pub fn new(ledger: Arc<Ledger>, stopwatch: Rc<Stopwatch>) -> Self {
        let (shares, owed, muted_until, has_queued_to_fetch) = Default::default();
        Self { ledger, stopwatch, shares, owed, muted_until, has_queued_to_fetch }
    }

    /// Begins a request. `version` must change whenever `table` does.
    pub fn identify(
        &self,
        identity: Identity,
        table: &QuotaTable,
        version: u64,
        windows: QuotaWindows,
    ) {
        let (basis, mut shares) = ((version, identity.digest()), self.shares.borrow_mut());
        if shares.as_ref().is_some_and(|shares| shares.basis == basis) {
            return;
        }
        let share = |kind| self.ledger.of_client(table, kind, identity, windows, runtime::now());
        let time = share(QuotaKind::RequestTime).map(Arc::new);
        self.stopwatch.hand_to(time.as_ref());
        *shares = Some(Shares {
            basis,
            produced_bytes: share(QuotaKind::ProducedBytes),
            fetched_bytes: share(QuotaKind::FetchedBytes),
            time,
        });
    }

    /// Begins a request that falls under no quota.
    #[inline]
    pub fn exempt(&self) {
        if self.shares.borrow().is_some() {
            self.shares.take();
            self.stopwatch.hand_to(None);
        }
    }

    pub fn owe(&self, pause: Duration) {
        self.owed.update(|owed| owed.max(pause));
    }

    #[inline]
    pub fn charge_produced(&self, bytes: usize) {
        if let Some(Shares { produced_bytes: Some(share), .. }) = &*self.shares.borrow() {
            self.owe(share.charge_and_pause(bytes as f64, runtime::now()));
        }
    }

    #[inline]
    pub fn fetch_allowance(&self) -> FetchAllowance {
        let Some(Shares { fetched_bytes: Some(share), .. }) = &*self.shares.borrow() else {
            return FetchAllowance::Unlimited;
        };
        let debt = share.charge(0.0, runtime::now());
        if debt > 0.0 && !self.has_queued_to_fetch.get() {
            self.owe(share.pace.pause(debt));
            return FetchAllowance::Withheld;
        }
        // A second's worth at a time keeps the pauses short.
        FetchAllowance::Bytes(share.pace.per_second.max(-debt) as i32)
    }

    #[inline]
    pub fn charge_fetched(&self, bytes: impl FnOnce() -> usize) {
        if let Some(Shares { fetched_bytes: Some(share), .. }) = &*self.shares.borrow() {
            self.owe(share.charge_and_pause(bytes() as f64, runtime::now()));
            self.has_queued_to_fetch.set(!self.owed.get().is_zero());
        }
    }

    /// Ends a request, and returns the throttle time for its reply. The connection is not read for
    /// that long from now, so a client that waits of its own accord does not wait twice.
    #[inline]
    pub fn throttle_ms(&self) -> i32 {
        if let Some(Shares { time: Some(share), .. }) = &*self.shares.borrow() {
            self.stopwatch.hand_to(Some(share));
            self.owe(share.charge_and_pause(0.0, runtime::now()));
        }
        let pause = self.owed.take();
        if pause.is_zero() {
            return 0;
        }
        self.muted_until.set(Some(runtime::now() + pause));
        pause.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX)
    }

    /// Resolves when the connection may be read again.
    pub async fn wait_out_pause(&self) {
        if let Some(end) = self.muted_until.take() {
            runtime::sleep_until(end).await;
        }
    }

    /// Runs the connection's task, and charges the time that its turns take.
    pub fn timed<F: Future>(&self, mut task: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |context| {
            let payer = self.shares.borrow().as_ref().and_then(|shares| shares.time.clone());
            self.stopwatch.time(payer.as_ref(), || task.as_mut().poll(context))
        })
    }
}

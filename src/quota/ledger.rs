//! Pure: the accounts of all who fall under a quota, in bounded memory.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::{Bucket, Pace};
use crate::config::QuotaWindows;
use crate::metadata::{QuotaKind, QuotaTable};
use crate::types::limits::MAX_QUOTA_ACCOUNTS;

#[derive(Clone, Copy)]
pub struct Identity<'a> {
    /// The principal's name.
    pub user: &'a str,
    pub client_id: &'a str,
}

/// Stands in for names, which may be long. To land in another's account takes a preimage.
pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Identity<'_> {
    pub(super) fn digest(self) -> u64 {
        digest((self.user, self.client_id))
    }
}

type Account = Arc<Mutex<Bucket>>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

/// The use of an account, at the pace that was in force when it was looked up.
#[derive(Clone)]
pub struct Share {
    account: Account,
    pub pace: Pace,
}

impl Share {
    /// Returns the debt, which is negative while some allowance is left.
    pub fn charge(&self, cost: f64, now: Instant) -> f64 {
        lock(&self.account).charge(cost, self.pace, now)
    }

    pub fn charge_and_pause(&self, cost: f64, now: Instant) -> Duration {
        self.pace.pause(self.charge(cost, now))
    }
}

#[derive(Default)]
pub struct Ledger(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    by_holder: BTreeMap<(QuotaKind, u64), Account>,
    /// How many connections held on to at the last sweep.
    kept: usize,
}

impl Ledger {
    pub fn of_client(
        &self,
        table: &QuotaTable,
        kind: QuotaKind,
        Identity { user, client_id }: Identity,
        windows: QuotaWindows,
        now: Instant,
    ) -> Option<Share> {
        let quota = table.of_client(kind, user, client_id)?;
        let holder =
            (quota.is_per_user.then_some(user), quota.is_per_client_id.then_some(client_id));
        Some(self.share((kind, digest(holder)), Pace::of_quota(kind, quota.value, windows), now))
    }

    pub fn of_address(
        &self,
        table: &QuotaTable,
        address: IpAddr,
        windows: QuotaWindows,
        now: Instant,
    ) -> Option<Share> {
        let kind = QuotaKind::Connections;
        let pace = Pace::of_quota(kind, table.of_address(address)?, windows);
        Some(self.share((kind, digest(address)), pace, now))
    }

    fn share(&self, holder: (QuotaKind, u64), pace: Pace, now: Instant) -> Share {
        let mut accounts = lock(&self.0);
        if accounts.by_holder.len() >= accounts.kept + MAX_QUOTA_ACCOUNTS {
            accounts.sweep(now);
        }
        let open = || Arc::new(Mutex::new(Bucket::full(now)));
        Share { account: accounts.by_holder.entry(holder).or_insert_with(open).clone(), pace }
    }

    #[cfg(test)]
    pub(super) fn account_count(&self) -> usize {
        lock(&self.0).by_holder.len()
    }
}

impl Accounts {
    /// Frees at least half of the room. Debts are forgotten only if nothing else will do.
    fn sweep(&mut self, now: Instant) {
        let is_in_use = |account: &Account| Arc::strong_count(account) > 1;
        self.by_holder.retain(|_, account| is_in_use(account) || lock(account).is_in_debt(now));
        self.kept = self.by_holder.values().filter(|account| is_in_use(account)).count();
        if self.by_holder.len() > self.kept + MAX_QUOTA_ACCOUNTS / 2 {
            self.by_holder.retain(|_, account| is_in_use(account));
        }
    }
}

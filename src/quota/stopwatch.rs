//! Charging a shard's time to the client that it is working for.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use super::Share;
use crate::runtime;

/// It runs only within one turn of one task, so no wait is ever charged.
#[derive(Default)]
pub struct Stopwatch(RefCell<Option<(Arc<Share>, Instant)>>);

impl Stopwatch {
    /// Whom the running task works for, if that client's time is limited.
    #[inline]
    pub fn payer(&self) -> Option<Arc<Share>> {
        self.0.borrow().as_ref().map(|(payer, _)| payer.clone())
    }

    /// Charges the time so far. What follows goes to `payer`.
    #[inline]
    pub fn hand_to(&self, payer: Option<&Arc<Share>>) {
        if payer.is_some() || self.0.borrow().is_some() {
            self.lap(payer);
        }
    }

    /// `work` must not return to the executor, as a poll does not.
    #[inline]
    pub fn time<T>(&self, payer: Option<&Arc<Share>>, work: impl FnOnce() -> T) -> T {
        self.hand_to(payer);
        let output = work();
        self.hand_to(None);
        output
    }

    fn lap(&self, next: Option<&Arc<Share>>) {
        let now = runtime::now();
        if let Some((payer, since)) = self.0.replace(next.map(|next| (next.clone(), now))) {
            payer.charge(runtime::cpu_time_of(now - since).as_secs_f64(), now);
        }
    }
}

//! One survey at a time, shared by all who ask, and a rest after each. So no number of HTTP clients
//! can load the shards more than one does.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::runtime::{Changes, Signal};

/// The rest is this many times as long as the survey took, within the bounds.
const REST_FACTOR: u32 = 4;
const MIN_REST: Duration = Duration::from_secs(1);
const MAX_REST: Duration = Duration::from_secs(10);

pub struct Latest<T> {
    /// Set during the rest.
    fresh: RefCell<Option<Rc<T>>>,
    wanted: Signal,
    taken: Changes,
}

impl<T> Latest<T> {
    pub fn new() -> Self {
        let (fresh, wanted, taken) = Default::default();
        Self { fresh, wanted, taken }
    }

    pub async fn get(&self) -> Rc<T> {
        let fresh = || {
            self.wanted.raise();
            self.fresh.borrow().clone()
        };
        self.taken.until(fresh).await
    }

    /// Runs for ever. It takes no survey that nobody has asked for.
    pub async fn keep(&self, mut take: impl AsyncFnMut() -> Rc<T>) {
        loop {
            self.wanted.wait().await;
            let began = Instant::now();
            self.fresh.replace(Some(take().await));
            self.taken.announce();
            tokio::time::sleep((began.elapsed() * REST_FACTOR).clamp(MIN_REST, MAX_REST)).await;
            self.fresh.take();
            self.wanted.lower();
        }
    }
}

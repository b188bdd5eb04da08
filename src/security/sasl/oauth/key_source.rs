//! Keeps a key set fresh for all shards. A thread of its own fetches it, since that blocks.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::channel::oneshot;

use super::endpoint::{Backoff, Endpoint};
use super::jwt::{Flaw, Jwt};
use super::keys::KeySet;
use crate::runtime;
use crate::types::limits::{JWKS_FETCH_GAP_MS, JWKS_FETCH_WAIT_MS, MAX_LOGINS_AWAITING_PROVIDER};

/// A file costs nothing to read, and whoever takes a key out of it expects that to count soon.
const FILE_REFRESH: Duration = Duration::from_secs(2);

/// Dropped when a fetch that began after it was sent has ended.
type Waiter = oneshot::Sender<()>;

#[derive(Clone, Default)]
struct Current(Arc<Mutex<Arc<KeySet>>>);

impl Current {
    fn get(&self) -> Arc<KeySet> {
        self.0.lock().expect("a panic ends the process").clone()
    }

    fn set(&self, keys: KeySet) {
        *self.0.lock().expect("a panic ends the process") = Arc::new(keys);
    }
}

pub struct KeySource {
    keys: Current,
    waiters: SyncSender<Waiter>,
}

impl KeySource {
    /// A file must be sound now. A provider that is down does not keep the broker from starting.
    pub fn open(endpoint: Endpoint, mut refresh: Duration, backoff: Backoff) -> Result<Self> {
        let keys = Current::default();
        if endpoint.is_file() {
            keys.set(read(&endpoint)?);
            refresh = refresh.min(FILE_REFRESH);
        }
        let (waiters, waiting) = mpsc::sync_channel(MAX_LOGINS_AWAITING_PROVIDER);
        let fetcher = Fetcher { endpoint, refresh, backoff, keys: keys.clone() };
        std::thread::Builder::new().name("jwks".into()).spawn(move || fetcher.run(&waiting))?;
        Ok(Self { keys, waiters })
    }

    /// A token that fails may be signed with a new key, so it gets a second try with a fresh set.
    pub async fn verify(&self, token: &Jwt<'_>) -> Result<(), Flaw> {
        if self.keys.get().verify(token).is_ok() {
            return Ok(());
        }
        let (waiter, fetched) = oneshot::channel();
        drop(self.waiters.try_send(waiter));
        runtime::timeout(Duration::from_millis(JWKS_FETCH_WAIT_MS), fetched).await;
        self.keys.get().verify(token)
    }
}

struct Fetcher {
    endpoint: Endpoint,
    refresh: Duration,
    backoff: Backoff,
    keys: Current,
}

impl Fetcher {
    /// Ends when the source is dropped.
    fn run(self, waiting: &Receiver<Waiter>) {
        let gap = Duration::from_millis(JWKS_FETCH_GAP_MS);
        let (mut first_waiter, mut failures) = (None, 0);
        loop {
            let waiters: Vec<_> = first_waiter.into_iter().chain(waiting.try_iter()).collect();
            let pause = match read(&self.endpoint) {
                Ok(keys) => {
                    self.keys.set(keys);
                    failures = 0;
                    self.refresh
                }
                Err(error) => {
                    failures += 1;
                    if u32::is_power_of_two(failures) {
                        tracing::warn!("{error:#}; any keys from before stay in use");
                    }
                    self.backoff.after(failures)
                }
            };
            drop(waiters);
            std::thread::sleep(gap);
            first_waiter = match waiting.recv_timeout(pause.saturating_sub(gap)) {
                Err(RecvTimeoutError::Disconnected) => return,
                waiter => waiter.ok(),
            };
        }
    }
}

fn read(endpoint: &Endpoint) -> Result<KeySet> {
    (endpoint.get().and_then(|json| KeySet::parse(&json)))
        .with_context(|| format!("cannot read the JSON Web Key Set at {endpoint}"))
}

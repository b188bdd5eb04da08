//! The TLS context of each listener, which may be replaced while the node runs. A connection keeps
//! the one that it began with.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result};
use async_lock::Semaphore;

use super::context::Context;
use super::recipe::{self, Purpose, Recipe};
use crate::config::{BrokerConfig, ScopedSettings, SecurityProtocol};
use crate::runtime;

pub struct Tls {
    purpose: Purpose,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    context: Option<Arc<Context>>,
    /// Why the stores were last refused, so that it is logged once.
    refusal: String,
}

impl Tls {
    pub async fn for_client(settings: &ScopedSettings) -> Result<Self> {
        let purpose = Purpose { protocol: SecurityProtocol::Ssl, accepts: false, connects: true };
        let context = Context::new(Recipe::read(settings, purpose).await?)?;
        let state = State { context: Some(Arc::new(context)), ..State::default() };
        Ok(Self { purpose, state: state.into() })
    }

    pub fn context(&self) -> io::Result<Arc<Context>> {
        self.state()
            .context
            .clone()
            .ok_or_else(|| io::Error::other("its stores are not loaded yet"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The context that the settings and files now give, unless it is the one in use.
    async fn successor(&self, settings: &ScopedSettings) -> Result<Option<Context>> {
        let recipe = Recipe::read(settings, self.purpose).await?;
        let old = self.context().ok();
        if old.as_ref().is_some_and(|old| old.recipe == recipe) {
            return Ok(None);
        }
        let new =
            runtime::spawn_beside_shards("stores", async move || Context::new(recipe)).await?;
        old.map_or(Ok(()), |old| new.check_replaces(&old, settings))?;
        Ok(Some(new))
    }
}

pub struct Keyring {
    by_listener: BTreeMap<String, Arc<Tls>>,
    /// Otherwise a slow refresh could undo a later one.
    refreshing: Semaphore,
}

impl Keyring {
    pub fn new(config: &BrokerConfig) -> Self {
        let may_have_peers = config.quorum.listener.is_some() || !config.quorum.is_controller;
        let for_clients = config.listeners.iter().map(|it| {
            let connects = may_have_peers && it.name == config.inter_broker_listener;
            (&it.name, Purpose { protocol: it.protocol, accepts: true, connects })
        });
        let for_quorum = config.quorum.channel.iter().map(|it| {
            let accepts = config.quorum.listener.is_some();
            (&it.listener, Purpose { protocol: it.protocol, accepts, connects: true })
        });
        let mut by_listener = BTreeMap::new();
        for (name, purpose) in for_clients.chain(for_quorum).filter(|it| it.1.protocol.uses_tls()) {
            if recipe::passes_over_client_auth(&config.of_listener(name), purpose) {
                tracing::warn!(
                    "the listener {name:?} has SASL, so it asks for no client certificate unless \
                     ssl.client.auth is set with its prefix"
                );
            }
            by_listener.insert(name.clone(), Arc::new(Tls { purpose, state: Mutex::default() }));
        }
        Self { by_listener, refreshing: Semaphore::new(1) }
    }

    /// `None` for a listener without TLS.
    pub fn of(&self, listener: &str) -> Option<&Arc<Tls>> {
        self.by_listener.get(listener)
    }

    pub fn is_empty(&self) -> bool {
        self.by_listener.is_empty()
    }

    /// Gives their first context to those listeners that are wanted and have none.
    pub async fn load(
        &self,
        config: &BrokerConfig,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for (name, tls) in &self.by_listener {
            if is_wanted(name) && tls.context().is_err() {
                let context = tls.successor(&config.of_listener(name)).await;
                tls.state().context = context.with_context(|| failure(name))?.map(Arc::new);
            }
        }
        Ok(())
    }

    /// Whether [`Self::refresh`] would take what `config` gives to the listeners that are concerned.
    pub async fn check(
        &self,
        config: &BrokerConfig,
        is_concerned: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for (name, tls) in self.by_listener.iter().filter(|(name, _)| is_concerned(name)) {
            tls.successor(&config.of_listener(name)).await.with_context(|| failure(name))?;
        }
        Ok(())
    }

    /// Takes up changed settings and files. A listener for which they are bad keeps its context.
    pub async fn refresh(&self, config: impl FnOnce() -> Arc<BrokerConfig>) {
        let _alone = self.refreshing.acquire().await;
        let config = config();
        for (name, tls) in &self.by_listener {
            let successor = tls.successor(&config.of_listener(name)).await;
            let mut state = tls.state();
            let earlier_refusal = std::mem::take(&mut state.refusal);
            match successor {
                Ok(None) => {}
                Ok(Some(context)) => {
                    state.context = Some(Arc::new(context));
                    tracing::info!("the listener {name:?} has new TLS settings or stores");
                }
                Err(error) => {
                    state.refusal = format!("{error:#}");
                    if state.refusal != earlier_refusal {
                        tracing::warn!("the listener {name:?} keeps its old stores: {error:#}");
                    }
                }
            }
        }
    }
}

fn failure(listener: &str) -> String {
    format!("cannot set up TLS for the listener {listener:?}")
}

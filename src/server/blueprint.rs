//! Building a shard, on its own core.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::budget::Budget;
use crate::api::{Sessions, ShardState};
use crate::config::BrokerConfig;
use crate::coordinator::group::Groups;
use crate::coordinator::share::{self, ResetListener, ShareStates};
use crate::coordinator::transaction::{self, Transactions};
use crate::coordinator::{Driver, Share};
use crate::network::{Admission, Connections, Replies, Transport};
use crate::replication::Throttles;
use crate::runtime::fs::Flush;
use crate::security::acl::Authorizer;
use crate::shard::{Mailboxes, Shard};
use crate::sharing::{self, ShareSessions};
use crate::storage::directory::Directories;
use crate::storage::recovery::Survey;
use crate::storage::{Cache, Store, Tuning};
use crate::types::ShardId;
use crate::{controller, runtime, survey};

/// What all shards are made from.
pub struct Blueprint {
    pub config: Arc<BrokerConfig>,
    pub budget: Budget,
    pub tuning: Tuning,
    /// In the order of `log.dirs`.
    pub surveys: Vec<Survey>,
    pub directories: Arc<Directories>,
    pub mailboxes: Mailboxes,
    pub controller: controller::Handle,
    pub throttles: Arc<Throttles>,
    pub transport: Arc<Transport>,
    pub share_sessions: Arc<ShareSessions>,
}

impl Blueprint {
    pub fn build(&self, id: ShardId) -> Result<Rc<Shard>> {
        let Self { config, budget, .. } = self;
        let cache = Rc::new(
            Cache::new(self.tuning)
                .context("cannot map the tail cache; lower hotspool.memory.bytes")?,
        );
        let flush = if config.fsync { Flush::Yes } else { Flush::No };
        let stores = self
            .surveys
            .iter()
            .map(|survey| Store::new(survey, id, cache.clone(), flush))
            .collect();
        let shard = Shard::new(
            id,
            stores,
            self.directories.placements.clone(),
            config.clone(),
            self.mailboxes.clone(),
            self.controller.clone(),
            self.throttles.clone(),
        );
        let admission = Admission::new(budget.shard.request_bytes());
        let state = ShardState {
            connections: Rc::new(Connections::new(
                admission,
                Replies::new(budget.shard),
                budget.max_request_bytes(config),
                config.connections_max_idle,
            )),
            authorizer: config.authorizer.clone().map(Authorizer::new),
            sessions: Sessions::new(id, budget.shards, config, budget.shard.session_bytes()),
            memory: budget.shard,
        };
        let meter = state.connections.meter.clone();
        let mut attachments: Vec<Box<dyn Any>> = vec![
            Box::new(state),
            Box::new(Driver::<Groups>::default()),
            Box::new(Share::new(budget.shard.coordinator_bytes())),
            Box::new(self.transport.clone()),
        ];
        attachments.extend(transaction::attachments());
        attachments.extend(share::attachments(ResetListener(sharing::drop_queue)));
        attachments.extend(sharing::attachments(self.share_sessions.clone()));
        attachments.extend(survey::attachments(meter));
        shard.attach(attachments);
        Ok(Rc::new(shard))
    }
}

/// Starts a recovered shard's background work.
pub fn start(shard: Rc<Shard>) {
    shard.stores.iter().for_each(Store::start);
    shard.start_upkeep();
    Driver::<Groups>::start(&shard);
    Driver::<Transactions>::start(&shard);
    Driver::<ShareStates>::start(&shard);
    runtime::spawn(async move {
        loop {
            let interval_ms = shard.config().producer_id_expiration_check_interval_ms;
            runtime::sleep(Duration::from_millis(interval_ms as u64)).await;
            let idle_since_ms = runtime::wall_clock_ms() - shard.config().producer_id_expiration_ms;
            shard.stores.iter().for_each(|store| store.forget_producers_idle_since(idle_since_ms));
        }
    });
}

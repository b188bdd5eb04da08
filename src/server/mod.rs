//! Starting and stopping the broker.

mod blueprint;
mod budget;

mod listeners;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::future::{Either, pending, select, try_join_all};

use self::blueprint::Blueprint;
use self::budget::Budget;
use crate::api::ShardState;
use crate::config::BrokerConfig;
use crate::controller::{self, Controller};
use crate::runtime::{self, first};
use crate::shard::{self, Planner, Shard};
use crate::storage::directory::Directories;
use crate::storage::recovery::Survey;
use crate::storage::{Store, Tuning};
use crate::types::ShardId;

pub struct Options {
    /// Replaces the sizes that follow from the memory budget.
    pub storage: Option<Tuning>,
    /// Is told each listener's name and address, once the broker serves.
    pub on_listening: fn(&str, SocketAddr),
}

/// Runs the broker until `stop` resolves. The calling shard becomes shard 0.
pub async fn run(
    config: BrokerConfig,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let config = Arc::new(config);
    let budget = Budget::of(&config)?;
    let directories = Directories::claim(&config).await?;
    let listeners = listeners::bind(&config).await?;
    let metadata = config.metadata_log_dir.join("metadata");
    let controller =
        Controller::open(metadata, config.clone(), directories.cluster_id, directories.raft_id)
            .await?;
    let surveys =
        try_join_all(config.log_dirs.iter().map(|path| Survey::take(path, budget.shards))).await?;

    let (mailboxes, inboxes) = shard::mailboxes(budget.shards);
    let (handle, operations) = controller::channel();
    let tuning = options.storage.unwrap_or_else(|| budget.storage(config.log_dirs.len()));
    let blueprint = Arc::new(Blueprint {
        config: config.clone(),
        budget,
        tuning,
        surveys,
        mailboxes,
        controller: handle,
    });
    let mut inboxes = inboxes.into_iter().zip((0..).map(ShardId));
    let (own_inbox, own_id) = inboxes.next().expect("there is a shard");
    let shard = blueprint.build(own_id)?;
    let others = inboxes.map(|(inbox, id)| {
        let (blueprint, locks) = (blueprint.clone(), directories.locks.clone());
        runtime::spawn_shard(id, async move || {
            runtime::fs::Lock::hold_while_this_shard_writes(&locks)?;
            inbox.serve(&blueprint.build(id)?).await;
            Ok(())
        })
    });
    let others = try_join_all(others);

    let life = async {
        let planner = RefCell::new(Planner::new(config.clone(), budget.shards));
        let update = planner.borrow_mut().plan(controller.image());
        shard::recovery::recover(&shard, &blueprint.surveys, &update).await?;
        update.publish(&shard).await;
        shard.call_all(async |shard: Rc<Shard>| blueprint::start(shard)).await;

        let deciding = controller.run(operations, async |image| {
            let update = planner.borrow_mut().plan(image);
            update.publish(&shard).await;
        });
        let serving = async {
            let endpoints = listeners.iter().map(|listener| listener.endpoint.clone()).collect();
            let registration =
                shard.controller().register_broker(config.node_id, config.rack.clone(), endpoints);
            registration
                .await
                .map_err(|error| anyhow!("{}", error.message.unwrap_or_default()))
                .context("cannot register the broker")?;
            listeners.iter().for_each(|listener| {
                (options.on_listening)(&listener.endpoint.listener, listener.address)
            });
            select(pin!(listeners::accept(listeners, &shard)), pin!(stop)).await;
            tracing::info!("stopping");
            shard
                .call_all(async |shard: Rc<Shard>| {
                    shard.attachment::<ShardState>().connections.close_all().await
                })
                .await;
            Ok(())
        };
        let outcome = first(first(serving, deciding), storage_failure(&shard)).await;
        if outcome.is_ok() {
            shard
                .call_all(async |shard: Rc<Shard>| {
                    drop(futures::future::join_all(shard.stores.iter().map(Store::stop)).await)
                })
                .await;
        }
        outcome
    };
    let own_inbox = async {
        own_inbox.serve(&shard).await;
        pending().await
    };
    // The whole broker stops when one shard fails.
    let mut others = pin!(others);
    let (outcome, others_ended) = match select(pin!(first(life, own_inbox)), others.as_mut()).await
    {
        Either::Left((outcome, _)) => (outcome, false),
        Either::Right((Ok(_), life)) => (life.await, true),
        Either::Right((Err(error), _)) => (Err(error), true),
    };
    blueprint.mailboxes.close();
    if !others_ended {
        others.await?;
    }
    outcome
}

/// Resolves when a shard has no log directory left to write to.
async fn storage_failure(shard: &Rc<Shard>) -> Result<()> {
    let failures = (0..shard.count()).map(|id| {
        Box::pin(shard.call(ShardId(id), async |shard: Rc<Shard>| {
            for store in &shard.stores {
                store.failure().await;
            }
        }))
    });
    futures::future::select_all(failures).await;
    bail!("every log directory has failed")
}

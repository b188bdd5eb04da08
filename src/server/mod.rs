//! Starting and stopping a node.

mod blueprint;
mod budget;
mod certificates;
mod entrance;
pub mod inspection;
mod life;
mod listeners;
mod member;
mod supervisor;
mod unflushed;

use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, join, pending, select, try_join_all};

use self::blueprint::Blueprint;
use self::budget::Budget;
use self::life::Life;
use self::supervisor::Phase;
pub use self::supervisor::Supervisor;
use crate::config::BrokerConfig;
use crate::network::Transport;
use crate::runtime::{self, first};
use crate::shard::{self, Inbox, Shard};
use crate::sharing::ShareSessions;
use crate::storage::Tuning;
use crate::storage::directory::Directories;
use crate::types::ShardId;
use crate::{controller, http};

pub struct Options {
    /// Replaces the sizes that follow from the memory budget.
    pub storage: Option<Tuning>,
    pub supervisor: Supervisor,
    /// Is told each listener's name and address, once the node serves.
    pub on_listening: fn(&str, SocketAddr),
}

/// Runs the node until `stop` resolves. The calling shard becomes shard 0.
pub async fn run(
    config: BrokerConfig,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    options.supervisor.enter(Phase::Opening);
    let stop = stop.inspect(|()| {
        tracing::info!("stopping");
        options.supervisor.enter(Phase::Stopping);
    });
    let stop = stop.shared();
    // Opening and recovery are not cut short, but they get no more time once a stop is asked for.
    let heeding = stop.clone().then(|()| pending());
    first(run_node(config, &options, stop), first(heeding, options.supervisor.vouch())).await
}

async fn run_node(
    config: BrokerConfig,
    options: &Options,
    stop: impl Future<Output = ()> + Clone,
) -> Result<()> {
    let config = Arc::new(config);
    let budget = Budget::of(&config)?;
    let transport = Arc::new(Transport::new(&config).await?);
    let directories = Arc::new(Directories::claim(&config).await?);
    certificates::load_early(&config, &transport.keyring, &directories).await?;
    let mut listeners = Vec::new();
    for setting in config.listeners.iter().chain(&config.quorum.listener) {
        listeners.push(listeners::bind(&config, setting).await?);
    }
    let addresses: Vec<_> =
        listeners.iter().map(|bound| (bound.endpoint.listener.clone(), bound.address)).collect();
    let controller_listener = config.quorum.listener.as_ref().and_then(|_| listeners.pop());
    let (mailboxes, inboxes) = shard::mailboxes(budget.shards);
    let (handle, submissions) = controller::channel();
    http::start(config.clone(), mailboxes.clone(), handle.clone(), options.supervisor.phases())?;
    let log_dirs = config.log_dirs.iter().filter(|_| config.quorum.is_broker);
    let surveys =
        try_join_all(log_dirs.map(|path| directories.survey(path, budget.shards))).await?;

    let blueprint = Arc::new(Blueprint {
        config: config.clone(),
        budget,
        tuning: options.storage.unwrap_or_else(|| Tuning {
            open_segments: budget.open_segments(),
            ..Tuning::for_shard(budget.shard.0, config.log_dirs.len())
        }),
        surveys,
        directories: directories.clone(),
        mailboxes,
        controller: handle,
        throttles: Arc::default(),
        transport: transport.clone(),
        share_sessions: Arc::new(ShareSessions::new(
            config.max_share_sessions(),
            budget.shards * budget.shard.share_session_bytes(),
        )),
    });
    let (member, leave, tools) =
        member::spawn(config, directories.clone(), transport, controller_listener, submissions);
    let (member_runs, member_ended) = oneshot::channel::<()>();
    let serving = run_shards(&blueprint, &directories, inboxes, async |shard| {
        let announce =
            || addresses.iter().for_each(|(name, address)| (options.on_listening)(name, *address));
        let (supervisor, raft_id) = (&options.supervisor, directories.raft_id);
        let life = Life { shard, blueprint: &blueprint, supervisor, raft_id, listeners, tools };
        let failure = async {
            member_ended.await.unwrap_or_default();
            bail!("the node has left the metadata quorum")
        };
        // Boxed, since each `first` on the way here doubles the size of what it runs.
        first(Box::pin(life.run(announce, stop)), failure).await
    });
    // The broker needs the quorum until its last partition has been handed over.
    let (served, member) =
        join(serving.inspect(|_| drop(leave)), member.inspect(|_| drop(member_runs))).await;
    member.and(served)
}

/// Runs every shard for as long as `life` runs on the first.
async fn run_shards(
    blueprint: &Arc<Blueprint>,
    directories: &Directories,
    inboxes: Vec<Inbox>,
    life: impl AsyncFnOnce(Rc<Shard>) -> Result<()>,
) -> Result<()> {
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
    let own_inbox = async {
        own_inbox.serve(&shard).await;
        pending().await
    };
    // The whole node stops when one shard fails.
    let mut others = pin!(others);
    let living = first(life(shard.clone()), own_inbox);
    let (outcome, others_ended) = match select(pin!(living), others.as_mut()).await {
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

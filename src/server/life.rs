//! The order in which a node starts and stops, once its shards exist.
//!
//! A broker catches up with the quorum, recovers its storage, and registers. Only then do its shards
//! get an image, so that it never leads in an epoch of an earlier run.

use std::rc::Rc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::join_all;
use futures::lock::Mutex;

use super::blueprint::{self, Blueprint};
use super::listeners::{self, Bound};
use super::member::Tools;
use super::supervisor::{Phase, Supervisor};
use super::{certificates, unflushed};
use crate::api::ShardState;
use crate::controller::{Arrival, LifeCycle};
use crate::runtime::{Signal, first};
use crate::shard::{self, Planner, Shard, Update};
use crate::storage::Store;

pub struct Life<'a> {
    pub shard: Rc<Shard>,
    pub blueprint: &'a Blueprint,
    pub supervisor: &'a Supervisor,
    pub raft_id: u64,
    /// For clients.
    pub listeners: Vec<Bound>,
    pub tools: Tools,
}

/// The step's output, or `None` if the node is told to stop first.
async fn unless<T>(stop: impl Future<Output = ()>, step: impl Future<Output = T>) -> Option<T> {
    first(stop.map(|()| None), step.map(Some)).await
}

impl Life<'_> {
    /// `announce` is called when the node begins to serve.
    pub async fn run(
        self,
        announce: impl FnOnce(),
        stop: impl Future<Output = ()> + Clone,
    ) -> Result<()> {
        let supervisor = self.supervisor;
        let announce = || {
            announce();
            supervisor.enter(Phase::Serving);
        };
        supervisor.watch(&self.blueprint.mailboxes, &self.blueprint.controller);
        supervisor.enter(Phase::Joining);
        let Some(image) = unless(stop.clone(), self.shard.controller().catch_up()).await else {
            return Ok(());
        };
        let mut planner = Planner::new(self.blueprint.config.clone(), self.shard.count());
        let update = planner.plan(image);
        self.blueprint.transport.keyring.load(&update.config, |_| true).await?;
        if self.blueprint.config.quorum.is_broker {
            return self.run_broker(planner, update, announce, stop).await;
        }
        // A controller has no replicas to take up. Its one shard only answers tools.
        let Self { shard, tools, .. } = self;
        shard.show(&update);
        certificates::keep_fresh(shard.clone());
        tools.serve_on(shard.clone());
        announce();
        first(stop, shard.controller().follow(async |image| shard.show(&planner.plan(image))))
            .await;
        Ok(())
    }

    async fn run_broker(
        self,
        planner: Planner,
        recovered: Update,
        announce: impl FnOnce(),
        stop: impl Future<Output = ()> + Clone,
    ) -> Result<()> {
        let Self { shard, blueprint, supervisor, raft_id, listeners, tools } = self;
        let (config, handle) = (&blueprint.config, shard.controller());
        supervisor.enter(Phase::Recovering);
        shard::recovery::recover(&shard, &blueprint.surveys, &recovered).await?;
        let losses = shard.count_losses(&recovered, blueprint.directories.abandons).await;
        let arrival = Arrival {
            raft_id,
            endpoints: listeners.iter().map(|listener| listener.endpoint.clone()).collect(),
            max_replicas: blueprint.budget.replicas() as u32,
            may_have_lost_data: unflushed::is_marked(config).await?,
            offline: losses.offline,
            lost: losses.lost,
        };
        supervisor.enter(Phase::Registering);
        let registering =
            LifeCycle::register(handle.clone(), config.clone(), arrival, || shard.image());
        let Some(life_cycle) = unless(stop.clone(), registering).await.transpose()? else {
            return Ok(());
        };
        shard.rehome_lost_replicas().await?;
        blueprint.directories.strike_off_abandoned(config).await?;
        unflushed::set_mark(config, !config.fsync).await?;

        let (mut unpublished, started) = (Some(recovered), Signal::default());
        let planner = Rc::new(Mutex::new(planner));
        let following = handle.follow(async |image| {
            // A process that has taken over this node's id leads in those epochs, not this one.
            let is_replaced = image
                .broker(config.node_id)
                .is_some_and(|broker| Some(broker.epoch) != handle.broker_epoch());
            if is_replaced {
                return;
            }
            let mut planning = planner.lock().await;
            let update = planning.plan(image);
            let Some(recovered) = unpublished.take() else { return update.publish(&shard).await };
            recovered.followed_by(update).publish(&shard).await;
            shard.call_all(async |shard: Rc<Shard>| blueprint::start(shard)).await;
            shard.start_spreading(planner.clone());
            started.raise();
        });
        let serving = async {
            started.wait().await;
            certificates::keep_fresh(shard.clone());
            if unless(stop.clone(), life_cycle.unfence()).await.transpose()?.is_none() {
                return Ok(false);
            }
            tools.serve_on(shard.clone());
            announce();
            let accepting = Box::pin(listeners::accept(
                listeners,
                &shard,
                blueprint.budget.connections(config),
            ));
            first(accepting.map(Ok), life_cycle.run(stop)).await?;
            shard
                .call_all(async |shard: Rc<Shard>| {
                    shard.stop_replication();
                    shard.attachment::<ShardState>().connections.close_all().await
                })
                .await;
            Ok(true)
        };
        let has_served = first(first(serving, following), shard.watch_directories()).await?;
        // Without it, a replica that is new counts as possibly lost if a directory is missing.
        let _ = shard.placements.save(&[]).await;
        if has_served && shard.call_all(stop_stores).await.into_iter().all(|is_clean| is_clean) {
            unflushed::set_mark(config, false).await?;
        }
        Ok(())
    }
}

/// Whether all of them stopped cleanly.
async fn stop_stores(shard: Rc<Shard>) -> bool {
    join_all(shard.stores.iter().map(Store::stop)).await.into_iter().all(|is_saved| is_saved)
}

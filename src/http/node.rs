//! This node, as the HTTP thread reaches it. Every question has a deadline.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::timeout;

use super::health::{Phase, Pulses, STUCK_AFTER};
use crate::config::BrokerConfig;
use crate::controller;
use crate::metadata::{Broker, Image};
use crate::metrics::ShardReading;
use crate::quorum::Description;
use crate::shard::{Mailboxes, Shard};
use crate::survey::{self, Survey};
use crate::types::{NodeId, ShardId};

const CONTROLLER_PATIENCE: Duration = Duration::from_secs(2);

/// By shard. `None` where one did not answer.
pub type Readings = Vec<Option<ShardReading>>;

pub struct Node {
    pub config: Arc<BrokerConfig>,
    mailboxes: Mailboxes,
    controller: controller::Handle,
    phase: watch::Receiver<Phase>,
    pulses: Pulses,
    last_image: RefCell<Arc<Image>>,
}

impl Node {
    pub fn new(
        config: Arc<BrokerConfig>,
        mailboxes: Mailboxes,
        controller: controller::Handle,
        phase: watch::Receiver<Phase>,
    ) -> Self {
        let pulses = Pulses::new(mailboxes.count());
        Self { config, mailboxes, controller, phase, pulses, last_image: RefCell::default() }
    }

    /// Runs for ever.
    pub async fn watch_threads(&self) {
        self.pulses.probe(&self.mailboxes, &self.controller).await;
    }

    fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.mailboxes.count()).map(ShardId)
    }

    pub fn stuck_shards(&self) -> Vec<ShardId> {
        self.shards().filter(|&shard| self.pulses.is_stuck(shard, *self.phase.borrow())).collect()
    }

    /// The error says why not.
    pub fn check_health(&self) -> Result<(), String> {
        match self.stuck_shards().first() {
            Some(shard) => Err(format!("shard {shard} is stuck")),
            None if self.pulses.is_controller_stuck() => {
                Err("the controller's thread is stuck".into())
            }
            None => Ok(()),
        }
    }

    /// Whether clients should be sent here, by an image that has just been taken.
    pub fn check_ready(&self, image: &Image) -> Result<(), String> {
        self.check_health()?;
        let is_own = |broker: &Broker| Some(broker.epoch) == self.controller.broker_epoch();
        let is_unfenced =
            image.broker(self.config.node_id).is_some_and(|it| is_own(it) && !it.fenced);
        match *self.phase.borrow() {
            Phase::Opening => Err("starting: opening the data directories".into()),
            Phase::Joining => Err("starting: waiting for the metadata quorum".into()),
            Phase::Recovering => Err("starting: recovering the logs".into()),
            Phase::Registering => Err("starting: registering with the controller".into()),
            Phase::Stopping => Err("stopping".into()),
            Phase::Serving if self.config.quorum.is_broker && !is_unfenced => Err("fenced".into()),
            Phase::Serving => Ok(()),
        }
    }

    /// Sends nothing to a silent shard, whose mailbox would grow.
    async fn ask<T: Send + 'static>(
        &self,
        shard: ShardId,
        patience: Duration,
        job: impl AsyncFnOnce(Rc<Shard>) -> T + Send + 'static,
    ) -> Option<T> {
        if self.pulses.is_silent(shard) {
            return None;
        }
        timeout(patience, self.mailboxes.ask(shard, job)).await.ok()?
    }

    /// The last one, if the first shard does not answer.
    pub async fn image(&self) -> Arc<Image> {
        // Before that, no shard may be running yet.
        if *self.phase.borrow() > Phase::Opening
            && let Some(image) = self.ask(ShardId(0), STUCK_AFTER, async |it| it.image()).await
        {
            self.last_image.replace(image);
        }
        self.last_image.borrow().clone()
    }

    /// `None` if no active controller answers.
    pub async fn quorum(&self) -> Option<Description> {
        timeout(CONTROLLER_PATIENCE, self.controller.describe_quorum()).await.ok()?.ok()
    }

    pub async fn readings(&self, survey: Survey) -> Readings {
        join_all(self.shards().map(|shard| {
            let survey = survey.clone();
            self.ask(shard, survey::PATIENCE, async |shard| survey.read(shard).await)
        }))
        .await
    }

    /// Of another broker. Empty if it does not answer.
    pub async fn readings_of(&self, broker: NodeId) -> Readings {
        let asking = async move |shard: Rc<Shard>| survey::ask_for_readings(&shard, broker).await;
        let encoded = self.ask(ShardId(0), 2 * survey::PATIENCE, asking).await.flatten();
        encoded.and_then(|encoded| borsh::from_slice(&encoded).ok()).unwrap_or_default()
    }
}

pub fn state_of(broker: &Broker) -> &'static str {
    match (broker.fenced, broker.shutting_down) {
        (true, _) => "fenced",
        (false, true) => "stopping",
        (false, false) => "active",
    }
}

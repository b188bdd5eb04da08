//! What the clients and the rounds share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::{Either, select};

use super::consumer::Consumer;
use super::history::{History, Invariant, Violation, require};
use super::plan::{Plan, up_to_ms};
use crate::runtime::simulated::Machine;
use crate::runtime::{self, sleep};
use crate::types::{LeaderEpoch, NodeId, PartitionId};

/// Far more than a healthy broker needs for anything.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The worst that the disk has done to one process of the broker. It excuses some errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    #[default]
    None,
    Full,
    Failing,
}

pub type Epochs = BTreeMap<PartitionId, LeaderEpoch>;

pub struct Stage {
    pub plan: Plan,
    /// A broker's id is its place here.
    pub brokers: Vec<Machine>,
    pub history: RefCell<History>,
    /// Each process of the broker gets a new cell, since its replies can arrive after its end.
    pub trouble: RefCell<Rc<Cell<Trouble>>>,
    /// How many more batches the producers may make in this round.
    pub batches_left: Cell<usize>,
    /// While set, clients begin nothing new and only finish what they have begun.
    pub settling: Cell<bool>,
    /// Batches that await a reply, and changes of topics that have not been seen to be done.
    pub unfinished: Cell<usize>,
    pub violations: mpsc::UnboundedSender<Violation>,
}

impl Stage {
    /// Ends early when a violation is reported.
    pub async fn host<T>(
        plan: Plan,
        brokers: Vec<Machine>,
        play: impl AsyncFnOnce(Rc<Self>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        tracing::info!("{plan:?}");
        let (violations, mut reported) = mpsc::unbounded();
        let (history, trouble, batches_left, settling, unfinished) = Default::default();
        let stage = Self {
            plan,
            brokers,
            history,
            trouble,
            batches_left,
            settling,
            unfinished,
            violations,
        };
        match select(pin!(play(Rc::new(stage))), reported.next()).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((violation, _)) => Err(violation.expect("the stage holds a sender")),
        }
    }

    pub fn is_cluster(&self) -> bool {
        self.plan.cluster.is_some()
    }

    /// The partitions that the clients believe a broker to lead. `None` if it is the only one.
    pub fn led_by(&self, broker: NodeId) -> Option<Epochs> {
        self.epochs_where(|leader| leader == broker)
    }

    pub fn epochs_where(&self, mut wanted: impl FnMut(NodeId) -> bool) -> Option<Epochs> {
        let history = self.history.borrow();
        let epochs = history.live_partitions().into_iter().filter_map(|partition| {
            let (epoch, leader) = history.leader(partition)?;
            wanted(leader).then_some((partition, epoch))
        });
        self.is_cluster().then(|| epochs.collect())
    }

    pub async fn settle(&self, consumers: &[Rc<Consumer>]) -> Result<(), Violation> {
        tracing::info!("the clients settle");
        self.settling.set(true);
        eventually("producing and changing topics", || self.unfinished.get() == 0).await?;
        eventually("consuming", || consumers.iter().all(|each| each.has_caught_up())).await
    }

    pub fn report(&self, outcome: Result<(), Violation>) {
        if let Err(violation) = outcome {
            self.violations.unbounded_send(violation).expect("the run outlives its clients");
        }
    }

    pub fn violate(&self, invariant: Invariant, what: impl Display) {
        self.report(Err(invariant.broken(what)));
    }

    /// Waits a while: briefly as long as there is traffic, so that quiet seconds cost little.
    pub async fn pause(&self, busy_ms: usize) {
        let quiet = self.batches_left.get() == 0 && self.unfinished.get() == 0;
        sleep(up_to_ms(busy_ms) + if quiet { Duration::from_millis(40) } else { Duration::ZERO })
            .await;
    }
}

pub async fn eventually(what: &str, done: impl Fn() -> bool) -> Result<(), Violation> {
    let start = runtime::now();
    while !done() {
        let waited = runtime::now() - start;
        require!(Converges, waited < PATIENCE, "{what} does not end");
        sleep(Duration::from_millis(2) + waited / 8).await;
    }
    Ok(())
}

//! What the clients and the rounds share.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::mpsc;

use super::history::{History, Invariant, Violation};
use super::plan::{Plan, up_to_ms};
use crate::runtime::simulated::Machine;
use crate::runtime::sleep;

/// The worst that the disk has done to one process of the broker. It excuses some errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    #[default]
    None,
    Full,
    Failing,
}

pub struct Stage {
    pub plan: Plan,
    pub broker: Machine,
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

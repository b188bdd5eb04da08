//! Whether every shard, and the controller's thread, makes progress.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::controller;
use crate::shard::Mailboxes;
use crate::types::ShardId;

/// Probes go out though nobody asks, so that the first check after a stall already knows of it.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// A thread that has not answered for this long is stuck.
pub const STUCK_AFTER: Duration = Duration::from_secs(5);

/// How far the node has come.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Phase {
    #[default]
    Opening,
    Joining,
    Recovering,
    Registering,
    Serving,
    Stopping,
}

pub struct Pulses {
    shards: RefCell<Vec<Pulse>>,
    controller: RefCell<Pulse>,
}

#[derive(Default)]
struct Pulse {
    /// A thread has one probe at a time, with when it was sent.
    probe: Option<(LocalBoxFuture<'static, ()>, Instant)>,
    /// Until then the thread may not exist yet, or be looking for its cluster.
    has_answered: bool,
}

impl Pulse {
    fn look(&mut self) {
        let answered = self.probe.take_if(|(answer, _)| answer.now_or_never().is_some());
        self.has_answered |= answered.is_some();
    }

    fn renew<F: Future<Output = ()> + 'static>(&mut self, send: impl FnOnce() -> F) {
        self.look();
        self.probe.get_or_insert_with(|| (send().boxed_local(), Instant::now()));
    }

    fn is_silent(&mut self) -> bool {
        self.look();
        self.probe.as_ref().is_some_and(|(_, sent)| sent.elapsed() > STUCK_AFTER)
    }
}

impl Pulses {
    pub fn new(shards: usize) -> Self {
        let shards = RefCell::new((0..shards).map(|_| Pulse::default()).collect());
        Self { shards, controller: RefCell::default() }
    }

    /// Runs for ever.
    pub async fn probe(&self, mailboxes: &Mailboxes, controller: &controller::Handle) {
        loop {
            for (id, pulse) in self.shards.borrow_mut().iter_mut().enumerate() {
                pulse.renew(|| mailboxes.progress_of(ShardId(id)));
            }
            self.controller.borrow_mut().renew(|| controller.progress());
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    }

    /// Whether the shard has left its probe unanswered for too long.
    pub fn is_silent(&self, shard: ShardId) -> bool {
        self.shards.borrow_mut()[shard.0].is_silent()
    }

    pub fn is_stuck(&self, shard: ShardId, phase: Phase) -> bool {
        self.is_silent(shard)
            && (phase > Phase::Opening || self.shards.borrow()[shard.0].has_answered)
    }

    pub fn is_controller_stuck(&self) -> bool {
        let mut pulse = self.controller.borrow_mut();
        pulse.is_silent() && pulse.has_answered
    }
}

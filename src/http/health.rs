//! Whether every shard makes progress.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::shard::Mailboxes;
use crate::types::ShardId;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// A shard that has not answered for this long is stuck.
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

/// One for each shard.
pub struct Pulses(RefCell<Vec<Pulse>>);

#[derive(Default)]
struct Pulse {
    /// A shard has one probe at a time, with when it was sent.
    probe: Option<(LocalBoxFuture<'static, ()>, Instant)>,
    /// Until then its thread may not exist yet.
    has_answered: bool,
}

impl Pulse {
    fn look(&mut self) {
        let answered = self.probe.take_if(|(answer, _)| answer.now_or_never().is_some());
        self.has_answered |= answered.is_some();
    }
}

impl Pulses {
    pub fn new(shards: usize) -> Self {
        Self(RefCell::new((0..shards).map(|_| Pulse::default()).collect()))
    }

    /// Runs for ever.
    pub async fn probe(&self, mailboxes: &Mailboxes) {
        loop {
            for (id, pulse) in self.0.borrow_mut().iter_mut().enumerate() {
                pulse.look();
                let send = || (mailboxes.progress_of(ShardId(id)).boxed_local(), Instant::now());
                pulse.probe.get_or_insert_with(send);
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    }

    /// Whether the shard has left its probe unanswered for too long.
    pub fn is_silent(&self, shard: ShardId) -> bool {
        let pulse = &mut self.0.borrow_mut()[shard.0];
        pulse.look();
        pulse.probe.as_ref().is_some_and(|(_, sent)| sent.elapsed() > STUCK_AFTER)
    }

    pub fn is_stuck(&self, shard: ShardId, phase: Phase) -> bool {
        self.is_silent(shard) && (phase > Phase::Opening || self.0.borrow()[shard.0].has_answered)
    }
}

//! Writing the batches that skip the journal, in rounds.
//!
//! A round takes every log that has such a batch waiting. Its writes and flushes reach the device
//! together and share their interrupts, and all its entries share one frame of the journal.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use super::Log;
use crate::runtime::{self, Signal};
use crate::types::PartitionId;

/// A round costs about the same whatever it holds. So after one of this many batches, the next waits
/// until none has come for a pause. A producer alone has only five in flight, and never waits.
const BUSY_ROUND_BATCHES: usize = 6;
const PAUSE: Duration = Duration::from_micros(400);
const MOST_PAUSES: usize = 8;

#[derive(Default)]
pub struct DirectWrites {
    waiting: RefCell<BTreeMap<PartitionId, Rc<Log>>>,
    waiting_batches: Cell<usize>,
    enlisted: Signal,
}

impl DirectWrites {
    pub fn enlist(&self, log: &Rc<Log>) {
        self.waiting.borrow_mut().insert(log.id(), log.clone());
        self.waiting_batches.update(|count| count + 1);
        self.enlisted.raise();
    }

    pub fn abandon(&self) {
        self.waiting.take();
    }

    pub async fn run(&self) {
        let mut last_batches = 0;
        loop {
            self.enlisted.wait().await;
            if last_batches >= BUSY_ROUND_BATCHES {
                self.gather().await;
            }
            self.enlisted.lower();
            last_batches = self.waiting_batches.take();
            let logs = self.waiting.take();
            // A log that fails is left to the next checkpoint.
            join_all(logs.values().map(Log::write_out)).await;
            logs.values().for_each(Log::journal_written_batches);
        }
    }

    async fn gather(&self) {
        for _ in 0..MOST_PAUSES {
            let before = self.waiting_batches.get();
            runtime::sleep(PAUSE).await;
            if self.waiting_batches.get() == before {
                return;
            }
        }
    }
}

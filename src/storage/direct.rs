//! Writing the batches that skip the journal, in rounds.
//!
//! A round takes every log that has such a batch waiting. Its writes and flushes reach the device
//! together and share their interrupts, and all its entries share one frame of the journal. The
//! next round's batches arrive meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use super::Log;
use super::journal::Journal;
use crate::runtime::{self, Signal};
use crate::types::PartitionId;

/// A round costs about the same whatever it holds. So after one of this many batches, the next waits
/// until none has come for a pause. A producer alone has only five in flight, and never waits.
const BUSY_ROUND_BATCHES: usize = 6;
const PAUSE: Duration = Duration::from_micros(400);
const MOST_PAUSES: usize = 8;
/// A round with this much is long enough. Waiting for more would leave the device idle.
const FULL_ROUND_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct DirectWrites {
    waiting: RefCell<BTreeMap<PartitionId, Rc<Log>>>,
    waiting_batches: Cell<usize>,
    waiting_bytes: Cell<usize>,
    enlisted: Signal,
}

impl DirectWrites {
    pub fn enlist(&self, log: &Rc<Log>, batch_bytes: usize) {
        self.waiting.borrow_mut().insert(log.id(), log.clone());
        self.waiting_batches.update(|count| count + 1);
        self.waiting_bytes.update(|bytes| bytes + batch_bytes);
        self.enlisted.raise();
    }

    pub fn abandon(&self) {
        self.waiting.take();
    }

    pub async fn run(&self, journal: &Journal) {
        let mut last_batches = 0;
        loop {
            self.enlisted.wait().await;
            if last_batches >= BUSY_ROUND_BATCHES {
                self.gather().await;
            }
            self.enlisted.lower();
            last_batches = self.waiting_batches.take();
            self.waiting_bytes.set(0);
            let logs = self.waiting.take();
            // A log that fails is left to the next checkpoint.
            join_all(logs.values().map(Log::write_out)).await;
            logs.into_values().for_each(|log| log.journal_written_batches());
            // Behind the next round's writes, the frame would keep this one's producers waiting.
            journal.caught_up().await;
        }
    }

    async fn gather(&self) {
        for _ in 0..MOST_PAUSES {
            if self.waiting_bytes.get() >= FULL_ROUND_BYTES {
                return;
            }
            let before = self.waiting_batches.get();
            runtime::sleep(PAUSE).await;
            if self.waiting_batches.get() == before {
                return;
            }
        }
    }
}

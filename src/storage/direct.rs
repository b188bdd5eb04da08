//! Writing the batches that skip the journal, in rounds.
//!
//! A round takes every log that has such a batch waiting. Its writes and flushes reach the device
//! together and share their interrupts, and all its entries share one frame of the journal.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::join_all;

use super::Log;
use crate::runtime::Signal;
use crate::types::PartitionId;

#[derive(Default)]
pub struct DirectWrites {
    waiting: RefCell<BTreeMap<PartitionId, Rc<Log>>>,
    enlisted: Signal,
}

impl DirectWrites {
    pub fn enlist(&self, log: &Rc<Log>) {
        self.waiting.borrow_mut().insert(log.id(), log.clone());
        self.enlisted.raise();
    }

    pub fn abandon(&self) {
        self.waiting.take();
    }

    pub async fn run(&self) {
        loop {
            self.enlisted.wait().await;
            let logs = self.waiting.take();
            // A log that fails is left to the next checkpoint.
            join_all(logs.values().map(Log::write_out)).await;
            logs.values().for_each(Log::journal_written_batches);
        }
    }
}

//! When a store takes a checkpoint, and how.

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;

use super::Log;
use super::checkpoint::CheckpointWriter;
use super::error::AtPath;
use super::journal::{Mark, Name};
use super::store::{Health, Shared, TICK, WRITERS};
use crate::runtime;
use crate::types::Offset;
use crate::types::limits::PRODUCER_IDLE_MS_WHEN_CROWDED;

/// Logs that are written together share their interrupts. The other turns are left to batches that a
/// producer waits for.
const LOGS_PER_ROUND: usize = WRITERS / 2;

impl Shared {
    pub(super) async fn take_checkpoints(self: Rc<Self>) {
        while let Some(leave) = self.leave_to_write().await {
            let shortages = self.shortages.get();
            let recovered = self.checkpoint().await && self.shortages.get() == shortages;
            drop(leave);
            if recovered && self.health.get() == Health::Short && !self.journal_lacks_file.get() {
                tracing::info!("{:?} has room again", self.directory);
                self.set_health(Health::Good);
            }
            self.checkpoint_due().await;
        }
    }

    async fn checkpoint_due(&self) {
        let overdue_at = runtime::now() + self.cache.tuning.checkpoint_interval;
        // What asked for a checkpoint during the last one has been served, or will ask again.
        self.checkpoint_wanted.lower();
        loop {
            let short = self.health.get() == Health::Short;
            if short {
                return runtime::sleep(TICK).await;
            }
            if self.journal.files.are_mostly_used(self.journal.end().file)
                || runtime::timeout(TICK, self.checkpoint_wanted.wait()).await.is_some()
            {
                return;
            }
            self.cache.evict_expired();
            if self.has_too_many_producers() {
                self.forget_producers_idle_since(
                    runtime::wall_clock_ms() - PRODUCER_IDLE_MS_WHEN_CROWDED,
                );
            }
            if self.new_bytes.get() > 0 && runtime::now() >= overdue_at {
                return;
            }
        }
    }

    /// Resolves when no restart can bring back what the logs held before the call. False if the
    /// store has failed instead.
    pub async fn settle(&self) -> bool {
        const LOOK_AGAIN: Duration = Duration::from_millis(10);
        let mut saved = false;
        while self.health.get() != Health::Failed {
            saved = saved || self.checkpoint().await;
            if saved && self.earlier_runs.are_superseded() {
                return true;
            }
            runtime::sleep(if saved { LOOK_AGAIN } else { TICK }).await;
        }
        false
    }

    /// Writes out every log and saves its state, which frees the journal up to where it ends now.
    pub async fn checkpoint(&self) -> bool {
        let begun_before = self.checkpoints_begun.get();
        let mut last_done = self.checkpointing.lock().await;
        // One that began after this call has done its work too.
        if *last_done > begun_before {
            return true;
        }
        self.checkpoints_begun.update(|count| count + 1);
        let mark = self.journal.end();
        self.new_bytes.set(0);
        let logs = self.all_logs().into_iter().chain(self.departed.borrow().clone());
        let mut logs = Vec::from_iter(logs.filter(|log| !is_empty(log)));
        // So that the rounds which have writes are full of them.
        logs.sort_by_key(|log| !log.is_dirty());
        let path = Name::Checkpoint(self.stream).path(&self.directory);
        let saving = self.save(&logs, mark, &path).await.at(&path);
        if !saving.inspect_err(|error| self.fail(error)).unwrap_or(false) {
            return false;
        }
        self.journal.files.release_before(mark.file);
        if std::mem::replace(&mut *last_done, self.checkpoints_begun.get()) == 0 {
            self.earlier_runs.release().await;
        }
        true
    }

    /// False if a log could not be written. Whatever fails, the others are, which frees their memory.
    async fn save(&self, logs: &[Rc<Log>], mark: Mark, path: &Path) -> io::Result<bool> {
        if self.has_failed() {
            return Ok(false);
        }
        let mut writer = CheckpointWriter::begin(path, mark, &self.cache.frames).await.map(Some);
        for round in logs.chunks(LOGS_PER_ROUND) {
            runtime::yield_now().await;
            let saved = join_all(round.iter().map(Log::checkpoint)).await;
            // An empty log is left out, so that it is tied to no directory.
            for (_, saved) in round.iter().zip(saved).filter(|(log, _)| !is_empty(log)) {
                let Ok(Some(open)) = &mut writer else { continue };
                match saved.filter(|_| !self.has_failed()) {
                    Some(saved) => {
                        if let Err(error) = open.add(&saved).await {
                            writer = Err(error);
                        }
                    }
                    None => writer = Ok(None),
                }
            }
        }
        match writer?.filter(|_| !self.has_failed()) {
            Some(writer) => writer.finish().await.map(|()| true),
            None => Ok(false),
        }
    }
}

fn is_empty(log: &Log) -> bool {
    log.end_offset() == Offset(0)
}

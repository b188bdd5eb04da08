//! Passing a log to another shard. Its files stay where they are, and nothing is written.
//!
//! The log goes on in the new shard's journal, in its next generation. The old shard keeps it in its
//! checkpoints, as it was when it left, until a checkpoint of the new shard has it. A start takes the
//! checkpoint with the highest generation, and replays the journals generation by generation.
//!
//! An empty log is in no checkpoint, so the old shard's word would bring back one that has been
//! emptied. Until that word is gone the log is therefore not emptied, and not moved again.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::deletion::{Obsolete, SegmentFiles};
use super::epochs::Epochs;
use super::transfer::Frozen;
use super::{Condition, Log, SavedLog};
use crate::storage::Store;
use crate::storage::folder::Folder;

/// A log between two shards.
pub struct LogInTransit {
    saved: SavedLog,
    /// Replies that are still being sent watch these two.
    folder: Arc<Folder>,
    segment_files: Vec<Arc<SegmentFiles>>,
    epochs_on_disk: Option<Epochs>,
    obsolete: VecDeque<Obsolete>,
    last_draft: u64,
}

impl Log {
    /// Whether another shard's checkpoint may still hold it.
    pub fn has_former_owner(&self) -> bool {
        self.has_former_owner.get()
    }

    /// For when the shard that it left has taken a checkpoint without it.
    pub fn forget_former_owner(&self) {
        self.has_former_owner.set(false);
        self.wake_waiters();
    }

    /// Sees to it that a power cut cannot take back what is durable by the log's own account, which
    /// the next generation builds on. False if that failed.
    pub async fn secure(&self) -> bool {
        self.store.journal.is_flushed() || self.store.checkpoint().await
    }

    /// What its appends have cost since the last call, in bytes.
    pub fn take_load(&self) -> u64 {
        self.load_bytes.take()
    }

    /// Takes a log that has left out of its old shard's checkpoints, once the new one's has it.
    pub fn release(self: &Rc<Self>) {
        self.store.departed.borrow_mut().retain(|log| !Rc::ptr_eq(log, self));
        self.counting_producers(|state| state.producers = Default::default());
    }
}

impl Frozen<'_> {
    /// All of the log must be durable. Its readers are not told, until [`Log::announce_change`].
    pub fn depart(self) -> LogInTransit {
        let (log, state) = (self.log, self.log.state.borrow());
        assert!(log.durable_offset() == state.next_offset && log.check_readable().is_ok());
        log.condition.set(Condition::Departed);
        log.store.departed.borrow_mut().extend(log.store.logs.borrow_mut().remove(&log.id));
        LogInTransit {
            saved: state.save(log.id, log.high_watermark(), false),
            folder: log.folder.clone(),
            segment_files: state.segments().map(|segment| segment.files.clone()).collect(),
            epochs_on_disk: self.epochs_on_disk.clone(),
            obsolete: log.obsolete.take(),
            last_draft: log.last_draft.get(),
        }
    }
}

impl Store {
    /// This must be the store of the directory that the log is in.
    pub fn take_in(&self, arrival: LogInTransit) -> Rc<Log> {
        let mut log = Log::in_folder(self.0.clone(), arrival.saved.partition(), arrival.folder);
        log.restore(arrival.saved);
        let state = log.state.get_mut();
        state.generation += 1;
        let segments = state.closed.iter_mut().chain([&mut state.active]);
        segments.zip(arrival.segment_files).for_each(|(segment, files)| segment.files = files);
        *log.files.get_mut() = arrival.epochs_on_disk;
        *log.obsolete.get_mut() = arrival.obsolete;
        log.last_draft.set(arrival.last_draft);
        log.dirty.set(true);
        log.has_former_owner.set(true);
        let log = Rc::new(log);
        self.0.logs.borrow_mut().insert(log.id, log.clone());
        log
    }
}

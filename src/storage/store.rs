//! One shard's logs in one log directory, and the tasks that keep them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::Semaphore;
use futures::lock::Mutex;
use futures::{StreamExt, stream};

use super::checkpoint::CheckpointWriter;
use super::direct::DirectWrites;
use super::headroom::Headroom;
use super::journal::{Files, Journal, Name, Stream};
use super::recovery::{EarlierRuns, Survey};
use super::{Cache, Log, StorageError, Tuning};
use crate::metrics::DiskReading;
use crate::runtime::fs::Flush;
use crate::runtime::{self, Signal};
use crate::types::limits::PRODUCER_IDLE_MS_WHEN_CROWDED;
use crate::types::{Offset, PartitionId, ShardId, TopicId};

/// How many logs are written at once. Each has one file open, and none is open otherwise.
const WRITERS: usize = 32;
/// A checkpoint leaves the other turns to batches that a producer waits for.
const CHECKPOINT_WRITERS: usize = WRITERS / 2;

const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Good,
    /// Out of room or descriptors: appends are refused until a checkpoint succeeds.
    Short,
    /// A write or flush has failed, so nothing is served any more.
    Failed,
}

/// Dropping it lets go of the logs, which refer back to it.
pub struct Store(pub(super) Rc<Shared>);

pub(super) struct Shared {
    pub directory: PathBuf,
    pub cache: Rc<Cache>,
    pub journal: Journal,
    pub direct: DirectWrites,
    pub logs: RefCell<BTreeMap<PartitionId, Rc<Log>>>,
    /// Logs that have left for other shards, whose checkpoints may not have them yet.
    pub departed: RefCell<Vec<Rc<Log>>>,
    pub health: Cell<Health>,
    pub headroom: Headroom,
    pub writers: Semaphore,
    stream: Stream,
    earlier_runs: Arc<EarlierRuns>,
    /// Held during a checkpoint. It guards the number of the last one that succeeded.
    checkpointing: Mutex<u64>,
    checkpoints_begun: Cell<u64>,
    pub checkpoint_wanted: Signal,
    /// Appended since the last checkpoint began.
    pub new_bytes: Cell<usize>,
    /// Counts shortages, so that one which arises during a checkpoint is not taken to be over.
    shortages: Cell<u64>,
    journal_lacks_file: Cell<bool>,
    failed: Signal,
}

impl Store {
    pub fn new(survey: &Survey, shard: ShardId, cache: Rc<Cache>, flush: Flush) -> Self {
        let (directory, stream) = (survey.directory.clone(), survey.new_stream(shard));
        let files = Files::new(&directory, stream, &cache.tuning);
        Self(Rc::new(Shared {
            directory,
            journal: Journal::new(files, cache.frames.clone(), flush),
            cache,
            direct: DirectWrites::default(),
            logs: RefCell::default(),
            departed: RefCell::default(),
            health: Cell::new(Health::Good),
            headroom: Headroom::default(),
            writers: Semaphore::new(WRITERS),
            stream,
            earlier_runs: survey.earlier_runs.clone(),
            checkpointing: Mutex::new(0),
            checkpoints_begun: Cell::new(0),
            checkpoint_wanted: Signal::default(),
            new_bytes: Cell::new(0),
            shortages: Cell::new(0),
            journal_lacks_file: Cell::new(false),
            failed: Signal::default(),
        }))
    }

    pub fn directory(&self) -> &Path {
        &self.0.directory
    }

    pub fn tuning(&self) -> &Tuning {
        &self.0.cache.tuning
    }

    pub fn has_failed(&self) -> bool {
        self.0.has_failed()
    }

    /// Whether producers are refused for a lack of room.
    pub fn is_short(&self) -> bool {
        self.0.health.get() == Health::Short || self.0.headroom.is_reached()
    }

    /// What is known of it without a look at its logs or the disk.
    pub fn reading(&self) -> DiskReading {
        let pending = self.0.journal.writing_since.get().map(|since| runtime::now() - since);
        DiskReading {
            path: self.directory().to_string_lossy().into_owned(),
            has_failed: self.has_failed(),
            is_full: self.is_short(),
            journal_writes: self.0.journal.write_durations.borrow().clone(),
            pending_write_micros: pending.unwrap_or_default().as_micros() as u64,
            ..DiskReading::default()
        }
    }

    /// The shard's stores share one cache.
    pub fn cache_used_bytes(&self) -> usize {
        self.0.cache.chunks.used_bytes()
    }

    /// For when the directory has failed on another shard, or at the start.
    pub fn go_offline(&self) {
        self.0.go_offline();
    }

    /// Whether no restart can replay an earlier run any more.
    pub fn has_settled_in(&self) -> bool {
        self.0.earlier_runs.are_superseded()
    }

    /// Saves every log as it is now. False if that failed.
    pub async fn checkpoint(&self) -> bool {
        self.0.checkpoint().await
    }

    pub fn log_count(&self) -> usize {
        self.0.logs.borrow().len()
    }

    pub fn logs(&self) -> Vec<Rc<Log>> {
        self.0.all_logs()
    }

    pub fn logs_of(&self, topic: TopicId) -> Vec<Rc<Log>> {
        let partitions = PartitionId { topic, index: 0 }..=PartitionId { topic, index: i32::MAX };
        self.0.logs.borrow().range(partitions).map(|(_, log)| log.clone()).collect()
    }

    pub fn log(&self, id: PartitionId) -> Option<Rc<Log>> {
        self.0.logs.borrow().get(&id).cloned()
    }

    /// An empty log. It gets a folder with its first batch.
    pub fn add_log(&self, id: PartitionId, topic_name: &str) -> Rc<Log> {
        let log = Rc::new(Log::new(self.0.clone(), id, topic_name));
        self.0.logs.borrow_mut().insert(id, log.clone());
        log
    }

    /// Starts writing, once every journal has been replayed and every folder checked.
    pub fn start(&self) {
        let store = self.0.clone();
        runtime::spawn(async move {
            let Err(error) = store.journal.write().await;
            store.give_up(&error);
        });
        let store = self.0.clone();
        runtime::spawn(async move { store.direct.run().await });
        runtime::spawn(self.0.clone().prepare_journal_files());
        runtime::spawn(self.0.clone().take_checkpoints());
        runtime::spawn(self.0.clone().keep_headroom(self.0.stream.shards as u64));
    }

    pub async fn failure(&self) {
        while !self.has_failed() {
            self.0.failed.wait().await;
        }
    }

    pub fn forget_producers_idle_since(&self, time_ms: i64) {
        self.0.forget_producers_idle_since(time_ms);
    }

    /// Leaves nothing to replay, and every folder whole. Nothing may be appended any more.
    /// False if the checkpoint could not be taken.
    pub async fn stop(&self) -> bool {
        if !self.0.checkpoint().await {
            return false;
        }
        let completions = stream::iter(self.logs()).map(async |log| log.complete_files().await);
        let mut completions = completions.buffer_unordered(WRITERS);
        while let Some(result) = completions.next().await {
            if let Err(error) = result {
                self.0.fail(&error);
            }
        }
        true
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.0.logs.take();
        self.0.departed.take();
        self.0.direct.abandon();
        self.0.journal.abandon_waiting_frames();
    }
}

impl Shared {
    fn all_logs(&self) -> Vec<Rc<Log>> {
        self.logs.borrow().values().cloned().collect()
    }

    #[inline]
    pub fn make_room(&self, bytes: usize) {
        self.new_bytes.update(|new| new + bytes);
        self.headroom.note_append(bytes);
        // Waiting for some new bytes keeps a cache that slow readers pin from causing a storm.
        if !self.cache.make_room(bytes) && self.new_bytes.get() >= self.cache.tuning.frame_bytes {
            self.checkpoint_wanted.raise();
        }
    }

    /// In a full table, only a log that holds more than its share is refused new producers.
    pub fn refuses_producer_beyond(&self, in_log: usize) -> bool {
        self.has_too_many_producers()
            && in_log > self.cache.tuning.producers / self.logs.borrow().len().max(2)
    }

    fn has_too_many_producers(&self) -> bool {
        self.cache.producers.get() >= self.cache.tuning.producers
    }

    fn forget_producers_idle_since(&self, time_ms: i64) {
        self.logs.borrow().values().for_each(|log| log.forget_producers_idle_since(time_ms));
    }

    pub fn fail(&self, error: &StorageError) {
        if !error.is_shortage() {
            return self.give_up(error);
        }
        self.shortages.update(|count| count + 1);
        if self.health.get() == Health::Good {
            tracing::error!("{error}. Producers are refused until there is room again");
            self.set_health(Health::Short);
        }
    }

    pub fn is_good(&self) -> bool {
        self.health.get() == Health::Good
    }

    pub fn has_failed(&self) -> bool {
        self.health.get() == Health::Failed
    }

    fn give_up(&self, error: &StorageError) {
        if !self.has_failed() {
            tracing::error!("{error}. The partitions in {:?} are offline", self.directory);
            self.go_offline();
        }
    }

    fn go_offline(&self) {
        self.set_health(Health::Failed);
        self.failed.raise();
    }

    fn set_health(&self, health: Health) {
        self.health.set(health);
        self.logs.borrow().values().for_each(|log| log.announce_change());
    }

    async fn prepare_journal_files(self: Rc<Self>) {
        let files = &self.journal.files;
        while self.health.get() != Health::Failed {
            if files.are_mostly_used(self.journal.end().file) {
                self.checkpoint_wanted.raise();
            }
            let result = files.prepare_spare(&self.cache.frames).await;
            self.journal_lacks_file.set(result.is_err());
            if let Err(error) = result {
                self.fail(&error);
                runtime::timeout(TICK, files.changed.wait()).await;
            } else {
                files.changed.wait().await;
            }
        }
    }

    async fn take_checkpoints(self: Rc<Self>) {
        while self.health.get() != Health::Failed {
            let shortages = self.shortages.get();
            let recovered = self.checkpoint().await && self.shortages.get() == shortages;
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
        let mut writer = Some(CheckpointWriter::new(mark));
        // An empty log is left out, so that it is tied to no directory.
        let logs = self.all_logs().into_iter().chain(self.departed.borrow().clone());
        let logs = logs.filter(|log| log.end_offset() > Offset(0));
        let saving = stream::iter(logs).map(async |log| {
            runtime::yield_now().await;
            log.checkpoint().await
        });
        let mut saving = saving.buffer_unordered(CHECKPOINT_WRITERS);
        while let Some(saved) = saving.next().await {
            match (saved, &mut writer) {
                (Some(saved), Some(writer)) => writer.add(&saved),
                _ => writer = None,
            }
        }
        let Some(writer) = writer.filter(|_| self.health.get() != Health::Failed) else {
            return false;
        };
        if let Err(error) = writer.write(&Name::Checkpoint(self.stream).path(&self.directory)).await
        {
            self.fail(&error);
            return false;
        }
        self.journal.files.release_before(mark.file);
        if std::mem::replace(&mut *last_done, self.checkpoints_begun.get()) == 0 {
            self.earlier_runs.release().await;
        }
        true
    }
}

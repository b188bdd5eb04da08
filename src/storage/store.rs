//! One shard's logs in one log directory, and the tasks that keep them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::{RwLock, RwLockReadGuard, Semaphore};
use futures::lock::Mutex;
use futures::{StreamExt, stream};

use super::direct::DirectWrites;
use super::headroom::Headroom;
use super::journal::{Files, Journal, Stream};
use super::recovery::{EarlierRuns, Survey};
use super::{Cache, Log, StorageError, Tuning};
use crate::metrics::DiskReading;
use crate::runtime::fs::Flush;
use crate::runtime::{self, Signal};
use crate::types::{PartitionId, ShardId, TopicId};

/// How many logs are written at once. Each has one file open, and none is open otherwise.
pub const WRITERS: usize = 64;

pub(super) const TICK: Duration = Duration::from_secs(1);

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
    pub stream: Stream,
    pub earlier_runs: Arc<EarlierRuns>,
    /// Held during a checkpoint. It guards the number of the last one that succeeded.
    pub checkpointing: Mutex<u64>,
    pub checkpoints_begun: Cell<u64>,
    pub checkpoint_wanted: Signal,
    /// Appended since the last checkpoint began.
    pub new_bytes: Cell<usize>,
    /// Counts shortages, so that one which arises during a checkpoint is not taken to be over.
    pub shortages: Cell<u64>,
    pub journal_lacks_file: Cell<bool>,
    failed: Signal,
    /// Read for as long as a background task changes files, so that a stop can wait for it.
    has_stopped: RwLock<bool>,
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
            has_stopped: RwLock::new(false),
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
        runtime::spawn(async move { store.direct.run(&store.journal).await });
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

    /// Leaves nothing to replay and every folder whole, and ends checkpoints and the making of spare
    /// journal files. Nothing may be appended any more. False if the checkpoint could not be taken.
    pub async fn stop(&self) -> bool {
        let is_saved = self.0.checkpoint().await;
        *self.0.has_stopped.write().await = true;
        if !is_saved {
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
    pub fn all_logs(&self) -> Vec<Rc<Log>> {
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

    pub fn has_too_many_producers(&self) -> bool {
        self.cache.producers.get() >= self.cache.tuning.producers
    }

    pub fn forget_producers_idle_since(&self, time_ms: i64) {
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

    pub fn set_health(&self, health: Health) {
        self.health.set(health);
        self.logs.borrow().values().for_each(|log| log.announce_change());
    }

    /// `None` once the store has stopped or failed.
    pub async fn leave_to_write(&self) -> Option<RwLockReadGuard<'_, bool>> {
        Some(self.has_stopped.read().await)
            .filter(|has_stopped| !**has_stopped && !self.has_failed())
    }

    async fn prepare_journal_files(self: Rc<Self>) {
        let files = &self.journal.files;
        while let Some(leave) = self.leave_to_write().await {
            if files.are_mostly_used(self.journal.end().file) {
                self.checkpoint_wanted.raise();
            }
            let result = files.prepare_spare(&self.cache.frames).await;
            drop(leave);
            self.journal_lacks_file.set(result.is_err());
            if let Err(error) = result {
                self.fail(&error);
                runtime::timeout(TICK, files.changed.wait()).await;
            } else {
                files.changed.wait().await;
            }
        }
    }
}

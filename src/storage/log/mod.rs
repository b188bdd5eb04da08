//! One partition's log.

mod aborted;
mod append;
mod audit;
mod backlog;
mod closed;
mod deletion;
mod epochs;
mod handover;
mod index;
mod kept_open;
mod leftovers;
mod places;
mod producers;
mod read;
mod reader;
mod records;
mod replacement;
mod restore;
mod retention;
mod scrub;
mod segment;
mod start;
mod state;
mod stretch;
mod swap;
mod tail;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod transaction_tests;
mod transactions;
mod transfer;
mod truncate;
mod watcher;
mod write_out;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures::future::poll_fn;
use futures::lock::Mutex;
use kafka_protocol::ResponseError;

pub use self::aborted::AbortedTransaction;
pub use self::append::Appended;
pub use self::closed::{Cleaning, ClosedSegment};
pub use self::handover::LogInTransit;
pub use self::producers::{ProducerSummary, Verdict};
pub use self::records::{EndedBy, FileRange, Piece, Records};
pub use self::replacement::Replacement;
pub use self::state::SavedLog;
pub use self::stretch::{StretchBounds, StretchRequest};
#[cfg(test)]
pub use self::tests::open as open_test_log;
pub use self::transfer::{Setback, Transfer};
pub use self::watcher::Watcher;

use self::append::Unjournaled;
use self::deletion::Obsolete;
use self::epochs::Epochs;
use self::state::State;
use self::watcher::Watches;
use super::folder::Folder;
use super::store::{Health, Shared};
use super::{Room, StorageError};
use crate::runtime;
use crate::types::{LeaderEpoch, Offset, PartitionId, is_internal_topic};

pub struct Log {
    id: PartitionId,
    store: Rc<Shared>,
    folder: Arc<Folder>,
    state: RefCell<State>,
    condition: Cell<Condition>,
    /// Everything before this offset would survive a power cut.
    durable_offset: Cell<Offset>,
    /// Everything before this offset is durable on the other replicas that count.
    replicated_offset: Cell<Offset>,
    high_watermark: Cell<Offset>,
    /// Large batches on their way to the segment, and the batches that arrived behind them.
    unjournaled: RefCell<VecDeque<Unjournaled>>,
    waiters: RefCell<Vec<Waker>>,
    watches: RefCell<Watches>,
    /// Those of followers, which also fire on an append.
    end_watches: RefCell<Watches>,
    jitter_seed: u32,
    /// Whether anything has been appended since a checkpoint last wrote the log out.
    dirty: Cell<bool>,
    writer_running: Cell<bool>,
    /// Held while the folder is written to. It guards the epochs that the folder has, if it exists.
    files: Mutex<Option<Epochs>>,
    /// Held while names in the folder change or go, which writers need not wait for. It is taken
    /// before `files`.
    layout: Mutex<()>,
    /// From the start of a cut until its files have gone. Nothing else changes the segments then.
    being_cut: Cell<bool>,
    follows_start: Cell<bool>,
    /// The number of the last replacement that was begun.
    last_draft: Cell<u64>,
    obsolete: RefCell<VecDeque<Obsolete>>,
    /// A coordinator's, which may use the disk's headroom.
    is_internal: bool,
    load_bytes: Cell<u64>,
    has_former_owner: Cell<bool>,
    /// During replay, the earliest generation of an entry that has come too early.
    next_generation: Cell<Option<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Online,
    /// Its files are left as they are, and its state is carried from checkpoint to checkpoint.
    Damaged,
    Removed,
    /// It goes on on another shard.
    Departed,
}

impl Log {
    pub(super) fn new(store: Rc<Shared>, id: PartitionId, topic_name: &str) -> Self {
        let folder = Arc::new(Folder::new(&store.directory, topic_name, id));
        Self { is_internal: is_internal_topic(topic_name), ..Self::in_folder(store, id, folder) }
    }

    fn in_folder(store: Rc<Shared>, id: PartitionId, folder: Arc<Folder>) -> Self {
        Self {
            id,
            folder,
            store,
            state: RefCell::new(State::new(Offset(0), runtime::wall_clock_ms())),
            condition: Cell::new(Condition::Online),
            durable_offset: Cell::default(),
            replicated_offset: Cell::default(),
            high_watermark: Cell::default(),
            unjournaled: RefCell::default(),
            waiters: RefCell::default(),
            watches: RefCell::default(),
            end_watches: RefCell::default(),
            jitter_seed: (id.topic.0.as_u128() as u32)
                .wrapping_add(id.index as u32)
                .wrapping_mul(0x9e37_79b9),
            dirty: Cell::new(false),
            writer_running: Cell::new(false),
            files: Mutex::new(None),
            layout: Mutex::new(()),
            being_cut: Cell::new(false),
            follows_start: Cell::new(false),
            last_draft: Cell::new(0),
            obsolete: RefCell::default(),
            is_internal: false,
            load_bytes: Cell::new(0),
            has_former_owner: Cell::new(false),
            next_generation: Cell::new(None),
        }
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    pub fn start_offset(&self) -> Offset {
        self.state.borrow().start_offset
    }

    pub fn end_offset(&self) -> Offset {
        self.state.borrow().next_offset
    }

    pub fn durable_offset(&self) -> Offset {
        self.durable_offset.get()
    }

    /// Consumers see nothing from here on, since a crash could take it back.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark.get()
    }

    /// Lets the high watermark rise as far as `offset`, as this log becomes durable.
    #[inline]
    pub fn set_replicated(&self, offset: Offset) {
        self.replicated_offset.set(offset);
        if self.raise_high_watermark() {
            self.announce_change();
        }
    }

    #[inline]
    fn raise_high_watermark(&self) -> bool {
        let reached = self.durable_offset().min(self.replicated_offset.get());
        reached > self.high_watermark.replace(reached.max(self.high_watermark()))
    }

    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.state.borrow().epochs.latest()
    }

    pub fn size_bytes(&self) -> u64 {
        self.state.borrow().segments().map(|segment| segment.summary.size).sum()
    }

    pub fn producers(&self) -> Vec<ProducerSummary> {
        let state = self.state.borrow();
        state.producers.summaries(|id| state.open_transaction(id).map(|open| open.first_offset))
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.state.borrow().epochs.at(offset)
    }

    /// The latest epoch up to `asked` and where it ends, as a leader in `current` tells a client.
    pub fn end_of_epoch(
        &self,
        asked: LeaderEpoch,
        current: LeaderEpoch,
    ) -> Option<(LeaderEpoch, Offset)> {
        self.state.borrow().epochs.end_of(asked, current, self.end_offset())
    }

    #[inline]
    pub fn check_readable(&self) -> Result<(), ResponseError> {
        match (self.condition.get(), self.store.health.get()) {
            (Condition::Removed, _) => Err(ResponseError::UnknownTopicOrPartition),
            (Condition::Departed, _) => Err(ResponseError::NotLeaderOrFollower),
            (Condition::Damaged, _) | (_, Health::Failed) => Err(ResponseError::KafkaStorageError),
            (Condition::Online, _) => Ok(()),
        }
    }

    #[inline]
    pub fn check_writable(&self) -> Result<(), ResponseError> {
        self.check_readable()?;
        let healthy = self.store.health.get() == Health::Good;
        if healthy { Ok(()) } else { Err(ResponseError::KafkaStorageError) }
    }

    /// Whether it is writable, and its disk has no less than `least`.
    #[inline]
    pub fn check_has_room(&self, least: Room) -> Result<(), ResponseError> {
        self.check_writable()?;
        let has_room = self.store.headroom.room.get() <= least || self.is_internal;
        if has_room { Ok(()) } else { Err(ResponseError::KafkaStorageError) }
    }

    /// Resolves when everything before `offset` would survive a power cut. After an error it may
    /// still come to that.
    pub async fn flushed(&self, offset: Offset) -> Result<(), ResponseError> {
        self.wait_until(|| match self.durable_offset() >= offset {
            true => Ok(true),
            false => self.check_writable().map(|()| false),
        })
        .await
    }

    /// Asks `is_done` again after each [announced](Self::announce_change) change.
    pub async fn wait_until(
        &self,
        is_done: impl Fn() -> Result<bool, ResponseError>,
    ) -> Result<(), ResponseError> {
        poll_fn(|context| {
            if is_done()? {
                return Poll::Ready(Ok(()));
            }
            let mut waiters = self.waiters.borrow_mut();
            if !waiters.last().is_some_and(|last| last.will_wake(context.waker())) {
                waiters.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await
    }

    /// Has `token` reported to the watcher, once, when the log or its availability next changes.
    pub fn watch(&self, watcher: &Arc<Watcher>, token: u32) {
        self.watches.borrow_mut().add(watcher, token);
    }

    /// Like [`Self::watch`], but an append fires it before it is durable.
    pub fn watch_end(&self, watcher: &Arc<Watcher>, token: u32) {
        self.end_watches.borrow_mut().add(watcher, token);
    }

    #[inline]
    pub(super) fn note_durable(&self, offset: Offset) {
        self.durable_offset.set(offset);
        match self.raise_high_watermark() {
            true => self.announce_change(),
            false => self.wake_waiters(),
        }
    }

    #[inline]
    pub fn announce_change(&self) {
        self.wake_waiters();
        self.watches.borrow_mut().fire();
        self.end_watches.borrow_mut().fire();
    }

    #[inline]
    fn wake_waiters(&self) {
        let mut waiters = self.waiters.borrow_mut();
        if !waiters.is_empty() {
            waiters.drain(..).for_each(Waker::wake);
        }
    }

    pub(super) fn evict(&self, history: u32, segment: Offset, size: u64) {
        let mut state = self.state.borrow_mut();
        let found = state.segment_at_mut(segment);
        // It may have been cut, deleted or replaced by a smaller one.
        if history == self.folder.history()
            && found.summary.base_offset == segment
            && size <= found.summary.size
        {
            found.evict(size);
        }
    }

    pub(super) fn forget_producers_idle_since(&self, time_ms: i64) {
        self.counting_producers(|state| state.producers.forget_idle_since(time_ms));
    }

    /// Changes the state, and keeps the shard's count of producers in step.
    #[inline]
    fn counting_producers<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.borrow_mut();
        let before = state.producers.len();
        let result = change(&mut state);
        self.store.cache.producers.update(|count| count + state.producers.len() - before);
        result
    }

    fn take_offline(&self, damage: &StorageError) {
        if self.condition.get() == Condition::Online {
            tracing::error!(
                "{damage}. This replica is offline until it is rebuilt from another, or its files are restored"
            );
            self.condition.set(Condition::Damaged);
            self.announce_change();
        }
    }

    pub fn directory_has_failed(&self) -> bool {
        self.store.health.get() == Health::Failed
    }

    /// Takes the log out of its store, and leaves its folder as it is.
    pub fn detach(&self) {
        self.condition.set(Condition::Removed);
        self.store.logs.borrow_mut().remove(&self.id);
        self.counting_producers(|state| state.producers = Default::default());
        self.announce_change();
    }

    /// Ends the life of a deleted topic's log. Its folder is out of the way when this returns, and
    /// is deleted later.
    pub async fn remove(self: Rc<Self>) {
        self.detach();
        self.freeze().await.discard_folder().await;
    }

    /// In a directory that has failed, that is left to the next start.
    async fn discard_folder(&self) {
        if !self.directory_has_failed()
            && let Err(error) = self.folder.discard().await
        {
            self.store.fail(&error);
        }
    }
}

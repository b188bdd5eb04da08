//! The replicated log of metadata, and the only user of the Raft library.
//!
//! [`Node`] is a member without I/O. [`Raft`] shares one among the tasks of a shard, writes its log
//! and wakes those that wait for it. Carrying its messages is left to the caller.

mod audit;
mod election;
mod files;
mod format;
mod frame;
#[cfg(test)]
mod group_tests;
mod members;
mod node;
mod store;
#[cfg(test)]
mod tests;

use std::cell::{Cell, Ref, RefCell};
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::channel::mpsc;
use futures::lock::Mutex;

pub use self::audit::read_state;
pub use self::election::ELECTION_TICKS;
use self::files::{Files, append_bytes};
use self::format::Update;
pub use self::format::{Message, Position, encode};
pub use self::members::{Address, Change, Charter, Identity, Member, Members, RaftId, Seat};
pub use self::node::{Fate, Node};
use self::store::{ENTRY_OVERHEAD_BYTES, Store};
use crate::runtime::{self, Changes, Signal};
use crate::types::limits::MAX_METADATA_BYTES;

/// How often a follower whose disk is full looks for room.
const FULL_DISK_RETRY: Duration = Duration::from_secs(1);

/// What the log replicates.
pub trait State: Sized {
    fn restore(snapshot: &[u8]) -> Result<Self>;
    fn apply(&mut self, entry: &[u8]) -> Result<()>;
    fn snapshot(&self) -> Vec<u8>;
}

/// What an entry does to the size of a snapshot, which decides how much room it must leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// It may add to it. It leaves room for deleting 10,000 topics at once.
    Adds,
    /// It removes or replaces something. It leaves room for elections.
    AddsNothing,
}

impl Growth {
    fn reserve_bytes(self) -> u64 {
        match self {
            Self::Adds => 256 << 10,
            Self::AddsNothing => 32 << 10,
        }
    }
}

/// Why there is no room for an entry. The log is unharmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("The disk that holds the metadata log is full. Free some room or delete topics.")]
    DiskFull,
    #[error("The metadata has reached its limit of {} MiB.", MAX_METADATA_BYTES >> 20)]
    TooLarge,
}

/// A node's files, before it takes part in a quorum.
pub struct Log {
    directory: PathBuf,
    id: RaftId,
    files: Files,
    store: Option<Store>,
}

pub type Outgoing = mpsc::UnboundedReceiver<(RaftId, Message)>;

impl Log {
    pub async fn open(directory: PathBuf, id: RaftId) -> Result<Self> {
        ensure!(id != 0, "a Raft id must not be zero");
        let (files, store) = Files::open(directory.clone()).await?;
        let owner = store.as_ref().map_or(id, |store| store.owner);
        ensure!(
            owner == id,
            "the metadata log in {directory:?} belongs to the member {owner}, and this node is {id}"
        );
        Ok(Self { directory, id, files, store })
    }

    /// Whether the node belongs to no cluster yet.
    pub fn is_empty(&self) -> bool {
        self.store.is_none()
    }

    /// Gives an empty log the first entry that all logs of a cluster share.
    pub async fn begin(&mut self, charter: Charter, state: &[u8]) -> Result<()> {
        let update = Update::founding(self.id, charter, state);
        self.files.replace(&encode(&update)).await?;
        Ok(self.store.insert(Store::default()).replay(update)?)
    }

    /// Replays the log, which must not be empty.
    pub fn start<S: State>(self) -> Result<(Raft<S>, Outgoing)> {
        let node = Node::new(self.store.expect("the log has begun"))
            .with_context(|| format!("cannot replay the metadata log in {:?}", self.directory))?;
        let (outgoing, receiver) = mpsc::unbounded();
        let raft = Raft {
            node: RefCell::new(node),
            capacity_bytes: Cell::new(self.files.capacity_bytes()),
            files: Mutex::new(self.files),
            outgoing,
            has_work: Signal::default(),
            writing_since: Cell::new(None),
            failure: RefCell::default(),
            changes: Changes::default(),
        };
        raft.update(|_| ());
        Ok((raft, receiver))
    }
}

pub struct Raft<S> {
    node: RefCell<Node<S>>,
    files: Mutex<Files>,
    capacity_bytes: Cell<u64>,
    outgoing: mpsc::UnboundedSender<(RaftId, Message)>,
    has_work: Signal,
    writing_since: Cell<Option<Instant>>,
    failure: RefCell<Option<anyhow::Error>>,
    /// Announced when the leader, the term or the applied position has changed.
    pub changes: Changes,
}

impl<S: State> Raft<S> {
    pub fn node(&self) -> Ref<'_, Node<S>> {
        self.node.borrow()
    }

    /// Acts on the node, and sets off all that follows from it.
    pub fn update<T>(&self, action: impl FnOnce(&mut Node<S>) -> T) -> T {
        let node = &mut *self.node.borrow_mut();
        let summary =
            |node: &Node<S>| (node.leader(), node.term(), node.applied(), node.rounds_confirmed());
        let before = summary(node);
        let output = action(node);
        if self.failure.borrow().is_none() {
            match node.advance() {
                Ok(messages) => {
                    messages.into_iter().for_each(|it| drop(self.outgoing.unbounded_send(it)))
                }
                Err(error) => self.fail(error.context("cannot replay the metadata log")),
            }
        }
        if node.has_write_due() {
            self.has_work.raise();
        }
        if summary(node) != before {
            self.changes.announce();
        }
        output
    }

    /// Makes [`Self::run`] end with this error.
    pub fn fail(&self, error: anyhow::Error) {
        self.failure.borrow_mut().get_or_insert(error);
        self.has_work.raise();
    }

    pub async fn until<T>(&self, condition: impl Fn(&Node<S>) -> Option<T>) -> T {
        self.changes.until(|| condition(&self.node())).await
    }

    /// Whether a majority of the voters still follow this node, which is active in `term`.
    pub async fn confirm_lead(&self, term: u64) -> bool {
        let is_active = |node: &Node<S>| node.active_term() == Some(term);
        let Some(round) = self.update(|node| is_active(node).then(|| node.begin_round())) else {
            return false;
        };
        self.until(|node| match is_active(node) {
            true => (node.rounds_confirmed() >= round).then_some(true),
            false => Some(false),
        })
        .await
    }

    /// Sees to it that the files could hold the whole log with an entry of this size added.
    pub async fn make_room(&self, entry_bytes: usize, growth: Growth) -> Result<(), Refusal> {
        let needed_bytes = || {
            append_bytes(self.node().size_bytes() + entry_bytes + ENTRY_OVERHEAD_BYTES)
                + growth.reserve_bytes()
        };
        let most_bytes = if growth == Growth::Adds { MAX_METADATA_BYTES } else { u64::MAX };
        if needed_bytes() <= self.capacity_bytes.get().min(most_bytes) {
            return Ok(());
        }
        self.node.borrow_mut().cut();
        if needed_bytes() > most_bytes {
            return Err(Refusal::TooLarge);
        }
        if let Err(error) = self.grow(&mut *self.files.lock().await, needed_bytes()).await {
            self.fail(error);
        }
        if needed_bytes() > self.capacity_bytes.get() { Err(Refusal::DiskFull) } else { Ok(()) }
    }

    /// With half of a file free, snapshots cost no more than the entries between them.
    async fn grow(&self, files: &mut Files, needed_bytes: u64) -> Result<()> {
        let ample_bytes = (2 * needed_bytes).next_power_of_two();
        if ample_bytes > files.capacity_bytes() {
            files.try_grow(ample_bytes).await?;
            self.capacity_bytes.set(files.capacity_bytes());
        }
        Ok(())
    }

    /// Whether one write has waited this long, for room or for a disk that hangs.
    pub fn is_stuck_for(&self, patience: Duration) -> bool {
        self.writing_since.get().is_some_and(|since| runtime::now() > since + patience)
    }

    /// Writes the log. After an error the node must stop.
    pub async fn run(&self) -> Result<Infallible> {
        loop {
            self.has_work.wait().await;
            let mut files = self.files.lock().await;
            if let Some(error) = self.failure.take() {
                return Err(error);
            }
            if self.node().has_write_due() {
                self.writing_since.set(Some(runtime::now()));
                self.write(&mut files).await?;
                self.writing_since.set(None);
                self.update(Node::finish_write);
            }
        }
    }

    async fn write(&self, files: &mut Files) -> Result<()> {
        let update = self.node.borrow_mut().begin_write().map(|update| encode(&update));
        if let Some(update) = update
            && files.used_bytes() + append_bytes(update.len()) <= files.capacity_bytes()
        {
            return files.append(&update).await;
        }
        let whole_log = encode(&self.node.borrow_mut().whole_log());
        let needed_bytes = append_bytes(whole_log.len());
        self.grow(files, needed_bytes).await?;
        // A follower cannot refuse an entry. It can only fall behind.
        if needed_bytes > files.capacity_bytes() {
            tracing::warn!(
                "the disk of the metadata log is full; this node lags until it has room"
            );
        }
        while needed_bytes > files.capacity_bytes() {
            runtime::sleep(FULL_DISK_RETRY).await;
            self.grow(files, needed_bytes).await?;
        }
        files.replace(&whole_log).await
    }
}

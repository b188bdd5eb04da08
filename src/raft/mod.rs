//! The replicated log of metadata, and the only user of the Raft library.
//!
//! The quorum has one member so far. It is driven as a larger one would be: tick or propose, then
//! [`Raft::advance`], which stores what the library wants stored and returns what it has committed.

mod files;
mod frame;
mod store;
#[cfg(test)]
mod tests;
mod update;

use std::path::PathBuf;
use std::time::Duration;

use ::raft::eraftpb::{Entry, EntryType};
use ::raft::{Config, RawNode, Storage};
use anyhow::{Result, ensure};
use bytes::Bytes;

use self::files::{Files, append_bytes};
use self::store::{Store, new_snapshot};
use self::update::Update;
use crate::runtime::random_u64;
use crate::types::limits::MAX_METADATA_BYTES;

/// How often [`Raft::tick`] is due.
pub const TICK: Duration = Duration::from_millis(250);

/// An election begins after this many ticks without a leader, or up to twice as many.
const ELECTION_TICKS: usize = 4;

/// More than an update takes besides the data of its one entry.
const UPDATE_OVERHEAD_BYTES: usize = 128;

/// What an entry does to the size of a snapshot, which decides how much room it must leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// It may add to it. It leaves room for deleting 10,000 topics at once.
    Adds,
    /// It removes or replaces something. It leaves room for the election at the next start.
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

/// Why an entry was not proposed. The log is unharmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("The disk that holds the metadata log is full. Free some room or delete topics.")]
    DiskFull,
    #[error("The metadata has reached its limit of {} MiB.", MAX_METADATA_BYTES >> 20)]
    TooLarge,
}

/// After an error from any method the log must be dropped.
pub struct Raft {
    node: RawNode<Store>,
    files: Files,
    election_ticks: usize,
}

impl Raft {
    /// Returns the log and its snapshot's data. [`Self::advance`] yields the entries after that.
    pub async fn open(directory: PathBuf, id: u64) -> Result<(Self, Bytes)> {
        ensure!(id != 0, "a Raft id must not be zero");
        let (files, store) = Files::open(directory.clone(), id).await?;
        let voters = store.initial_state()?.conf_state.voters;
        ensure!(
            voters == [id],
            "the metadata log in {directory:?} belongs to the voters {voters:?}, and this node is {id}"
        );
        let snapshot = store.last_snapshot().clone();
        let config = Config {
            id,
            election_tick: ELECTION_TICKS,
            heartbeat_tick: 1,
            applied: snapshot.get_metadata().index,
            pre_vote: true,
            check_quorum: true,
            ..Config::default()
        };
        let mut node =
            RawNode::new(&config, store, &slog::Logger::root(slog::Discard, slog::o!()))?;
        // The only voter has nobody to wait for.
        node.campaign()?;
        Ok((Self { node, files, election_ticks: ELECTION_TICKS }, snapshot.data))
    }

    pub fn tick(&mut self) {
        // The library would draw the timeout from a generator that the simulator cannot seed.
        if self.node.raft.election_elapsed == 0 {
            self.election_ticks = ELECTION_TICKS + random_u64() as usize % ELECTION_TICKS;
        }
        self.node.raft.set_randomized_election_timeout(self.election_ticks);
        self.node.tick();
    }

    /// Offers an entry, which must not be empty. `snapshot` is as for [`Self::make_room`].
    pub async fn propose(
        &mut self,
        data: Vec<u8>,
        growth: Growth,
        snapshot: impl FnOnce() -> Vec<u8>,
    ) -> Result<Result<(), Refusal>> {
        let room = self.make_room(data.len(), growth, snapshot).await?;
        if room.is_ok() {
            self.node.propose(Vec::new(), data)?;
        }
        Ok(room)
    }

    /// Cuts the log and enlarges its files, if an entry of this size needs it. `snapshot` gives the
    /// state after every entry that [`Self::advance`] has returned.
    pub async fn make_room(
        &mut self,
        entry_bytes: usize,
        growth: Growth,
        snapshot: impl FnOnce() -> Vec<u8>,
    ) -> Result<Result<(), Refusal>> {
        let room_bytes = append_bytes(entry_bytes + UPDATE_OVERHEAD_BYTES) + growth.reserve_bytes();
        if self.files.used_bytes() + room_bytes <= self.files.capacity_bytes() {
            return Ok(Ok(()));
        }
        self.cut(snapshot).await?;
        let needed_bytes = self.files.used_bytes() + room_bytes;
        if growth == Growth::Adds && needed_bytes > MAX_METADATA_BYTES {
            return Ok(Err(Refusal::TooLarge));
        }
        // With half of a file free, snapshots cost no more than the entries between them.
        let ample_bytes = (2 * needed_bytes).next_power_of_two();
        if ample_bytes > self.files.capacity_bytes() {
            self.files.try_grow(ample_bytes).await?;
        }
        Ok(if needed_bytes > self.files.capacity_bytes() { Err(Refusal::DiskFull) } else { Ok(()) })
    }

    async fn cut(&mut self, snapshot: impl FnOnce() -> Vec<u8>) -> Result<()> {
        let (store, applied) = (self.node.store(), self.node.raft.raft_log.applied);
        if applied < store.first_index()? {
            return Ok(());
        }
        let members = self.node.raft.prs().conf().to_conf_state();
        let snapshot = new_snapshot(applied, store.term(applied)?, members, snapshot().into());
        let whole_log = store.starting_with(snapshot);
        self.files.replace(&whole_log).await?;
        self.node.mut_store().apply(whole_log);
        Ok(())
    }

    /// Does all that the library has ready, and returns the data of the newly committed entries.
    pub async fn advance(&mut self) -> Result<Vec<Bytes>> {
        let mut committed = Vec::new();
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            committed.extend(ready.take_committed_entries());
            // The commit index alone is not worth a flush: an election finds it again.
            if ready.must_sync() {
                let hard_state = self.node.raft.hard_state();
                let update = Update { snapshot: None, entries: ready.take_entries(), hard_state };
                self.files.append(&update).await?;
                self.node.mut_store().apply(update);
            }
            committed.extend(self.node.advance(ready).take_committed_entries());
            self.node.advance_apply();
        }
        let is_data = |entry: &Entry| entry.entry_type == EntryType::EntryNormal;
        ensure!(committed.iter().all(is_data), "a change of voters needs a newer Hotspool");
        // A new leader's first entry is empty.
        Ok(committed.into_iter().map(|entry| entry.data).filter(|data| !data.is_empty()).collect())
    }
}

//! The log as the Raft library reads it: in memory, and a little ahead of what is durable.

use std::cell::Cell;
use std::io;

use ::raft::eraftpb::{Entry, HardState, Snapshot};
use ::raft::{GetEntriesContext, RaftState, Storage, StorageError};

use super::RaftId;
use super::format::{self, Update};

/// More than an entry takes in a file besides its data.
pub const ENTRY_OVERHEAD_BYTES: usize = 32;

#[derive(Default)]
pub struct Store {
    pub owner: RaftId,
    snapshot: Snapshot,
    /// Those that follow the snapshot.
    entries: Vec<Entry>,
    entry_bytes: usize,
    pub hard_state: HardState,
    /// Set when a member needs a snapshot and the last is older than its admission.
    pub wants_snapshot: Cell<bool>,
}

fn size_of_all(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| entry.data.len() + entry.context.len() + ENTRY_OVERHEAD_BYTES).sum()
}

impl Store {
    pub fn last_snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn entries_after_snapshot(&self) -> &[Entry] {
        &self.entries
    }

    /// About the size of [`Self::whole`].
    pub fn size_bytes(&self) -> usize {
        self.snapshot.data.len() + self.entry_bytes + 4 * ENTRY_OVERHEAD_BYTES
    }

    pub fn replay(&mut self, update: Update) -> io::Result<()> {
        (self.owner, self.hard_state) = (update.owner, update.hard_state());
        if let Some(snapshot) = update.snapshot {
            self.restore(snapshot.try_into()?);
        }
        self.append(update.entries.into_iter().map(Entry::from).collect());
        Ok(())
    }

    /// Replaces the whole log.
    pub fn restore(&mut self, snapshot: Snapshot) {
        (self.snapshot, self.entries, self.entry_bytes) = (snapshot, Vec::new(), 0);
    }

    /// The entries replace any with the same or a higher index.
    pub fn append(&mut self, entries: Vec<Entry>) {
        let Some(first) = entries.first() else { return };
        let kept = self.place_of(first.index).expect("entries follow the snapshot");
        assert!(kept <= self.entries.len(), "entries leave no gap");
        self.entry_bytes -= size_of_all(&self.entries.split_off(kept));
        self.entry_bytes += size_of_all(&entries);
        self.entries.extend(entries);
    }

    /// Drops the entries that the snapshot covers.
    pub fn cut(&mut self, snapshot: Snapshot) {
        let index = snapshot.get_metadata().index;
        let later = self.entries.split_off((index - self.snapshot_index()) as usize);
        self.restore(snapshot);
        self.append(later);
    }

    /// The votes, and the entries from this index on.
    pub fn since(&self, index: u64) -> Update {
        let earlier = self.place_of(index).unwrap_or_default().min(self.entries.len());
        Update {
            owner: self.owner,
            snapshot: None,
            entries: self.entries[earlier..].iter().map(format::Entry::from).collect(),
            term: self.hard_state.term,
            vote: self.hard_state.vote,
            commit: self.hard_state.commit,
        }
    }

    pub fn whole(&self) -> Update {
        Update { snapshot: Some((&self.snapshot).into()), ..self.since(0) }
    }

    pub fn snapshot_index(&self) -> u64 {
        self.snapshot.get_metadata().index
    }

    fn place_of(&self, index: u64) -> Result<usize, StorageError> {
        let place = index.checked_sub(self.snapshot_index() + 1).ok_or(StorageError::Compacted)?;
        Ok(place as usize)
    }
}

impl Storage for Store {
    fn initial_state(&self) -> ::raft::Result<RaftState> {
        let members = self.snapshot.get_metadata().get_conf_state();
        Ok(RaftState::new(self.hard_state.clone(), members.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> ::raft::Result<Vec<Entry>> {
        let mut entries = self.entries[self.place_of(low)?..self.place_of(high)?].to_vec();
        ::raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> ::raft::Result<u64> {
        if index == self.snapshot_index() {
            return Ok(self.snapshot.get_metadata().term);
        }
        Ok(self.entries.get(self.place_of(index)?).ok_or(StorageError::Unavailable)?.term)
    }

    fn first_index(&self) -> ::raft::Result<u64> {
        Ok(self.snapshot_index() + 1)
    }

    fn last_index(&self) -> ::raft::Result<u64> {
        Ok(self.snapshot_index() + self.entries.len() as u64)
    }

    fn snapshot(&self, request_index: u64, to: u64) -> ::raft::Result<Snapshot> {
        // The library ignores a snapshot that does not list its receiver.
        let members = self.snapshot.get_metadata().get_conf_state();
        let is_listed = members.voters.contains(&to) || members.learners.contains(&to);
        if self.snapshot_index() < request_index || !is_listed {
            self.wants_snapshot.set(true);
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        Ok(self.snapshot.clone())
    }
}

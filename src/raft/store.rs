//! The log as the Raft library reads it: in memory, and always what is durable.

use ::raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use ::raft::{GetEntriesContext, RaftState, Storage, StorageError};
use bytes::Bytes;

use super::update::Update;

#[derive(Default)]
pub struct Store {
    snapshot: Snapshot,
    /// Those that follow the snapshot.
    entries: Vec<Entry>,
    hard_state: HardState,
}

pub fn new_snapshot(index: u64, term: u64, members: ConfState, data: Bytes) -> Snapshot {
    let mut snapshot = Snapshot { data, ..Snapshot::default() };
    let metadata = snapshot.mut_metadata();
    (metadata.index, metadata.term) = (index, term);
    metadata.set_conf_state(members);
    snapshot
}

impl Store {
    /// The log of a new quorum. Its members stand in a snapshot, where a later one will find them.
    pub fn founded_by(voter: u64) -> Self {
        let members = ConfState { voters: vec![voter], ..ConfState::default() };
        Self {
            snapshot: new_snapshot(1, 1, members, Bytes::new()),
            entries: Vec::new(),
            hard_state: HardState { term: 1, commit: 1, ..HardState::default() },
        }
    }

    pub fn last_snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn apply(&mut self, update: Update) {
        if let Some(snapshot) = update.snapshot {
            self.snapshot = snapshot;
            self.entries.clear();
        }
        if let Some(first) = update.entries.first() {
            let kept = self.place_of(first.index).expect("entries follow the snapshot");
            assert!(kept <= self.entries.len(), "entries leave no gap");
            self.entries.truncate(kept);
        }
        self.entries.extend(update.entries);
        self.hard_state = update.hard_state;
    }

    /// The whole log as one update, cut where `snapshot` ends.
    pub fn starting_with(&self, snapshot: Snapshot) -> Update {
        let index = snapshot.get_metadata().index;
        let commit = self.hard_state.commit.max(index);
        Update {
            snapshot: Some(snapshot),
            entries: self.entries.iter().filter(|entry| entry.index > index).cloned().collect(),
            hard_state: HardState { commit, ..self.hard_state.clone() },
        }
    }

    fn snapshot_index(&self) -> u64 {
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

    fn snapshot(&self, request_index: u64, _to: u64) -> ::raft::Result<Snapshot> {
        if self.snapshot_index() < request_index {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        Ok(self.snapshot.clone())
    }
}

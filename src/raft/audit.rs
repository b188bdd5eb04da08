//! Reading the log of a node that is not running, without changing it.

use std::io;
use std::path::Path;

use ::raft::eraftpb::EntryType;
use anyhow::Context;

use super::format::Snapshot;
use super::frame::Unreadable;
use super::{Change, State, files};
use crate::storage::StorageError;

/// The state after every entry, committed or not. `None` if the node has never joined a cluster.
pub async fn read_state<S: State>(directory: &Path) -> Result<Option<S>, StorageError> {
    let found = files::find(directory).await.map_err(|error| fault(directory, &error))?;
    let Some(path) = found.map(|number| files::path(directory, number)) else { return Ok(None) };
    replay(&path).await.map(Some).map_err(|error| fault(&path, &error))
}

async fn replay<S: State>(path: &Path) -> anyhow::Result<S> {
    let store = files::read(path).await?;
    let mut state = S::restore(Snapshot::split(&store.last_snapshot().data)?.1)?;
    for entry in store.entries_after_snapshot() {
        if entry.entry_type != EntryType::EntryNormal {
            borsh::from_slice::<Change>(&entry.context)?;
        } else if !entry.data.is_empty() {
            state.apply(&entry.data).with_context(|| format!("in entry {}", entry.index))?;
        }
    }
    Ok(state)
}

fn fault(path: &Path, error: &anyhow::Error) -> StorageError {
    let path = path.to_owned();
    match error.downcast_ref() {
        Some(&Unreadable::Damaged { position }) => {
            let reason = "a frame of the metadata log fails its checksum".into();
            StorageError::Damaged { path, position: position as u64, reason }
        }
        _ => StorageError::Io { path, cause: io::Error::other(format!("{error:#}")) },
    }
}

//! Reading the log of a node that is not running, without changing it.

use std::path::Path;

use ::raft::eraftpb::EntryType;
use anyhow::{Context, Result};

use super::format::Snapshot;
use super::{Change, State, files};

/// The state after every entry, committed or not. `None` if the node has never joined a cluster.
pub async fn read_state<S: State>(directory: &Path) -> Result<Option<S>> {
    let found = files::find(directory).await;
    let found = found.with_context(|| format!("cannot open the metadata log in {directory:?}"))?;
    let Some(path) = found.map(|number| files::path(directory, number)) else { return Ok(None) };
    let replaying = async {
        let store = files::read(&path).await?;
        let mut state = S::restore(Snapshot::split(&store.last_snapshot().data)?.1)?;
        for entry in store.entries_after_snapshot() {
            if entry.entry_type != EntryType::EntryNormal {
                borsh::from_slice::<Change>(&entry.context)?;
            } else if !entry.data.is_empty() {
                state.apply(&entry.data).with_context(|| format!("in entry {}", entry.index))?;
            }
        }
        anyhow::Ok(Some(state))
    };
    replaying.await.with_context(|| format!("cannot read {path:?}"))
}

//! What `hotspool check` finds in the directories of a node that is not running.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};

use crate::metadata::Image;
use crate::quorum::LOG_FOLDER;
use crate::raft::read_state;
use crate::runtime::fs;
use crate::storage::audit::{Audit, Standing};
use crate::storage::{StorageError, Store};
use crate::types::{NodeId, PartitionId};

/// Enough reads in flight to keep a disk busy.
const LOGS_READ_AT_ONCE: usize = 8;

#[derive(Debug, Default)]
pub struct Findings {
    pub partitions: usize,
    pub bytes: u64,
    pub faults: Vec<StorageError>,
    /// Each of these has ended the check of a log directory.
    pub directory_faults: Vec<StorageError>,
}

/// `advance` is told of each stretch of bytes that is done, and of how many there are in all.
pub async fn inspect(audit: &Audit, advance: impl Fn(u64, u64)) -> Result<Findings> {
    let mut findings = Findings::default();
    let image = read_image(audit).await.map_err(|fault| findings.faults.push(fault)).ok();

    let standing = |id| standing(image.as_deref(), audit.node_id, id);
    let mut stores = Vec::new();
    for replayed in audit.replay(standing).await? {
        match replayed {
            Ok(store) => stores.push(store),
            Err(fault) => findings.directory_faults.push(fault),
        }
    }
    let logs: Vec<_> = stores.iter().flat_map(Store::logs).collect();
    let bytes = logs.iter().map(|log| log.size_bytes()).sum();
    let audits = stream::iter(&logs).map(|log| log.audit(|done| advance(done, bytes)));
    findings.faults.extend(audits.buffer_unordered(LOGS_READ_AT_ONCE).concat().await);
    findings.faults.sort_by(|one, other| one.path().cmp(other.path()));
    Ok(Findings { partitions: logs.len(), bytes, ..findings })
}

async fn read_image(audit: &Audit) -> Result<Arc<Image>, StorageError> {
    let path = audit.metadata_directory.join(LOG_FOLDER);
    let image = match fs::list_dir(&path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        _ => read_state(&path).await?,
    };
    image.or_else(|| (!audit.has_joined_cluster).then(Arc::default)).ok_or_else(|| {
        let cause = io::Error::other("the metadata log is missing, so the broker will not start");
        StorageError::Io { path, cause }
    })
}

fn standing(image: Option<&Image>, node: NodeId, id: PartitionId) -> Standing<'_> {
    let Some(image) = image else { return Standing::InDoubt };
    match image.topic_by_id(id.topic).zip(image.partition(id)) {
        Some((topic, partition)) if partition.replicas.contains(&node) => {
            Standing::Held(&topic.name)
        }
        None if !image.was_deleted(id.topic) && !image.may_have_forgotten_deletions() => {
            Standing::Unknown
        }
        _ => Standing::Gone,
    }
}

/// For the simulator, in which a crash alone is no damage.
#[cfg(test)]
pub async fn expect_no_fault(directories: &[&str]) -> Result<()> {
    let audit = Audit::begin(directories.iter().map(Into::into).collect()).await?;
    let findings = inspect(&audit, |_, _| ()).await?;
    anyhow::ensure!(
        findings.faults.is_empty() && findings.directory_faults.is_empty(),
        "the check finds {findings:?}"
    );
    Ok(())
}

//! `hotspool check`.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Unsound;
use super::output::{Format, Table, count, progress_in_bytes};
use super::providers::substitute;
use super::start::read_properties;
use crate::config::BrokerConfig;
use crate::metadata::Image;
use crate::quorum::LOG_FOLDER;
use crate::raft::read_state;
use crate::runtime::linux::task;
use crate::storage::audit::{Audit, Standing, lock_file};
use crate::storage::{StorageError, Store};
use crate::types::{NodeId, PartitionId};

/// Enough reads in flight to keep a disk busy.
const LOGS_READ_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct Check {
    /// The broker's data directories, the one with the metadata log among them; or its
    /// server.properties.
    #[arg(required = true, value_name = "DIRECTORY")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let directories = self.directories()?;
        task::run_beside_shards(async move || check(directories, self.format).await)
    }

    fn directories(&self) -> Result<Vec<PathBuf>> {
        match &self.paths[..] {
            [file] if file.is_file() => {
                let (config, _) =
                    BrokerConfig::from_settings(substitute(read_properties(Some(file))?)?)?;
                let others = config.log_dirs.iter().filter(|&it| *it != config.metadata_log_dir);
                Ok([&config.metadata_log_dir].into_iter().chain(others).cloned().collect())
            }
            paths => Ok(paths.to_vec()),
        }
    }
}

async fn check(directories: Vec<PathBuf>, format: Format) -> Result<()> {
    let audit = Audit::begin(directories.clone()).await?;
    let _locks = directories.iter().map(|it| keep_brokers_out(it)).collect::<Result<Vec<_>>>()?;
    let metadata_directory = directories.iter().find(|it| it.join(LOG_FOLDER).is_dir()).context(
        "no directory that is named holds the metadata log. Name metadata.log.dir too, which by \
         default is the first of log.dirs",
    )?;
    let mut faults = Table::new(&["file", "position", "problem"]);
    let log_folder = metadata_directory.join(LOG_FOLDER);
    let image = match read_state::<Arc<Image>>(&log_folder).await {
        Ok(image) => Some(image.unwrap_or_default()),
        Err(fault) => {
            faults.add(json!([log_folder.to_string_lossy(), null, format!("{fault:#}")]));
            None
        }
    };
    let standing = |id| standing(image.as_deref(), audit.node_id, id);
    let mut stores = Vec::new();
    for store in audit.replay(metadata_directory, standing).await? {
        match store {
            Ok(store) => stores.push(store),
            Err(fault) => faults.add(row(&fault, ". Its directory was checked no further")),
        }
    }

    let logs: Vec<_> = stores.iter().flat_map(Store::logs).collect();
    let bytes = logs.iter().map(|log| log.size_bytes()).sum();
    let progress = progress_in_bytes("Checking", Some(bytes));
    let audits = stream::iter(&logs).map(|log| log.audit(|bytes| progress.inc(bytes)));
    let mut found = audits.buffer_unordered(LOGS_READ_AT_ONCE).concat().await;
    progress.finish_and_clear();
    found.sort_by(|one, other| one.path().cmp(other.path()));
    found.iter().for_each(|fault| faults.add(row(fault, "")));

    let checked = format!("{} of {}", count(logs.len(), "partition"), indicatif::HumanBytes(bytes));
    let fault_count = faults.len();
    let facts = json!({ "partitions": logs.len(), "bytes": bytes });
    format.report(&format!("Checked {checked}."), facts, vec![("faults", faults)])?;
    if fault_count > 0 {
        bail!(Unsound(format!(
            "found {}. Restore the whole directory from a backup, or start the broker and let it \
             rebuild what other brokers have replicas of",
            count(fault_count, "fault")
        )));
    }
    Ok(())
}

/// The lock is shared, so that it needs no right to write.
fn keep_brokers_out(directory: &Path) -> Result<Option<File>> {
    let path = lock_file(directory);
    let file = match File::open(&path) {
        // A backup may have left it out.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        result => result.with_context(|| format!("cannot open {path:?}"))?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => bail!(
            "a broker is using {directory:?}. Stop it first; while it runs, its scrub checks the \
             same files"
        ),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {path:?}")),
    }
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

fn row(fault: &StorageError, remark: &str) -> Value {
    let (position, problem) = match fault {
        StorageError::Io { cause, .. } => (None, cause.to_string()),
        StorageError::Damaged { position, reason, .. } => (Some(position), reason.clone()),
    };
    json!([fault.path().to_string_lossy(), position, problem + remark])
}

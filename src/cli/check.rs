//! `hotspool check`.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use clap::Args;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::Unsound;
use super::output::{Format, Table, count, progress_in_bytes};
use super::start::read_data_directories;
use crate::runtime::linux::task;
use crate::server::inspection::{Findings, inspect};
use crate::storage::StorageError;
use crate::storage::audit::{Audit, lock_file};
use crate::storage::directory::{LOCK_PATIENCE, LOCK_RETRY};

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
        let _locks =
            directories.iter().map(|it| keep_brokers_out(it)).collect::<Result<Vec<_>>>()?;
        task::run_beside_shards(async move || check(directories, self.format).await)
    }

    fn directories(&self) -> Result<Vec<PathBuf>> {
        match &self.paths[..] {
            [file] if file.is_file() => read_data_directories(Some(file)),
            paths => Ok(paths.to_vec()),
        }
    }
}

async fn check(directories: Vec<PathBuf>, format: Format) -> Result<()> {
    let (audit, progress) =
        (Audit::begin(directories).await?, progress_in_bytes("Checking", Some(0)));
    let advance = |done_bytes, total_bytes| {
        progress.set_length(total_bytes);
        progress.inc(done_bytes);
    };
    let Findings { partitions, bytes, faults: found, directory_faults } =
        inspect(&audit, advance).await?;
    progress.finish_and_clear();
    let mut faults = Table::new(&["file", "position", "problem"]);
    for fault in &directory_faults {
        faults.add(row(fault, ". Its directory was checked no further"));
    }
    found.iter().for_each(|fault| faults.add(row(fault, "")));

    let mut sentence =
        format!("Checked {} with {}.", count(partitions, "partition"), HumanBytes(bytes));
    if !audit.left_out.is_empty() {
        let ids = audit.left_out.join(", ");
        sentence +=
            &format!(" Not checked: the log directories with the ids {ids}. Name all of log.dirs.");
    }
    let fault_count = faults.len();
    let facts = json!({ "partitions": partitions, "bytes": bytes, "unchecked_directories": audit.left_out });
    format.report(&sentence, facts, vec![("faults", faults)])?;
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
    // The lock outlasts a broker that has just ended.
    let deadline = Instant::now() + LOCK_PATIENCE;
    while matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
        && Instant::now() < deadline
    {
        std::thread::sleep(LOCK_RETRY);
    }
    match file.try_lock_shared() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => bail!(
            "a broker is using {directory:?}. Stop it first; while it runs, its scrub checks the \
             same files"
        ),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {path:?}")),
    }
}

fn row(fault: &StorageError, remark: &str) -> Value {
    let (position, problem) = match fault {
        StorageError::Io { cause, .. } => (None, cause.to_string()),
        StorageError::Damaged { position, reason, .. } => (Some(position), reason.clone()),
    };
    json!([fault.path().to_string_lossy(), position, problem + remark])
}

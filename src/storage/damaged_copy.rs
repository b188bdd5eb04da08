//! The folder of a damaged replica, kept until the replica has been rebuilt.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::error::{AtPath, StorageError};
use super::folder;
use crate::runtime::{self, fs};
use crate::types::PartitionId;

/// In a log directory. It holds folders named `TOPIC_ID.PARTITION.RANDOM`.
const DAMAGED_FOLDER: &str = "damaged";

pub struct DamagedCopy {
    pub partition: PartitionId,
    path: PathBuf,
}

impl DamagedCopy {
    /// `None` if there is no such folder.
    pub(super) async fn keep(
        folder: &Path,
        partition: PartitionId,
    ) -> Result<Option<Self>, StorageError> {
        let parent = folder.with_file_name(DAMAGED_FOLDER);
        fs::ensure_dir(&parent).await.at(&parent)?;
        let PartitionId { topic, index } = partition;
        let path = parent.join(format!("{topic}.{index}.{}", runtime::random_uuid().simple()));
        match fs::rename(folder, &path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.at(folder)?,
        }
        for names in parent.ancestors().take(2) {
            fs::sync_dir(names).await.at(names)?;
        }
        tracing::info!("{folder:?} is kept as {path:?} until the replica is in sync again");
        Ok(Some(Self { partition, path }))
    }

    /// Those that earlier runs have left.
    pub async fn find_all(log_directory: &Path) -> Vec<Self> {
        let parent = log_directory.join(DAMAGED_FOLDER);
        let entries = fs::list_dir(&parent).await.unwrap_or_default();
        let copies = entries.into_iter().filter_map(|entry| {
            let mut words = entry.name.split('.');
            let (topic, index) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
            Some(Self { partition: PartitionId { topic, index }, path: parent.join(&entry.name) })
        });
        copies.collect()
    }

    pub fn delete(self) {
        folder::delete_later(self.path);
    }
}

//! What a log directory holds at start-up.
//!
//! Replay starts from the newest run in which every shard took a checkpoint, and goes through each
//! later run in turn. Those files are deleted once every shard of the new run has a checkpoint.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt, stream};

pub use super::journal::{Entry, JournalReader};
pub use super::log::SavedLog;

use super::error::{AtPath, StorageError};
use super::folder::{self, DELETED, FUTURE, FileKind, STRAY};
use super::journal::{JOURNAL_FOLDER, Mark, Name, Stream};
use super::{Store, checkpoint};
use crate::runtime::fs::{self, DirEntry};
use crate::types::{PartitionId, ShardId, TopicId};

const FOLDERS_READ_AT_ONCE: usize = 16;

pub struct Survey {
    pub(super) directory: PathBuf,
    /// The runs to replay, oldest first. The streams of one run share a partition only in
    /// different generations.
    pub runs: Vec<Vec<StoredStream>>,
    pub(super) earlier_runs: Arc<EarlierRuns>,
    /// Why the directory cannot be used.
    pub fault: Option<String>,
    new_run: u64,
    shards: usize,
}

#[derive(Clone)]
pub struct StoredStream {
    directory: PathBuf,
    stream: Stream,
    has_checkpoint: bool,
    journal_files: Vec<u64>,
}

pub(super) struct EarlierRuns {
    files: Vec<PathBuf>,
    shards_in_need: AtomicUsize,
}

impl Survey {
    pub async fn take(directory: &Path, shards: usize) -> Result<Self, StorageError> {
        let folder = directory.join(JOURNAL_FOLDER);
        // After a kill, a name may be visible and yet not durable.
        for names in [directory, &folder] {
            fs::sync_dir(names).await.at(names)?;
        }
        let entries = fs::list_dir(&folder).await.at(&folder)?;
        for entry in entries.iter().filter(|entry| entry.name.ends_with(".tmp")) {
            let path = folder.join(&entry.name);
            fs::remove_file(&path).await.at(&path)?;
        }
        Self::of(directory, &entries, shards)
    }

    /// `entries` are those of the directory's journal folder.
    pub(super) fn of(
        directory: &Path,
        entries: &[DirEntry],
        shards: usize,
    ) -> Result<Self, StorageError> {
        let folder = directory.join(JOURNAL_FOLDER);
        let mut streams = BTreeMap::new();
        let mut files = Vec::new();
        for entry in entries {
            let path = folder.join(&entry.name);
            let Some(name @ (Name::Checkpoint(stream) | Name::Journal(stream, _))) =
                Name::parse(&entry.name)
            else {
                continue;
            };
            let stored = streams.entry(stream).or_insert_with(|| StoredStream {
                directory: directory.to_owned(),
                stream,
                has_checkpoint: false,
                journal_files: Vec::new(),
            });
            match name {
                Name::Checkpoint(_) => stored.has_checkpoint = true,
                Name::Journal(_, sequence) => stored.journal_files.push(sequence),
            }
            files.push(path);
        }
        let streams: Vec<_> = streams.into_values().collect();
        let runs: Vec<_> =
            streams.chunk_by(|a, b| a.stream.run == b.stream.run).map(<[_]>::to_vec).collect();
        let is_complete = |run: &Vec<StoredStream>| {
            run.iter().filter(|stored| stored.has_checkpoint).count() == run[0].stream.shards
        };
        let Some(first) = runs.iter().rposition(is_complete) else {
            return Err(StorageError::damaged(&folder, 0, "a checkpoint file is missing"));
        };
        Ok(Self {
            directory: directory.to_owned(),
            new_run: streams.last().map_or(0, |stored| stored.stream.run) + 1,
            runs: runs[first..].to_vec(),
            earlier_runs: Arc::new(EarlierRuns { files, shards_in_need: AtomicUsize::new(shards) }),
            fault: None,
            shards,
        })
    }

    pub(super) fn of_failed(directory: &Path, shards: usize, fault: String) -> Self {
        let earlier_runs =
            Arc::new(EarlierRuns { files: Vec::new(), shards_in_need: AtomicUsize::new(shards) });
        Self {
            directory: directory.to_owned(),
            runs: Vec::new(),
            earlier_runs,
            fault: Some(fault),
            new_run: 0,
            shards,
        }
    }

    pub(super) fn new_stream(&self, shard: ShardId) -> Stream {
        Stream { run: self.new_run, shard: shard.0, shards: self.shards }
    }
}

/// Gives a new log directory an empty run, so that missing checkpoints always mean damage.
pub(super) async fn format(directory: &Path) -> Result<(), StorageError> {
    let folder = directory.join(JOURNAL_FOLDER);
    fs::ensure_dir(&folder).await.at(&folder)?;
    let path = Name::Checkpoint(Stream { run: 0, shard: 0, shards: 1 }).path(directory);
    checkpoint::write_first(&path).await.at(&path)
}

impl StoredStream {
    /// The logs in the stream's checkpoint, and a reader of the entries that follow it.
    pub async fn open(mut self) -> Result<(Vec<SavedLog>, JournalReader), StorageError> {
        let (mark, logs) = match self.has_checkpoint {
            true => checkpoint::read(&Name::Checkpoint(self.stream).path(&self.directory)).await?,
            false => (Mark::START, Vec::new()),
        };
        self.journal_files.sort_unstable();
        Ok((logs, JournalReader::new(&self.directory, self.stream, &self.journal_files, mark)?))
    }
}

impl EarlierRuns {
    pub(super) fn are_superseded(&self) -> bool {
        self.shards_in_need.load(Ordering::Acquire) == 0
    }

    pub(super) async fn release(&self) {
        if self.shards_in_need.fetch_sub(1, Ordering::AcqRel) == 1 {
            for path in &self.files {
                if let Err(error) = fs::remove_file(path).await {
                    tracing::warn!("cannot delete {path:?}: {error}");
                }
            }
        }
    }
}

/// A folder whose name is that of a partition.
pub struct FoundFolder {
    path: PathBuf,
    pub topic_name: String,
    pub index: i32,
    pub topic: Option<TopicId>,
    files: Vec<DirEntry>,
}

/// Lists the partition folders, and goes on deleting those that a stop interrupted.
pub async fn find_folders(directory: &Path) -> Result<Vec<FoundFolder>, StorageError> {
    let entries = fs::list_dir(directory).await.at(directory)?;
    let partitions = entries.into_iter().filter(|entry| entry.is_dir).filter_map(|entry| {
        let path = directory.join(&entry.name);
        if entry.name.ends_with(DELETED) || entry.name.ends_with(FUTURE) {
            folder::delete_later(path);
            return None;
        }
        let (topic_name, index) = entry.name.rsplit_once('-')?;
        Some((path, topic_name.to_owned(), index.parse().ok()?))
    });
    let reading = stream::iter(partitions).map(async |(path, topic_name, index)| {
        let topic = folder::read_topic_id(&path).await?;
        let files = fs::list_dir(&path).await.at(&path)?;
        Ok(FoundFolder { path, topic_name, index, topic, files })
    });
    reading.buffered(FOLDERS_READ_AT_ONCE).try_collect().await
}

impl FoundFolder {
    pub async fn delete(self) -> Result<(), StorageError> {
        folder::discard(&self.path).await
    }

    /// For a folder that no log accounts for. It is kept unless it is ours and holds no record.
    pub async fn set_aside(self, is_ours: bool) -> Result<(), StorageError> {
        let has_records =
            self.files.iter().any(|file| file.size > 0 && FileKind::parse(&file.name).is_some());
        if is_ours && !has_records {
            return self.delete().await;
        }
        let moved = folder::move_aside(&self.path, STRAY).await?;
        tracing::warn!(
            "{:?} holds nothing that this broker acknowledged, and is now {moved:?}",
            self.path
        );
        Ok(())
    }
}

impl Store {
    /// Checks each replayed log against its folder. `folders` are those of this shard's partitions.
    pub async fn check_folders(
        &self,
        mut folders: BTreeMap<PartitionId, FoundFolder>,
    ) -> Result<(), StorageError> {
        for log in self.logs() {
            let files = folders.remove(&log.id()).map(|folder| folder.files).unwrap_or_default();
            log.check_files(&files).await?;
        }
        for folder in folders.into_values() {
            folder.set_aside(true).await?;
        }
        Ok(())
    }
}

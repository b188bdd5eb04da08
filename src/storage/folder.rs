//! A partition's folder, in Kafka's layout.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use super::error::{AtPath, StorageError};
use crate::runtime;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::types::{Offset, PartitionId, TopicId};

const TOPIC_ID_FILE: &str = "partition.metadata";
const EPOCHS_FILE: &str = "leader-epoch-checkpoint";

/// Ends the name of a folder that is being deleted.
pub const DELETED: &str = "-delete";
/// Ends the name of a folder that is being copied from another log directory.
pub const FUTURE: &str = "-future";
/// Ends the name of a folder that has been set aside.
pub const STRAY: &str = "-stray";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    Log,
    OffsetIndex,
    TimeIndex,
}

impl FileKind {
    pub const ALL: [Self; 3] = [Self::Log, Self::OffsetIndex, Self::TimeIndex];

    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::OffsetIndex => "index",
            Self::TimeIndex => "timeindex",
        }
    }

    pub fn parse(file_name: &str) -> Option<(Offset, Self)> {
        let (base_offset, extension) = file_name.split_once('.')?;
        let kind = Self::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        (base_offset.len() == 20).then_some((Offset(base_offset.parse().ok()?), kind))
    }
}

pub struct Folder {
    pub path: PathBuf,
    topic: TopicId,
    history: AtomicU32,
}

impl Folder {
    pub fn new(log_directory: &Path, topic_name: &str, id: PartitionId) -> Self {
        let path = log_directory.join(format!("{topic_name}-{}", id.index));
        Self { path, topic: id.topic, history: AtomicU32::new(0) }
    }

    pub fn future(log_directory: &Path, PartitionId { topic, index }: PartitionId) -> Self {
        let name = format!("{topic}.{index}.{}{FUTURE}", runtime::random_uuid().simple());
        Self { path: log_directory.join(name), topic, history: AtomicU32::new(0) }
    }

    pub fn file(&self, base_offset: Offset, kind: FileKind) -> PathBuf {
        self.path.join(format!("{:020}.{}", base_offset.0, kind.extension()))
    }

    /// Only for a folder that holds nothing acknowledged yet. The first write to its first segment
    /// flushes the names in it.
    pub async fn create(&self, first_segment: Offset) -> Result<(), StorageError> {
        fs::ensure_dir(&self.path).await.at(&self.path)?;
        for kind in FileKind::ALL {
            let path = self.file(first_segment, kind);
            File::open(&path, Mode::Write).await.at(&path)?;
        }
        let path = self.path.join(TOPIC_ID_FILE);
        let text = format!("version: 0\ntopic_id: {}", self.topic);
        let file = File::open(&path, Mode::Write).await.at(&path)?;
        file.write_at(0, vec![text.into()], Flush::Yes).await.at(&path)
    }

    /// For Kafka's tools, so only when a segment is complete. The broker goes by its checkpoints.
    pub async fn write_epochs(&self, text: String) -> Result<(), StorageError> {
        let path = self.path.join(EPOCHS_FILE);
        fs::replace_file(&path, text.into()).await.at(&path)
    }

    /// Changes before any byte of the files is taken back. Readers on other shards check it.
    pub fn history(&self) -> u32 {
        self.history.load(Ordering::SeqCst)
    }

    pub fn rewrite_history(&self) {
        self.history.fetch_add(1, Ordering::SeqCst);
    }

    /// Frees the folder's name at once, and its space in the background.
    pub async fn discard(&self) -> Result<(), StorageError> {
        self.rewrite_history();
        match move_aside(&self.path, DELETED).await {
            Ok(moved) => delete_later(moved),
            Err(StorageError::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {}
            // A longer name can need a block that a full disk does not have.
            Err(error) if error.is_shortage() => {
                fs::remove_dir_all(&self.path).await.at(&self.path)?
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// `None` if the folder does not say which topic it belongs to.
pub async fn read_topic_id(folder: &Path) -> Result<Option<TopicId>, StorageError> {
    let path = folder.join(TOPIC_ID_FILE);
    let bytes = match fs::read_file(&path).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.at(&path)?,
    };
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.lines().find_map(|line| line.strip_prefix("topic_id:")?.trim().parse().ok()))
}

/// Gives a folder a new name that is unique and ends in `suffix`.
pub async fn move_aside(folder: &Path, suffix: &str) -> Result<PathBuf, StorageError> {
    const KEPT_CHARACTERS: usize = 200;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let kept = &name[..name.floor_char_boundary(KEPT_CHARACTERS)];
    let moved =
        folder.with_file_name(format!("{kept}.{}{suffix}", runtime::random_uuid().simple()));
    fs::rename(folder, &moved).await.at(folder)?;
    let parent = folder.parent().expect("a folder lies in a log directory");
    fs::sync_dir(parent).await.at(parent)?;
    Ok(moved)
}

pub fn delete_later(folder: PathBuf) {
    runtime::spawn(async move {
        if let Err(error) = fs::remove_dir_all(&folder).await {
            tracing::warn!("cannot delete {folder:?}: {error}");
        }
    });
}

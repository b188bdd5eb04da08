//! A partition's folder, in Kafka's layout.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};

use super::error::{AtPath, StorageError};
use crate::runtime;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::types::{Offset, PartitionId, TopicId};

const TOPIC_ID_FILE: &str = "partition.metadata";
const EPOCHS_FILE: &str = "leader-epoch-checkpoint";
/// Of the empty file that is named after the log's start offset.
const START_EXTENSION: &str = "start";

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
    TransactionIndex,
}

impl FileKind {
    pub const ALL: [Self; 4] =
        [Self::Log, Self::OffsetIndex, Self::TimeIndex, Self::TransactionIndex];

    /// Whether a complete segment has this file, which would be of this size.
    pub fn exists_with(self, size: u64) -> bool {
        size > 0 || self != Self::TransactionIndex
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::OffsetIndex => "index",
            Self::TimeIndex => "timeindex",
            Self::TransactionIndex => "txnindex",
        }
    }

    pub fn parse(file_name: &str) -> Option<(Offset, Self)> {
        let (base_offset, extension) = file_name.split_once('.')?;
        let kind = Self::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        Some((parse_offset(base_offset)?, kind))
    }
}

fn parse_offset(digits: &str) -> Option<Offset> {
    digits.parse().ok().filter(|_| digits.len() == 20).map(Offset)
}

/// The offset in the name of a start mark.
pub fn parse_start_mark(file_name: &str) -> Option<Offset> {
    parse_offset(file_name.strip_suffix(START_EXTENSION)?.strip_suffix('.')?)
}

/// The files of a replacement, whose names are a segment file's with a number and this added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The replacement itself, until it takes the plain name.
    Cleaned,
    /// The next, while it is being written.
    Prepared,
    /// What commits the replacement.
    Swap,
    /// The file that had the plain name.
    Deleted,
}

impl Stage {
    fn extension(self) -> &'static str {
        match self {
            Self::Cleaned => "cleaned",
            Self::Prepared => "tmp",
            Self::Swap => "swap",
            Self::Deleted => "deleted",
        }
    }

    pub fn parse(file_name: &str) -> Option<(Offset, FileKind, u64, Self)> {
        let (rest, extension) = file_name.rsplit_once('.')?;
        let (plain, number) = rest.rsplit_once('.')?;
        let (base_offset, kind) = FileKind::parse(plain)?;
        let all = [Self::Cleaned, Self::Prepared, Self::Swap, Self::Deleted];
        let stage = all.into_iter().find(|stage| stage.extension() == extension)?;
        Some((base_offset, kind, number.parse().ok()?, stage))
    }
}

pub struct Folder {
    pub path: PathBuf,
    topic: TopicId,
    history: AtomicU32,
    /// The offset that the start mark is named after, if there is one.
    marked_start: AtomicI64,
}

impl Folder {
    pub fn new(log_directory: &Path, topic_name: &str, id: PartitionId) -> Self {
        Self::at(log_directory.join(format!("{topic_name}-{}", id.index)), id.topic)
    }

    fn at(path: PathBuf, topic: TopicId) -> Self {
        Self { path, topic, history: AtomicU32::new(0), marked_start: Offset::NONE.0.into() }
    }

    pub fn future(log_directory: &Path, PartitionId { topic, index }: PartitionId) -> Self {
        let name = format!("{topic}.{index}.{}{FUTURE}", runtime::random_uuid().simple());
        Self::at(log_directory.join(name), topic)
    }

    pub fn file(&self, base_offset: Offset, kind: FileKind) -> PathBuf {
        self.path.join(format!("{:020}.{}", base_offset.0, kind.extension()))
    }

    pub fn staged_file(
        &self,
        base_offset: Offset,
        kind: FileKind,
        replacement: u64,
        stage: Stage,
    ) -> PathBuf {
        let extension = format!("{replacement}.{}", stage.extension());
        self.file(base_offset, kind).with_added_extension(extension)
    }

    pub fn start_mark(&self, offset: Offset) -> PathBuf {
        self.path.join(format!("{:020}.{START_EXTENSION}", offset.0))
    }

    /// [`Offset::NONE`] if the folder has no mark.
    pub fn marked_start(&self) -> Offset {
        Offset(self.marked_start.load(Ordering::Relaxed))
    }

    pub fn note_marked_start(&self, offset: Offset) {
        self.marked_start.store(offset.0, Ordering::Relaxed);
    }

    /// Durably.
    pub async fn mark_start(&self, offset: Offset) -> Result<(), StorageError> {
        self.ensure_start_mark().await?;
        let mark = self.start_mark(self.marked_start());
        if offset != self.marked_start() {
            fs::rename(&mark, &self.start_mark(offset)).await.at(&mark)?;
            self.note_marked_start(offset);
        }
        fs::sync_dir(&self.path).await.at(&self.path)
    }

    /// A full disk may refuse even an empty file, so it is made with the folder.
    async fn ensure_start_mark(&self) -> Result<(), StorageError> {
        if self.marked_start() == Offset::NONE {
            let path = self.start_mark(Offset(0));
            File::open(&path, Mode::Write).await.at(&path)?;
            self.note_marked_start(Offset(0));
        }
        Ok(())
    }

    /// Only for a folder that holds nothing acknowledged yet. The first write to its first segment
    /// flushes the names in it.
    pub async fn create(&self, first_segment: Offset) -> Result<(), StorageError> {
        fs::ensure_dir(&self.path).await.at(&self.path)?;
        for kind in FileKind::ALL.into_iter().filter(|kind| kind.exists_with(0)) {
            let path = self.file(first_segment, kind);
            File::open(&path, Mode::Write).await.at(&path)?;
        }
        self.ensure_start_mark().await?;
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
        self.note_marked_start(Offset::NONE);
        discard(&self.path).await
    }
}

pub async fn discard(folder: &Path) -> Result<(), StorageError> {
    match move_aside(folder, DELETED).await {
        Ok(moved) => delete_later(moved),
        Err(StorageError::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {}
        // A longer name can need a block that a full disk does not have.
        Err(error) if error.is_shortage() && error.path() == folder => {
            fs::remove_dir_all(folder).await.at(folder)?
        }
        // If it has been renamed, the next start deletes it.
        Err(error) => return Err(error),
    }
    Ok(())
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

pub async fn remove_if_present(path: &Path) -> Result<(), StorageError> {
    match fs::remove_file(path).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.at(path),
    }
}

pub fn delete_later(folder: PathBuf) {
    runtime::spawn(async move {
        if let Err(error) = fs::remove_dir_all(&folder).await {
            tracing::warn!("cannot delete {folder:?}: {error}");
        }
    });
}

//! Replaying the data directories of a broker that is not running, as a start would, but into memory
//! alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, ensure};

use super::directory::LOCK_FILE;
use super::error::{AtPath, StorageError};
use super::folder::read_topic_id;
use super::identity::Identity;
use super::journal::JOURNAL_FOLDER;
use super::recovery::Survey;
use super::{Cache, Home, Placements, Store, Tuning};
use crate::runtime;
use crate::runtime::fs::{self, Flush};
use crate::types::limits::MIN_SHARD_MEMORY_BYTES;
use crate::types::{NodeId, PartitionId, ShardId, TopicId};

/// It shapes only entries that replay makes in memory, so any will do.
const INDEX_INTERVAL_BYTES: u64 = 4096;

/// What the metadata says of a partition that a journal mentions.
pub enum Standing<'a> {
    /// This broker has a replica of it. The name is its topic's.
    Held(&'a str),
    /// It has been deleted, or has moved to other brokers.
    Gone,
    Unknown,
    /// The metadata cannot be read, so the partition is checked if it has a folder.
    InDoubt,
}

/// Some or all of one broker's data directories.
pub struct Audit {
    pub node_id: NodeId,
    pub metadata_directory: PathBuf,
    /// Whether there must be a metadata log.
    pub has_joined_cluster: bool,
    /// The ids of the broker's log directories that were not named.
    pub left_out: Vec<String>,
    directories: Vec<PathBuf>,
    ids: Vec<String>,
}

pub fn lock_file(directory: &Path) -> PathBuf {
    directory.join(LOCK_FILE)
}

impl Audit {
    /// The one with the metadata log must be among them.
    pub async fn begin(directories: Vec<PathBuf>) -> anyhow::Result<Self> {
        let (mut node, mut ids, mut metadata) = (None, Vec::new(), None);
        for path in &directories {
            let identity = Identity::read(path).await?.with_context(|| {
                format!("{path:?} is not a data directory of Hotspool. Name those in log.dirs")
            })?;
            let (node_id, id) = (identity.node_id, identity.directory_id.clone());
            ensure!(
                *node.get_or_insert(node_id) == node_id,
                "{path:?} and {:?} belong to different brokers. Check one broker at a time",
                directories[0]
            );
            ensure!(!ids.contains(&id), "{path:?} is named twice, or is a copy of another");
            if id == identity.metadata_directory {
                metadata = Some((path.clone(), identity));
            }
            ids.push(id);
        }
        let (metadata_directory, identity) = metadata.context(
            "no directory that is named holds the metadata log. Name metadata.log.dir too, which \
             by default is the first of log.dirs",
        )?;
        Ok(Self {
            node_id: identity.node_id,
            metadata_directory,
            has_joined_cluster: !identity.cluster_id.is_empty(),
            left_out: identity.log_directories.into_iter().filter(|id| !ids.contains(id)).collect(),
            directories,
            ids,
        })
    }

    /// The logs of each log directory, or why its journal cannot be replayed.
    pub async fn replay<'a>(
        &self,
        standing: impl Fn(PartitionId) -> Standing<'a>,
    ) -> anyhow::Result<Vec<Result<Store, StorageError>>> {
        let metadata_directory = &self.metadata_directory;
        let present = self.ids.iter().map(|id| Some(id.as_str().into())).collect();
        let placements = match Placements::load(metadata_directory, present, Vec::new()).await {
            Ok(placements) => placements,
            Err(fault) => return Ok(vec![Err(fault)]),
        };
        // Replay takes from the heap what the cache lacks.
        let cache = Rc::new(Cache::new(Tuning::for_shard(MIN_SHARD_MEMORY_BYTES, 1))?);
        let mut stores = Vec::new();
        for (place, directory) in self.directories.iter().enumerate() {
            let entries = fs::list_dir(directory).await.at(directory)?;
            let is_for_metadata_alone = directory == metadata_directory
                && self.directories.len() > 1
                && entries
                    .iter()
                    .filter(|entry| entry.is_dir)
                    .all(|entry| entry.name != JOURNAL_FOLDER && !entry.name.contains('-'));
            if is_for_metadata_alone {
                continue;
            }
            let mut folder_names = BTreeMap::new();
            for entry in entries.iter().filter(|entry| entry.is_dir) {
                if let Some((name, index)) = entry.name.rsplit_once('-')
                    && index.parse::<i32>().is_ok()
                    && let Some(topic) = read_topic_id(&directory.join(&entry.name)).await?
                {
                    folder_names.insert(topic, name);
                }
            }
            let name_of = |id: PartitionId| match standing(id) {
                _ if ![Home::Unknown, Home::In(place)].contains(&placements.home(id)) => Ok(None),
                Standing::Held(name) => Ok(Some(name)),
                Standing::Gone => Ok(None),
                Standing::InDoubt => Ok(folder_names.get(&id.topic).copied()),
                Standing::Unknown => Err(unknown_topic(directory, id.topic)),
            };
            stores.push(replay(directory, cache.clone(), name_of).await);
        }
        Ok(stores)
    }
}

fn unknown_topic(directory: &Path, topic: TopicId) -> StorageError {
    let reason = format!("it holds the topic {topic}, which the metadata log does not know");
    StorageError::damaged(&directory.join(JOURNAL_FOLDER), 0, reason)
}

/// The store is never started, so it writes nothing.
async fn replay<'a>(
    directory: &Path,
    cache: Rc<Cache>,
    name_of: impl Fn(PartitionId) -> Result<Option<&'a str>, StorageError>,
) -> Result<Store, StorageError> {
    let folder = directory.join(JOURNAL_FOLDER);
    let survey = Survey::of(directory, &fs::list_dir(&folder).await.at(&folder)?, 1)?;
    let store = Store::new(&survey, ShardId(0), cache, Flush::No);
    let log_of = |id| match store.log(id) {
        Some(log) => Ok(Some(log)),
        None => name_of(id).map(|name| name.map(|name| store.add_log(id, name))),
    };
    let now_ms = runtime::wall_clock_ms();
    for mut streams in survey.runs {
        let mut restores = true;
        // As at a start, a stream is read again while it has entries of a later generation.
        while !streams.is_empty() {
            for stream in std::mem::take(&mut streams) {
                let (saved, mut journal) = stream.clone().open().await?;
                for saved in saved.into_iter().filter(|_| restores) {
                    if let Some(log) = log_of(saved.partition())? {
                        log.restore(saved);
                    }
                }
                let mut is_done = true;
                while let Some(entries) = journal.read_file().await? {
                    for entry in entries {
                        if let Some(log) = log_of(entry.partition())? {
                            is_done &= log.replay(&entry, INDEX_INTERVAL_BYTES, now_ms)?;
                        }
                    }
                }
                streams.extend((!is_done).then_some(stream));
            }
            restores = false;
            store.logs().iter().for_each(|log| log.enter_next_generation());
        }
    }
    Ok(store)
}

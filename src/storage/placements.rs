//! Which log directory holds each replica, kept beside the metadata log.
//!
//! It tells what a failed directory held, and writing it is the moment at which a move takes effect:
//! whatever another directory holds of a partition is ignored. So a replica's first home may be
//! saved late, but a new home counts only once it is saved. With one directory there is no file.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::error::{AtPath, StorageError};
use crate::runtime::fs;
use crate::types::limits::MAX_PREFERRED_LOG_DIRS;
use crate::types::{PartitionId, TopicId};

const FILE: &str = "replica.placements";
const FIRST_LINE: &str = "version 1";

pub type DirectoryId = Arc<str>;

pub struct Placements {
    path: PathBuf,
    /// In the order of `log.dirs`. `None` where no directory of this broker could be read.
    present: Vec<Option<DirectoryId>>,
    missing: Vec<DirectoryId>,
    state: Mutex<State>,
    writing: futures::lock::Mutex<()>,
}

#[derive(Default)]
struct State {
    homes: BTreeMap<PartitionId, DirectoryId>,
    /// Where replicas have been asked to be.
    destinations: BTreeMap<PartitionId, DirectoryId>,
    /// For replicas that are not here yet, by topic name. It is not saved.
    preferred: BTreeMap<(String, i32), usize>,
    unsaved: bool,
    /// A write has failed, so that the file may hold either its old contents or its new.
    in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Unknown,
    /// A place in `log.dirs`.
    In(usize),
    Missing,
    Abandoned,
}

impl Placements {
    pub(super) async fn load(
        metadata_directory: &Path,
        present: Vec<Option<DirectoryId>>,
        missing: Vec<DirectoryId>,
    ) -> Result<Self, StorageError> {
        let path = metadata_directory.join(FILE);
        let state = match fs::read_file(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => State::default(),
            result => parse(&result.at(&path)?).ok_or_else(|| {
                StorageError::damaged(&path, 0, "it fails its checksum, or needs a newer Hotspool")
            })?,
        };
        Ok(Self { path, present, missing, state: Mutex::new(state), writing: Default::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    fn locate(&self, id: &DirectoryId) -> Home {
        match self.present.iter().position(|present| present.as_ref() == Some(id)) {
            Some(place) => Home::In(place),
            None if self.missing.contains(id) => Home::Missing,
            None => Home::Abandoned,
        }
    }

    fn id_of(&self, place: usize) -> DirectoryId {
        self.present[place].clone().expect("a directory that works has an id")
    }

    /// Whether the directory may hold replicas. One that is foreign or abandoned does not.
    pub fn is_ours(&self, place: usize) -> bool {
        self.present[place].is_some()
    }

    /// The ids, joined by commas, that an operator would have to abandon to be rid of a directory.
    pub fn suspects(&self, place: usize) -> String {
        self.present[place].as_deref().map_or_else(|| self.missing.join(","), String::from)
    }

    pub fn lacks_directory(&self) -> bool {
        !self.missing.is_empty()
    }

    pub fn home(&self, id: PartitionId) -> Home {
        self.state().homes.get(&id).map_or(Home::Unknown, |directory| self.locate(directory))
    }

    pub fn homes(&self) -> Vec<(PartitionId, Home)> {
        self.state().homes.iter().map(|(&id, directory)| (id, self.locate(directory))).collect()
    }

    /// Does nothing if the replica has a home.
    pub fn note_first_home(&self, id: PartitionId, place: usize) {
        let mut state = self.state();
        if self.present.len() > 1 && !state.homes.contains_key(&id) {
            state.homes.insert(id, self.id_of(place));
            state.unsaved = true;
        }
    }

    pub fn forget_topics(&self, deleted: &[TopicId]) {
        let State { homes, destinations, .. } = &mut *self.state();
        for placed in [homes, destinations] {
            for &topic in deleted {
                let all = PartitionId { topic, index: 0 }..=PartitionId { topic, index: i32::MAX };
                placed.extract_if(all, |_, _| true).for_each(drop);
            }
        }
    }

    pub fn destination(&self, id: PartitionId) -> Option<usize> {
        match self.locate(self.state().destinations.get(&id)?) {
            Home::In(place) => Some(place),
            _ => None,
        }
    }

    pub fn moving(&self) -> Vec<PartitionId> {
        self.state().destinations.keys().copied().collect()
    }

    pub fn set_destination(&self, id: PartitionId, place: usize) {
        let mut state = self.state();
        state.destinations.insert(id, self.id_of(place));
        state.unsaved = true;
    }

    pub fn end_move(&self, id: PartitionId) {
        let mut state = self.state();
        state.unsaved |= state.destinations.remove(&id).is_some();
    }

    pub fn prefer(&self, topic_name: &str, index: i32, place: usize) {
        let preferred = &mut self.state().preferred;
        if preferred.len() >= MAX_PREFERRED_LOG_DIRS {
            preferred.pop_first();
        }
        preferred.insert((topic_name.to_owned(), index), place);
    }

    pub fn take_preferred(&self, topic_name: &str, index: i32) -> Option<usize> {
        self.state().preferred.remove(&(topic_name.to_owned(), index))
    }

    /// Once this is true the broker must stop.
    pub fn is_in_doubt(&self) -> bool {
        self.state().in_doubt
    }

    /// Saves all that is unsaved, together with new homes. After an error they are not in force.
    pub async fn save(
        self: &std::sync::Arc<Self>,
        new_homes: &[(PartitionId, usize)],
    ) -> Result<(), StorageError> {
        // In a task of its own, since a caller that is dropped would free the lock in mid-write.
        let (placements, new_homes) = (self.clone(), new_homes.to_vec());
        let (sender, receiver) = futures::channel::oneshot::channel();
        crate::runtime::spawn(async move { drop(sender.send(placements.write(&new_homes).await)) });
        receiver.await.expect("the task lives as long as its shard")
    }

    async fn write(&self, new_homes: &[(PartitionId, usize)]) -> Result<(), StorageError> {
        let _writing = self.writing.lock().await;
        let new_homes: Vec<_> =
            new_homes.iter().map(|&(id, place)| (id, self.id_of(place))).collect();
        let text = {
            let mut state = self.state();
            if !std::mem::take(&mut state.unsaved) && new_homes.is_empty() {
                return Ok(());
            }
            let mut homes = state.homes.clone();
            homes.extend(new_homes.iter().cloned());
            render(&homes, &state.destinations)
        };
        let result = fs::replace_file(&self.path, text.into()).await.at(&self.path);
        let mut state = self.state();
        match &result {
            Ok(()) => state.homes.extend(new_homes),
            Err(error) => {
                state.unsaved = true;
                if !error.is_shortage() {
                    tracing::error!("{error}");
                    state.in_doubt = true;
                }
            }
        }
        result
    }
}

type Placed = BTreeMap<PartitionId, DirectoryId>;

fn render(homes: &Placed, destinations: &Placed) -> String {
    let mut text = format!("{FIRST_LINE}\n");
    for (word, placed) in [("in", homes), ("to", destinations)] {
        for (PartitionId { topic, index }, directory) in placed {
            writeln!(text, "{topic} {index} {word} {directory}").expect("a string takes any text");
        }
    }
    format!("{text}crc {}\n", crc_fast::crc32_iscsi(text.as_bytes()))
}

fn parse(bytes: &[u8]) -> Option<State> {
    let (text, crc) = str::from_utf8(bytes).ok()?.rsplit_once("crc ")?;
    let mut lines = text.lines();
    if crc.trim().parse() != Ok(crc_fast::crc32_iscsi(text.as_bytes()))
        || lines.next()? != FIRST_LINE
    {
        return None;
    }
    let mut state = State::default();
    for line in lines {
        let [topic, index, word, directory] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let placed = if word == "in" { &mut state.homes } else { &mut state.destinations };
        let id = PartitionId { topic: topic.parse().ok()?, index: index.parse().ok()? };
        placed.insert(id, directory.into());
    }
    Some(state)
}

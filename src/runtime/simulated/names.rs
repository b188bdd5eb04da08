//! A disk's directories: as look-ups see them, and as a power cut may leave them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    File(usize),
    Directory(usize),
}

/// A directory and a name in it.
pub type Place = (usize, String);

/// Its edits land together or not at all.
struct Change {
    serial: u64,
    edits: Vec<(Place, Option<Node>)>,
    flushed: bool,
}

#[derive(Default)]
pub struct Names {
    visible: BTreeMap<Place, Node>,
    durable: BTreeMap<Place, Node>,
    changes: Vec<Change>,
}

/// Also the working directory.
pub const ROOT: usize = 0;

const MAX_NAME_BYTES: usize = 255;

fn apply(names: &mut BTreeMap<Place, Node>, change: &Change) {
    for (place, node) in &change.edits {
        match node {
            Some(node) => names.insert(place.clone(), *node),
            None => names.remove(place),
        };
    }
}

impl Names {
    pub fn get(&self, place: &Place) -> Option<Node> {
        self.visible.get(place).copied()
    }

    pub fn find(&self, path: &Path) -> io::Result<Node> {
        path.components().try_fold(Node::Directory(ROOT), |node, component| {
            match (node, component) {
                (_, Component::RootDir | Component::CurDir) => Ok(node),
                (Node::File(_), _) => Err(ErrorKind::NotADirectory.into()),
                (Node::Directory(directory), name) => {
                    let name = name.as_os_str().to_string_lossy().into_owned();
                    self.get(&(directory, name)).ok_or(ErrorKind::NotFound.into())
                }
            }
        })
    }

    pub fn find_directory(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// Where the path's last name is, or would be.
    pub fn place(&self, path: &Path) -> io::Result<Place> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::AlreadyExists)?;
        if name.len() > MAX_NAME_BYTES {
            return Err(ErrorKind::InvalidFilename.into());
        }
        Ok((self.find_directory(parent)?, name.to_string_lossy().into_owned()))
    }

    pub fn list(&self, directory: usize) -> impl Iterator<Item = (&str, Node)> {
        let names = self.visible.range((directory, String::new())..(directory + 1, String::new()));
        names.map(|((_, name), node)| (name.as_str(), *node))
    }

    pub fn change(&mut self, serial: u64, edits: Vec<(Place, Option<Node>)>) {
        let change = Change { serial, edits, flushed: false };
        apply(&mut self.visible, &change);
        self.changes.push(change);
    }

    pub fn flush(&mut self, directory: usize, before_serial: u64) {
        for change in self.changes.iter_mut().filter(|change| change.serial < before_serial) {
            change.flushed |= change.edits.iter().any(|((parent, _), _)| *parent == directory);
        }
        let settled = self.changes.iter().take_while(|change| change.flushed).count();
        self.changes.drain(..settled).for_each(|change| apply(&mut self.durable, &change));
    }

    /// Any changes may be lost, except that those to one name keep their order. Returns how many.
    pub fn cut_power(&mut self, random: &mut Rng) -> u64 {
        let luck = [0.0, 0.5, 0.9][random.usize(..3)];
        let mut changed_later = BTreeSet::new();
        for Change { edits, flushed, .. } in self.changes.iter_mut().rev() {
            let places = edits.iter().map(|(place, _)| place);
            *flushed |= random.f32() < luck || places.clone().any(|at| changed_later.contains(at));
            if *flushed {
                changed_later.extend(places);
            }
        }
        let (landed, lost): (Vec<_>, Vec<_>) =
            self.changes.drain(..).partition(|change| change.flushed);
        landed.iter().for_each(|change| apply(&mut self.durable, change));
        self.visible = self.durable.clone();
        lost.len() as u64
    }
}

//! A file system and its page cache. Each call is one instant; `fs` spreads them over time.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use fastrand::Rng;

use super::contents::{BLOCK, Contents, Edit, Part, blocks_of};
use super::names::{Names, Node, ROOT};
use crate::runtime::fs::{DirEntry, Mode, Space};

const UNLIMITED_BYTES: u64 = 1 << 40;

/// Counts of what has happened to a disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub refusals_for_space: u64,
    pub injected_errors: u64,
    pub lost_blocks: u64,
    pub torn_blocks: u64,
    pub garbled_blocks: u64,
    pub lost_names: u64,
}

#[derive(Default)]
struct Inode {
    /// Its latest name, for messages.
    path: PathBuf,
    contents: Contents,
    /// The page cache may hold the blocks below this one.
    cached_blocks: u64,
    blocks_in_flight: Vec<Range<u64>>,
    lock: Weak<()>,
}

impl Inode {
    fn check_not_cached(&self, block: u64) {
        let Self { path, cached_blocks, .. } = self;
        assert!(block >= *cached_blocks, "direct write to cached block {block} of {path:?}");
    }
}

type WriteWatcher = Box<dyn FnMut(&Path, u64, &[Bytes])>;
type ReadWatcher = Box<dyn FnMut(&Path, Range<u64>)>;
type OpenRefuser = Box<dyn FnMut(&Path) -> bool>;

pub struct Disk {
    random: Rng,
    names: Names,
    files: Vec<Inode>,
    last_directory: usize,
    /// Orders the changes, so that a flush covers only those made before it began.
    next_serial: u64,
    capacity_bytes: Option<u64>,
    failure_rate: f32,
    broken_directory: Option<PathBuf>,
    activity: Activity,
    torn_files: Vec<PathBuf>,
    write_watcher: WriteWatcher,
    read_watcher: ReadWatcher,
    lacks_descriptor: OpenRefuser,
}

/// What a test can do to a disk.
impl Disk {
    /// Whatever needs a block beyond the capacity fails with ENOSPC.
    pub fn set_capacity_bytes(&mut self, capacity: Option<u64>) {
        self.capacity_bytes = capacity;
    }

    /// This share of writes and flushes fails with EIO.
    pub fn set_failure_rate(&mut self, rate: f32) {
        self.failure_rate = rate;
    }

    /// Every call on a path under it fails, and every write to a file there that is open.
    pub fn set_broken_directory(&mut self, directory: Option<PathBuf>) {
        self.broken_directory = directory;
    }

    /// The opens that it chooses fail with EMFILE.
    pub fn refuse_opens(&mut self, is_refused: impl FnMut(&Path) -> bool + 'static) {
        self.lacks_descriptor = Box::new(is_refused);
    }

    /// Flips a bit on the device, unseen by the kernel.
    pub fn decay(&mut self, path: &Path, position: u64) -> io::Result<()> {
        let (file, serial) = (file_number(self.names.find(path)?)?, self.take_serial());
        let bytes = vec![self.read_direct(file, position..position + 1)?[0] ^ 1].into();
        let (parts, contents) = (vec![Part { position, bytes }], &mut self.files[file].contents);
        contents.change(serial, Edit::Write { parts, direct: true });
        contents.flush(serial..serial + 1);
        Ok(())
    }

    /// Shows the watcher the path, position and pieces of each write as it begins.
    pub fn watch_writes(&mut self, watcher: impl FnMut(&Path, u64, &[Bytes]) + 'static) {
        self.write_watcher = Box::new(watcher);
    }

    pub fn watch_reads(&mut self, watcher: impl FnMut(&Path, Range<u64>) + 'static) {
        self.read_watcher = Box::new(watcher);
    }

    /// The files in which power cuts have torn or garbled a block.
    pub fn torn_files(&self) -> &[PathBuf] {
        &self.torn_files
    }

    pub fn activity(&self) -> Activity {
        self.activity
    }

    pub fn used_bytes(&self) -> u64 {
        self.blocks_under(Node::Directory(ROOT)) * BLOCK
    }

    /// A whole file. It leaves the page cache as it is.
    pub fn peek(&self, path: &Path) -> io::Result<Bytes> {
        let contents = &self.files[file_number(self.names.find(path)?)?].contents;
        Ok(contents.read(0..contents.size()))
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        let entries = self.names.list(self.names.find_directory(path)?).map(|(name, node)| {
            let is_dir = matches!(node, Node::Directory(_));
            DirEntry { name: name.into(), is_dir, size: self.size(node) }
        });
        Ok(entries.collect())
    }
}

pub(super) fn file_number(node: Node) -> io::Result<usize> {
    match node {
        Node::File(file) => Ok(file),
        Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
    }
}

/// What the kernel does to it.
impl Disk {
    pub(super) fn new(random: Rng) -> Self {
        Self {
            random,
            names: Names::default(),
            files: Vec::new(),
            last_directory: ROOT,
            next_serial: 0,
            capacity_bytes: None,
            failure_rate: 0.0,
            broken_directory: None,
            activity: Activity::default(),
            torn_files: Vec::new(),
            write_watcher: Box::new(|_, _, _| ()),
            read_watcher: Box::new(|_, _| ()),
            lacks_descriptor: Box::new(|_| false),
        }
    }

    pub(super) fn take_serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial
    }

    fn blocks_under(&self, node: Node) -> u64 {
        match node {
            Node::File(file) => self.files[file].contents.occupied_blocks(),
            Node::Directory(directory) => {
                1 + self.names.list(directory).map(|(_, node)| self.blocks_under(node)).sum::<u64>()
            }
        }
    }

    pub(super) fn space(&self, path: &Path) -> io::Result<Space> {
        self.names.find(path)?;
        let total_bytes = self.capacity_bytes.unwrap_or(UNLIMITED_BYTES);
        Ok(Space { total_bytes, available_bytes: total_bytes.saturating_sub(self.used_bytes()) })
    }

    fn free_blocks(&self) -> u64 {
        let free = |capacity: u64| capacity.saturating_sub(self.used_bytes()) / BLOCK;
        self.capacity_bytes.map_or(u64::MAX, free)
    }

    fn refuse_for_space<T>(&mut self) -> io::Result<T> {
        self.activity.refusals_for_space += 1;
        Err(ErrorKind::StorageFull.into())
    }

    pub(super) fn check_not_broken(&self, path: &Path) -> io::Result<()> {
        match self.broken_directory.as_ref().is_some_and(|broken| path.starts_with(broken)) {
            true => Err(io::Error::other("an injected I/O error")),
            false => Ok(()),
        }
    }

    fn roll_for_failure(&mut self) -> io::Result<()> {
        if self.random.f32() >= self.failure_rate {
            return Ok(());
        }
        self.activity.injected_errors += 1;
        Err(io::Error::other("an injected I/O error"))
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<()> {
        let place = self.names.place(path)?;
        if self.names.get(&place).is_some() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        // A new file needs a block only if its directory has to grow.
        if self.free_blocks() == 0 && (matches!(node, Node::Directory(_)) || self.random.bool()) {
            return self.refuse_for_space();
        }
        let serial = self.take_serial();
        self.names.change(serial, vec![(place, Some(node))]);
        Ok(())
    }

    pub(super) fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        self.last_directory += 1;
        self.create(path, Node::Directory(self.last_directory))
    }

    pub(super) fn open(&mut self, path: &Path, mode: Mode) -> io::Result<Node> {
        if (self.lacks_descriptor)(path) {
            return Err(io::Error::from_raw_os_error(24));
        }
        match self.names.find(path) {
            found if matches!(mode, Mode::Read | Mode::DirectRead) => found,
            Ok(node) => file_number(node).map(Node::File),
            Err(_) => {
                let node = Node::File(self.files.len());
                self.create(path, node)?;
                self.files.push(Inode { path: path.into(), ..Inode::default() });
                Ok(node)
            }
        }
    }

    /// Fails unless the node could give way to a directory, or to a file.
    fn check_removable(&self, node: Node, as_directory: bool) -> io::Result<()> {
        match node {
            Node::File(_) if as_directory => Err(ErrorKind::NotADirectory.into()),
            Node::Directory(_) if !as_directory => Err(ErrorKind::IsADirectory.into()),
            Node::Directory(directory) if self.names.list(directory).next().is_some() => {
                Err(ErrorKind::DirectoryNotEmpty.into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn remove(&mut self, path: &Path, as_directory: bool) -> io::Result<()> {
        self.check_removable(self.names.find(path)?, as_directory)?;
        let serial = self.take_serial();
        self.names.change(serial, vec![(self.names.place(path)?, None)]);
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (node, target) = (self.names.find(from)?, self.names.place(to)?);
        if let Some(replaced) = self.names.get(&target).filter(|replaced| *replaced != node) {
            self.check_removable(replaced, matches!(node, Node::Directory(_)))?;
        }
        if let Node::File(file) = node {
            self.files[file].path = to.into();
        }
        let serial = self.take_serial();
        self.names.change(serial, vec![(self.names.place(from)?, None), (target, Some(node))]);
        Ok(())
    }

    pub(super) fn try_lock(&mut self, file: usize) -> Option<Arc<()>> {
        let lock = &mut self.files[file].lock;
        let taken = (lock.strong_count() == 0).then(|| Arc::new(()))?;
        *lock = Arc::downgrade(&taken);
        Some(taken)
    }

    pub(super) fn size(&self, node: Node) -> u64 {
        file_number(node).map_or(BLOCK, |file| self.files[file].contents.size())
    }

    pub(super) fn read(&mut self, file: usize, range: Range<u64>) -> io::Result<Bytes> {
        let Inode { path, contents, cached_blocks, .. } = &mut self.files[file];
        (self.read_watcher)(path, range.clone());
        // Read-ahead may go as far as the file does.
        *cached_blocks = contents.size().div_ceil(BLOCK).max(*cached_blocks);
        self.read_direct(file, range)
    }

    pub(super) fn read_direct(&self, file: usize, range: Range<u64>) -> io::Result<Bytes> {
        let contents = &self.files[file].contents;
        if range.end > contents.size() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(contents.read(range))
    }

    pub(super) fn begin_write(&mut self, file: usize, range: Range<u64>, pieces: &[Bytes]) {
        let Inode { path, blocks_in_flight, .. } = &mut self.files[file];
        let blocks = blocks_of(range.clone());
        let overlaps = |other: &Range<u64>| other.start < blocks.end && blocks.start < other.end;
        assert!(!blocks_in_flight.iter().any(overlaps), "two writes in flight: {range:?} {path:?}");
        blocks_in_flight.push(blocks);
        (self.write_watcher)(path, range.start, pieces);
    }

    pub(super) fn end_write(&mut self, file: usize, range: Range<u64>) {
        self.files[file].blocks_in_flight.retain(|blocks| *blocks != blocks_of(range.clone()));
    }

    /// Returns the change's serial number. Part of a write that fails may land all the same.
    pub(super) fn write(
        &mut self,
        file: usize,
        mut parts: Vec<Part>,
        direct: bool,
    ) -> io::Result<u64> {
        let mut result = self.roll_for_failure().and(self.check_not_broken(&self.files[file].path));
        if result.is_err() {
            parts.truncate(self.random.usize(..=parts.len()));
        }
        let (free_blocks, contents) = (self.free_blocks(), &self.files[file].contents);
        let mut growing = (0..parts.len()).filter(|&index| {
            let position = parts[index].position;
            (index == 0 || position.is_multiple_of(BLOCK)) && !contents.occupies(position / BLOCK)
        });
        if let Some(first_refused) = growing.nth(free_blocks as usize) {
            parts.truncate(first_refused);
            result = self.refuse_for_space();
        }
        let serial = self.take_serial();
        let inode = &mut self.files[file];
        match parts.first().zip(parts.last()) {
            Some((first, _)) if direct => inode.check_not_cached(first.position / BLOCK),
            Some((_, last)) => {
                inode.cached_blocks = inode.cached_blocks.max(last.end().div_ceil(BLOCK));
            }
            None => {}
        }
        inode.contents.change(serial, Edit::Write { parts, direct });
        result.map(|()| serial)
    }

    pub(super) fn set_size(&mut self, file: usize, size: u64) {
        let serial = self.take_serial();
        let inode = &mut self.files[file];
        inode.cached_blocks = inode.cached_blocks.min(size.div_ceil(BLOCK));
        inode.contents.change(serial, Edit::Resize(size));
    }

    pub(super) fn allocate(&mut self, file: usize, size: u64) -> io::Result<()> {
        let (contents, blocks) = (&self.files[file].contents, size.div_ceil(BLOCK));
        let needed = (0..blocks).filter(|&block| !contents.occupies(block)).count() as u64;
        if needed > self.free_blocks() {
            return self.refuse_for_space();
        }
        if size > contents.size() {
            self.set_size(file, size);
        }
        self.files[file].contents.reserve(blocks);
        Ok(())
    }

    pub(super) fn flush(&mut self, node: Node, serials: Range<u64>) -> io::Result<()> {
        let result = self.roll_for_failure();
        match (node, &result) {
            (Node::File(file), Ok(())) => self.files[file].contents.flush(serials),
            (Node::File(file), Err(_)) => {
                self.files[file].contents.fail_flush(serials, &mut self.random);
            }
            (Node::Directory(directory), Ok(())) => self.names.flush(directory, serials.end),
            (Node::Directory(_), Err(_)) => {}
        }
        result
    }

    pub(super) fn cut_power(&mut self) {
        self.activity.lost_names += self.names.cut_power(&mut self.random);
        let tears = |activity: Activity| activity.torn_blocks + activity.garbled_blocks;
        for inode in &mut self.files {
            let earlier_tears = tears(self.activity);
            inode.contents.cut_power(&mut self.random, &mut self.activity);
            if tears(self.activity) > earlier_tears {
                self.torn_files.push(inode.path.clone());
            }
            inode.cached_blocks = 0;
            inode.blocks_in_flight.clear();
            inode.lock = Weak::new();
        }
    }
}

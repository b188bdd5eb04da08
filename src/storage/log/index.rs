//! A segment's sparse offset and time indexes, in Kafka's formats.

use std::ops::Range;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{Buf, BufMut};

use crate::runtime::fs::{File, Mode};
use crate::runtime::prefetch;
use crate::storage::error::{AtPath, StorageError};
use crate::storage::whole_blocks;

/// A search reads this many entries at once, rather than probing among them.
const ENTRIES_PER_READ: u64 = 1024;

/// A visit reads this many entries, and then twice as many each time.
const FIRST_ENTRIES_VISITED: u64 = 64;
const MOST_ENTRIES_VISITED: u64 = 8192;

pub trait Entry: Copy {
    const BYTES: u64;
    fn put(self, output: &mut Vec<u8>);
    fn get(input: &[u8]) -> Self;
}

/// Where the batch with this last offset begins. Offsets count from the segment's base offset.
#[derive(Clone, Copy)]
pub struct OffsetEntry {
    pub last_offset: u32,
    pub position: u32,
}

/// The largest timestamp so far, and the last offset of the first batch that has it.
#[derive(Clone, Copy)]
pub struct TimeEntry {
    pub timestamp: i64,
    pub last_offset: u32,
}

impl Entry for OffsetEntry {
    const BYTES: u64 = 8;

    fn put(self, output: &mut Vec<u8>) {
        output.put_u32(self.last_offset);
        output.put_u32(self.position);
    }

    fn get(mut input: &[u8]) -> Self {
        Self { last_offset: input.get_u32(), position: input.get_u32() }
    }
}

impl Entry for TimeEntry {
    const BYTES: u64 = 12;

    fn put(self, output: &mut Vec<u8>) {
        output.put_i64(self.timestamp);
        output.put_u32(self.last_offset);
    }

    fn get(mut input: &[u8]) -> Self {
        Self { timestamp: input.get_i64(), last_offset: input.get_u32() }
    }
}

/// The first `written` bytes are in the file, and the rest here. Part of the checkpoint's format.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Index {
    pub written: u64,
    pub unwritten: Vec<u8>,
}

pub struct Split<E> {
    pub count: u64,
    pub below: Option<E>,
    pub above: Option<E>,
}

impl Index {
    pub fn size(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    #[inline]
    pub fn warm(&self) {
        self.unwritten.last().into_iter().for_each(prefetch);
    }

    pub fn push(&mut self, entry: impl Entry) {
        entry.put(&mut self.unwritten);
    }

    /// How much of the index belongs in its file.
    pub fn due(&self, closed: bool) -> u64 {
        if closed { self.size() } else { whole_blocks(self.size()) }
    }

    /// The index as it is once its file holds `written` bytes.
    pub fn after_writing(&self, written: u64) -> Self {
        Self { written, unwritten: self.unwritten[(written - self.written) as usize..].to_vec() }
    }

    /// The index cut to the entries that are `kept`, and the last of those.
    pub async fn cut<E: Entry>(
        &self,
        path: &Path,
        kept: impl Fn(E) -> bool,
    ) -> Result<(Self, Option<E>), StorageError> {
        let Split { count, below, .. } = self.search(path, kept).await?;
        let written = whole_blocks(count * E::BYTES);
        let unwritten = self.read(path, &mut None, written..count * E::BYTES).await?;
        Ok((Self { written, unwritten }, below))
    }

    /// Finds where the entries stop being `before` the goal.
    pub async fn search<E: Entry>(
        &self,
        path: &Path,
        before: impl Fn(E) -> bool,
    ) -> Result<Split<E>, StorageError> {
        let mut file = None;
        let (mut below, mut above) = (None, None);
        let mut open = 0..self.size() / E::BYTES;
        while !open.is_empty() {
            let middle = open.start.midpoint(open.end);
            let few = open.end - open.start <= ENTRIES_PER_READ;
            let probed = if few { open.clone() } else { middle..middle + 1 };
            let range = probed.start * E::BYTES..probed.end * E::BYTES;
            let bytes = self.read(path, &mut file, range).await?;
            let entries: Vec<E> = bytes.chunks_exact(E::BYTES as usize).map(E::get).collect();
            let (earlier, later) =
                entries.split_at(entries.partition_point(|&entry| before(entry)));
            if let Some(&entry) = earlier.last() {
                (below, open.start) = (Some(entry), probed.start + earlier.len() as u64);
            }
            if let Some(&entry) = later.first() {
                (above, open.end) = (Some(entry), probed.start + earlier.len() as u64);
            }
        }
        Ok(Split { count: open.start, below, above })
    }

    /// Hands over the entries from the first that is not `before` the goal, for as long as `take`
    /// asks for more. The file is not read if the goal lies in memory.
    pub async fn visit<E: Entry>(
        &self,
        path: &Path,
        before: impl Fn(E) -> bool,
        mut take: impl FnMut(E) -> bool,
    ) -> Result<(), StorageError> {
        let in_file = self.written.div_ceil(E::BYTES);
        let in_memory = self.unwritten.get((in_file * E::BYTES - self.written) as usize..);
        let in_memory = in_memory.unwrap_or_default().chunks_exact(E::BYTES as usize);
        let mut next = match in_memory.take_while(|&bytes| before(E::get(bytes))).count() as u64 {
            0 if in_file > 0 => self.search(path, before).await?.count,
            skipped => in_file + skipped,
        };
        let (mut file, mut at_once) = (None, FIRST_ENTRIES_VISITED);
        while next * E::BYTES < self.size() {
            let range = next * E::BYTES..self.size().min((next + at_once) * E::BYTES);
            let bytes = self.read(path, &mut file, range).await?;
            if !bytes.chunks_exact(E::BYTES as usize).map(E::get).all(&mut take) {
                break;
            }
            (next, at_once) = (next + at_once, MOST_ENTRIES_VISITED.min(2 * at_once));
        }
        Ok(())
    }

    async fn read(
        &self,
        path: &Path,
        file: &mut Option<File>,
        range: Range<u64>,
    ) -> Result<Vec<u8>, StorageError> {
        let mut bytes = read_part(path, file, range.start..range.end.min(self.written)).await?;
        let in_memory = |position: u64| position.saturating_sub(self.written) as usize;
        bytes.extend_from_slice(&self.unwritten[in_memory(range.start)..in_memory(range.end)]);
        Ok(bytes)
    }
}

/// Reads bytes that the file is known to hold. It is opened only if there are any.
pub async fn read_part(
    path: &Path,
    file: &mut Option<File>,
    range: Range<u64>,
) -> Result<Vec<u8>, StorageError> {
    if range.is_empty() {
        return Ok(Vec::new());
    }
    let file = match file {
        Some(file) => file,
        None => file.insert(File::open(path, Mode::Read).await.at(path)?),
    };
    Ok(file.read_at(range.start, (range.end - range.start) as usize).await.at(path)?.into())
}

#[test]
fn a_search_finds_its_place_among_more_entries_than_one_read_takes() {
    const COUNT: u32 = 5 * ENTRIES_PER_READ as u32;
    futures::FutureExt::now_or_never(async {
        let mut index = Index::default();
        (0..COUNT).for_each(|it| index.push(OffsetEntry { last_offset: it, position: it }));
        for goal in 0..=COUNT {
            let is_before = |entry: OffsetEntry| entry.position < goal;
            let found = index.search(Path::new(""), is_before).await.unwrap();
            assert_eq!(found.count, u64::from(goal));
            assert_eq!(found.below.map(|it| it.position), goal.checked_sub(1));
            assert_eq!(found.above.map(|it| it.position), (goal < COUNT).then_some(goal));
        }
    })
    .expect("an index in memory needs no read");
}

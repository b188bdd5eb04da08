//! The aborted transactions of a log, each kept with the segment that holds its marker, in Kafka's
//! `.txnindex`.

use std::ops::Range;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{Buf, BufMut};
use kafka_protocol::ResponseError;

use super::index::{Entry, Index};
use super::reader::{Goal, SegmentReader};
use super::{EndedBy, Log, Records};
use crate::storage::error::StorageError;
use crate::storage::folder::FileKind;
use crate::types::{Offset, ProducerId};

/// How many of a segment's longest transactions stay in memory.
const LONGEST_KEPT: usize = 16;

/// Part of the checkpoint's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct AbortedTransaction {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    /// Its marker's.
    pub last_offset: Offset,
    /// No transaction that ends later begins before this.
    pub(super) stable_offset: Offset,
}

impl AbortedTransaction {
    fn span(&self) -> i64 {
        self.last_offset - self.first_offset
    }

    fn overlaps(&self, offsets: &Range<Offset>) -> bool {
        self.last_offset >= offsets.start && self.first_offset < offsets.end
    }

    /// Entries can be taken out of such a sum again, without reading the others.
    pub(super) fn add_to(self, checksum: u32) -> u32 {
        let mut bytes = Vec::with_capacity(Self::BYTES as usize);
        self.put(&mut bytes);
        checksum.wrapping_add(crc_fast::crc32_iscsi(&bytes))
    }
}

impl Entry for AbortedTransaction {
    const BYTES: u64 = 34;

    fn put(self, output: &mut Vec<u8>) {
        let version = 0;
        output.put_i16(version);
        output.put_i64(self.producer_id.0);
        for offset in [self.first_offset, self.last_offset, self.stable_offset] {
            output.put_i64(offset.0);
        }
    }

    fn get(mut input: &[u8]) -> Self {
        let _version = input.get_i16();
        Self {
            producer_id: ProducerId(input.get_i64()),
            first_offset: Offset(input.get_i64()),
            last_offset: Offset(input.get_i64()),
            stable_offset: Offset(input.get_i64()),
        }
    }
}

/// Those of one segment. Part of the checkpoint's format.
///
/// The entries are in the order of their markers, so a look-up has to read on past its range for
/// as far as a transaction may be long. Keeping the longest apart makes that short.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct AbortedIndex {
    pub entries: Index,
    /// Every transaction that begins before this had ended when the segment began.
    pub oldest_open_offset: Offset,
    /// The sum of the entries' checksums, since Kafka's format has none.
    pub checksum: u32,
    longest: Vec<AbortedTransaction>,
    /// No other is longer. Zero if there is no other.
    usual_span: i64,
    /// Every marker lies before this.
    end_offset: Offset,
}

impl AbortedIndex {
    pub fn new(oldest_open_offset: Offset) -> Box<Self> {
        Box::new(Self { oldest_open_offset, ..Self::default() })
    }

    pub fn push(&mut self, aborted: AbortedTransaction) {
        self.entries.push(aborted);
        self.checksum = aborted.add_to(self.checksum);
        self.end_offset = aborted.last_offset + 1;
        let place = self.longest.partition_point(|longer| longer.span() > aborted.span());
        self.longest.insert(place, aborted);
        if let Some(shortest) = self.longest.drain(LONGEST_KEPT.min(self.longest.len())..).next() {
            self.usual_span = self.usual_span.max(shortest.span());
        }
    }

    /// The index as it is once its file holds `written` bytes.
    pub fn after_writing(&self, written: u64) -> Box<Self> {
        let (entries, longest) = (self.entries.after_writing(written), self.longest.clone());
        Box::new(Self { entries, longest, ..*self })
    }

    /// The index without the markers from `end` on.
    pub async fn cut(
        mut self: Box<Self>,
        path: &Path,
        end: Offset,
    ) -> Result<Box<Self>, StorageError> {
        let is_kept = |aborted: AbortedTransaction| aborted.last_offset < end;
        let forget = |aborted: AbortedTransaction| {
            self.checksum = self.checksum.wrapping_sub(aborted.add_to(0));
            true
        };
        self.entries.visit(path, is_kept, forget).await?;
        self.entries = self.entries.cut(path, is_kept).await?.0;
        self.longest.retain(|&aborted| is_kept(aborted));
        self.end_offset = self.end_offset.min(end);
        Ok(self)
    }

    /// Hands over every entry, and fails if they are not those that were written.
    pub async fn read_all(
        &self,
        path: &Path,
        mut take: impl FnMut(AbortedTransaction),
    ) -> Result<(), StorageError> {
        let mut checksum = 0;
        let take = |aborted: AbortedTransaction| {
            checksum = aborted.add_to(checksum);
            take(aborted);
            true
        };
        self.entries.visit(path, |_| false, take).await?;
        check_sum(path, checksum, self.checksum)
    }
}

pub fn check_sum(path: &Path, found: u32, written: u32) -> Result<(), StorageError> {
    let damage = || StorageError::damaged(path, 0, "the entries fail their checksum");
    (found == written).then_some(()).ok_or_else(damage)
}

impl Log {
    /// Like [`Self::read`], with the aborted transactions that have batches among the records.
    pub async fn read_committed(
        &self,
        offset: Offset,
        stable_offset: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<(Records, Vec<AbortedTransaction>), ResponseError> {
        loop {
            let before = self.layout_version();
            let records = self.read(offset, stable_offset, max_bytes, at_least_one).await?;
            if records.bytes == 0 || self.state.borrow().transactions.is_none() {
                return Ok((records, Vec::new()));
            }
            let finding = async {
                let Some(end) = self.end_of_read(offset, &records).await? else { return Ok(None) };
                self.aborted_between(offset, end.min(stable_offset)).await.map(Some)
            };
            let aborted = Box::pin(finding).await;
            if self.layout_version().0 != before.0 {
                return Err(ResponseError::NotLeaderOrFollower);
            } else if self.layout_version() == before
                && let Some(aborted) = aborted?
            {
                return Ok((records, aborted));
            }
        }
    }

    /// Retention and compaction may remove the entries of records that have already been read. This
    /// changes then, and its first part when the log is cut.
    pub(super) fn layout_version(&self) -> (u32, Offset, u64) {
        let state = self.state.borrow();
        (self.folder.history(), state.first_base_offset(), state.last_replacement)
    }

    /// The offset of the first batch after these records. `None` if their segment has gone.
    async fn end_of_read(
        &self,
        offset: Offset,
        records: &Records,
    ) -> Result<Option<Offset>, ResponseError> {
        let found = (self.state.borrow().segments_from(offset).next())
            .map(|segment| (SegmentReader::new(self, segment), segment.end_offset()));
        let Some((mut reader, mut end)) = found else { return Ok(None) };
        if records.ended_by != EndedBy::Limit {
            return Ok(Some(end));
        }
        let reading = async {
            let position = reader.seek(Goal::Offset(offset)).await?.start + records.bytes as u64;
            let next = reader.scan(position, |header, _| {
                end = header.base_offset;
                true
            });
            next.await
        };
        let result = reading.await;
        if reader.await_successor().await {
            return Ok(None);
        }
        self.judge(&reader, result).map(|_| Some(end))
    }

    /// Those that begin before `to` and end at or after `from`, in the order of their markers. `to`
    /// is not past the last stable offset.
    pub async fn aborted_between(
        &self,
        from: Offset,
        to: Offset,
    ) -> Result<Vec<AbortedTransaction>, ResponseError> {
        let (mut found, mut left) = (Vec::new(), from..to);
        while let Some((reader, path, index)) = self.next_index_to_read(&mut left, &mut found) {
            let count_before = found.len();
            let wanted = index.wanted.clone();
            let take = |aborted: AbortedTransaction| {
                found.extend(Some(aborted).filter(|aborted| aborted.overlaps(&wanted)));
                aborted.stable_offset < to && aborted.last_offset < to + index.usual_span
            };
            let is_earlier = |aborted: AbortedTransaction| aborted.last_offset < wanted.start;
            let result = index.entries.visit(&path, is_earlier, take).await;
            if reader.await_successor().await {
                found.truncate(count_before);
                left.start = wanted.start;
            } else {
                self.judge(&reader, result)?;
            }
        }
        found.sort_by_key(|aborted| aborted.last_offset);
        found.dedup();
        Ok(found)
    }

    /// Takes what memory holds of the segments from `left.start` on, up to one whose entries have
    /// to be read. `left` then starts after that one.
    fn next_index_to_read(
        &self,
        left: &mut Range<Offset>,
        found: &mut Vec<AbortedTransaction>,
    ) -> Option<(SegmentReader<'_>, std::path::PathBuf, Reading)> {
        let state = self.state.borrow();
        for segment in state.segments_from(left.start) {
            let (index, base_offset) = (&segment.aborted, segment.summary.base_offset);
            if index.oldest_open_offset >= left.end {
                break;
            }
            found.extend(index.longest.iter().filter(|aborted| aborted.overlaps(left)));
            let usual_span = index.usual_span;
            if usual_span > 0
                && index.end_offset > left.start
                && base_offset < left.end + usual_span
            {
                let reading =
                    Reading { entries: index.entries.clone(), wanted: left.clone(), usual_span };
                left.start = segment.end_offset();
                let path = self.folder.file(base_offset, FileKind::TransactionIndex);
                return Some((SegmentReader::new(self, segment), path, reading));
            }
        }
        None
    }
}

/// What a look-up needs of one segment's index.
struct Reading {
    entries: Index,
    wanted: Range<Offset>,
    usual_span: i64,
}

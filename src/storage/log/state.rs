//! A log's contents in memory. Appending and replaying change them by the same steps.

use borsh::{BorshDeserialize, BorshSerialize};
use uuid::Uuid;

use super::Cleaning;
use super::epochs::Epochs;
use super::producers::{Producer, Producers};
use super::segment::{SavedSegment, Segment};
use super::tail::CachedBatch;
use super::transactions::Transactions;
use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime::ChunkPool;
use crate::types::{Offset, PartitionId, ProducerId, TopicId};

pub struct State {
    /// Rises when the log's history is rewritten, so that older journal entries no longer apply,
    /// and when it changes shards.
    pub generation: u32,
    /// In the first segment, and perhaps inside a batch.
    pub start_offset: Offset,
    pub next_offset: Offset,
    pub active: Segment,
    pub closed: Vec<Segment>,
    /// How many of the closed segments are complete on disk. They become so in order.
    pub sealed: usize,
    pub last_replacement: u64,
    pub cleaning: Cleaning,
    /// Whether it has been compacted, or copied from a log that had.
    pub may_have_gaps: bool,
    /// Compaction has removed nothing for the sake of a record from this offset on.
    pub superseding_end: Offset,
    pub epochs: Epochs,
    pub producers: Producers,
    /// `None` until the log has had one.
    pub transactions: Option<Box<Transactions>>,
}

/// A log as a checkpoint holds it. The order of the fields is the format.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct SavedLog {
    topic: u128,
    index: i32,
    pub(super) generation: u32,
    start_offset: Offset,
    next_offset: Offset,
    pub(super) high_watermark: Offset,
    active: SavedSegment,
    closed: Vec<SavedSegment>,
    sealed: u32,
    last_replacement: u64,
    cleaning: Cleaning,
    may_have_gaps: bool,
    superseding_end: Offset,
    epochs: Epochs,
    producers: Vec<(ProducerId, Producer)>,
    transactions: Option<Box<Transactions>>,
}

impl SavedLog {
    pub fn partition(&self) -> PartitionId {
        PartitionId { topic: TopicId(Uuid::from_u128(self.topic)), index: self.index }
    }
}

impl State {
    pub fn new(start_offset: Offset, now_ms: i64) -> Self {
        Self {
            generation: 0,
            start_offset,
            next_offset: start_offset,
            active: Segment::new(start_offset, now_ms),
            closed: Vec::new(),
            sealed: 0,
            last_replacement: 0,
            cleaning: Cleaning::default(),
            may_have_gaps: false,
            superseding_end: Offset(0),
            epochs: Epochs::default(),
            producers: Producers::default(),
            transactions: None,
        }
    }

    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.closed.iter().chain([&self.active])
    }

    pub fn first_base_offset(&self) -> Offset {
        self.closed.first().unwrap_or(&self.active).summary.base_offset
    }

    /// Counts the active segment as the one after the closed ones.
    pub fn place_of(&self, offset: Offset) -> usize {
        if offset >= self.active.summary.base_offset {
            return self.closed.len();
        }
        self.closed
            .partition_point(|segment| segment.summary.base_offset <= offset)
            .saturating_sub(1)
    }

    /// The segment that holds `offset`, and the offset at which it ends.
    pub fn segment_at(&self, offset: Offset) -> (&Segment, Offset) {
        let place = self.place_of(offset);
        (self.closed.get(place).unwrap_or(&self.active), self.end_of(place))
    }

    /// Where the next segment begins, or the log ends.
    pub fn end_of(&self, place: usize) -> Offset {
        match place < self.closed.len() {
            true => self.closed.get(place + 1).unwrap_or(&self.active).summary.base_offset,
            false => self.next_offset,
        }
    }

    /// Those with a batch that reaches `offset`.
    pub fn segments_from(&self, offset: Offset) -> impl Iterator<Item = &Segment> {
        let segments = self.closed[self.place_of(offset)..].iter().chain([&self.active]);
        segments.filter(move |segment| segment.summary.size > 0 && segment.end_offset() > offset)
    }

    pub fn segment_at_mut(&mut self, offset: Offset) -> &mut Segment {
        let place = self.place_of(offset);
        self.closed.get_mut(place).unwrap_or(&mut self.active)
    }

    pub fn roll(&mut self, now_ms: i64) {
        self.active.index_max_timestamp();
        let mut next = Segment::new(self.next_offset, now_ms);
        next.aborted.oldest_open_offset = self.oldest_open_offset();
        self.closed.push(std::mem::replace(&mut self.active, next));
    }

    /// After a gap that no index spans, the new segment begins at the batch itself.
    pub fn roll_for(&mut self, header: &BatchHeader, now_ms: i64) {
        if self.active.summary.size > 0 {
            self.roll(now_ms);
        }
        if !self.active.can_index(header) {
            (self.next_offset, self.may_have_gaps) = (header.base_offset, true);
            self.roll(now_ms);
        }
    }

    /// Puts a batch's bytes in the tail. [`Self::note`] follows.
    #[inline]
    pub fn keep(
        &mut self,
        header: &BatchHeader,
        encoded: &[u8; HEADER_BYTES],
        body: &[u8],
        pool: &ChunkPool,
    ) {
        let last_offset = self.active.relative(header.last_offset());
        let batch = CachedBatch { last_offset, position: self.active.summary.size as u32 };
        self.active.tail.append(
            self.active.relative(header.base_offset),
            batch,
            encoded,
            body,
            pool,
        );
    }

    /// Takes account of a batch at the end of the active segment. `body` matters only for a marker,
    /// which is too small to skip the journal.
    #[inline]
    pub fn note(
        &mut self,
        header: &BatchHeader,
        body: &[u8],
        index_interval_bytes: u64,
        now_ms: i64,
    ) {
        self.active.note(header, index_interval_bytes);
        self.active.summary.last_append_ms = now_ms;
        self.may_have_gaps |= header.base_offset > self.next_offset;
        match header.is_in_transaction() {
            true => self.note_transactional(header, body, now_ms),
            false => self.producers.note(header, now_ms),
        }
        if self.epochs.latest() < Some(header.leader_epoch) {
            self.epochs.begin(header.leader_epoch, header.base_offset);
        }
        self.next_offset = header.last_offset() + 1;
    }

    /// The log as it is now or, with `written_out`, as it will be once all that is due is on disk.
    pub fn save(&self, id: PartitionId, high_watermark: Offset, written_out: bool) -> SavedLog {
        let save = |segment: &Segment, closed| {
            segment.save(if written_out { segment.due(closed) } else { segment.on_disk() })
        };
        SavedLog {
            topic: id.topic.0.as_u128(),
            index: id.index,
            generation: self.generation,
            start_offset: self.start_offset,
            next_offset: self.next_offset,
            high_watermark,
            active: save(&self.active, false),
            closed: self.closed.iter().map(|segment| save(segment, true)).collect(),
            sealed: if written_out { self.closed.len() } else { self.sealed } as u32,
            last_replacement: self.last_replacement,
            cleaning: self.cleaning,
            may_have_gaps: self.may_have_gaps,
            superseding_end: self.superseding_end,
            epochs: self.epochs.clone(),
            producers: self.producers.save(),
            transactions: self.transactions.clone(),
        }
    }
}

impl From<SavedLog> for State {
    fn from(saved: SavedLog) -> Self {
        Self {
            generation: saved.generation,
            start_offset: saved.start_offset,
            next_offset: saved.next_offset,
            active: saved.active.into(),
            closed: saved.closed.into_iter().map(Segment::from).collect(),
            sealed: saved.sealed as usize,
            last_replacement: saved.last_replacement,
            cleaning: saved.cleaning,
            may_have_gaps: saved.may_have_gaps,
            superseding_end: saved.superseding_end,
            epochs: saved.epochs,
            producers: Producers::restore(saved.producers),
            transactions: saved.transactions,
        }
    }
}

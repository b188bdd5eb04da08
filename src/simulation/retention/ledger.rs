//! What was written to a partition that deletes or compacts, and what may therefore be missing.

use std::collections::BTreeMap;

use bytes::Bytes;
use harness::{Batch, Record};

use crate::simulation::history::{Violation, require};

pub const SEGMENT_BYTES: usize = 12_000;
/// Longer than any clock jumps ahead.
pub const RETENTION_MS: i64 = 3 * 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    OnRequest,
    ByAge,
    BySize(usize),
    Compact,
    CompactAndOnRequest,
}

impl Policy {
    pub fn compacts(self) -> bool {
        matches!(self, Self::Compact | Self::CompactAndOnRequest)
    }
}

/// What a consumer makes of a compacted partition: each key's offset and value.
pub type Table = BTreeMap<Bytes, (i64, Bytes)>;

#[derive(Clone)]
pub struct Sent {
    pub batch: Batch,
    pub size_bytes: usize,
    /// Whether its timestamps are past the retention on every clock. Otherwise they are on none.
    pub is_expired: bool,
}

/// One producer sends one batch at a time, so every offset is known in advance.
pub struct Ledger {
    pub policy: Policy,
    /// By base offset. The last may not have been acknowledged.
    batches: BTreeMap<i64, Sent>,
    pub acknowledged_end: i64,
    /// The largest offset that DeleteRecords has been given.
    pub asked_start: i64,
    /// The largest that it has confirmed, and an epoch from which every leader must know that.
    pub confirmed_start: (i64, i32),
}

impl Ledger {
    pub fn new(policy: Policy) -> Self {
        let (batches, acknowledged_end, asked_start, confirmed_start) = Default::default();
        Self { policy, batches, acknowledged_end, asked_start, confirmed_start }
    }

    pub fn note_sent(&mut self, sent: Sent) {
        self.batches.insert(self.acknowledged_end, sent);
    }

    pub fn note_acknowledged(&mut self, base_offset: i64) -> Result<(), Violation> {
        let (due, sent) = (self.acknowledged_end, self.batches[&self.acknowledged_end].clone());
        let count = i64::from(sent.batch.record_count);
        require!(NothingLost, base_offset >= due, "offset {base_offset} is given out again");
        // A replica that began after a batch had expired cannot know its retry.
        let may_repeat = sent.is_expired && (base_offset - due) % count == 0;
        require!(NothingDoubled, base_offset == due || may_repeat, "{base_offset} follows {due}");
        for base in (due..=base_offset).step_by(count as usize) {
            self.batches.insert(base, sent.clone());
        }
        self.acknowledged_end = base_offset + count;
        Ok(())
    }

    fn records_from(&self, start: i64) -> impl Iterator<Item = (i64, &Record)> {
        let first = self.batches.range(..=start).next_back().map_or(0, |(&base, _)| base);
        let batches = self.batches.range(first..);
        let records = batches.flat_map(|(&base, sent)| (base..).zip(&sent.batch.records));
        records.filter(move |&(offset, _)| offset >= start)
    }

    fn bytes_from(&self, start: i64) -> usize {
        self.batches.range(start..).map(|(_, sent)| sent.size_bytes).sum()
    }

    /// The batches that reach past what DeleteRecords was given, and begin before `start`.
    fn retired(&self, start: i64) -> impl Iterator<Item = &Sent> {
        let batches = self.batches.range(..start).filter(move |&(&base, sent)| {
            start > self.asked_start && base + i64::from(sent.batch.record_count) > self.asked_start
        });
        batches.map(|(_, sent)| sent)
    }

    pub fn check_start(&self, start: i64) -> Result<(), Violation> {
        let is_allowed = match self.policy {
            _ if start <= self.asked_start => true,
            Policy::ByAge => self.retired(start).all(|sent| sent.is_expired),
            Policy::BySize(limit) => self.bytes_from(start) >= limit,
            _ => false,
        };
        let Self { policy, asked_start, .. } = self;
        require!(
            OnlyDueRecordsGo,
            is_allowed,
            "under {policy:?}, a log starts at {start}, and {asked_start} was asked for"
        );
        Ok(())
    }

    /// Whether no whole segment from `start` on can be due.
    pub fn has_deleted_enough(&self, start: i64) -> bool {
        let from_start = self.batches.range(start..).map(|(_, sent)| sent);
        // A record that was deleted on request still keeps its segment by its age.
        let before = self.batches.range(..start).rev().map(|(_, sent)| sent);
        let mut behind = before.scan(0, |bytes, sent| {
            (std::mem::replace(bytes, *bytes + sent.size_bytes) < SEGMENT_BYTES).then_some(sent)
        });
        let is_all_expired =
            behind.all(|sent| sent.is_expired) && from_start.clone().all(|sent| sent.is_expired);
        start >= self.confirmed_start.0
            && match self.policy {
                Policy::ByAge if is_all_expired => start == self.acknowledged_end,
                Policy::ByAge => {
                    let expired = from_start.take_while(|sent| sent.is_expired);
                    expired.map(|sent| sent.size_bytes).sum::<usize>() < SEGMENT_BYTES
                }
                Policy::BySize(limit) => self.bytes_from(start) < limit + SEGMENT_BYTES,
                _ => true,
            }
    }

    /// A consumer that asked for `from` has been given this batch next. Returns whether it has
    /// missed a key's last tombstone.
    pub fn check_read(&self, from: i64, batch: &Batch) -> Result<bool, Violation> {
        let mut lacks_tombstone = false;
        let read =
            batch.records.iter().map(|it| (batch.base_offset + i64::from(it.offset_delta), it));
        let mut read = read.filter(|&(offset, _)| offset >= from).peekable();
        for (offset, sent) in self.records_from(from).take_while(|it| it.0 < batch.next_offset()) {
            if let Some((_, found)) = read.next_if(|&(found, _)| found == offset) {
                require!(NothingLost, found == sent, "offset {offset} holds {found:?}");
                continue;
            }
            let is_replaced = self.records_from(offset + 1).any(|(_, later)| later.key == sent.key);
            let may_go = self.policy.compacts() && (is_replaced || sent.value.is_none());
            require!(OnlyDueRecordsGo, may_go, "offset {offset} is missing, with {:?}", sent.key);
            lacks_tombstone |= !is_replaced;
        }
        let may_repeat = self.batches.last_key_value().is_some_and(|(_, sent)| sent.is_expired);
        let invented = read.next().map(|(offset, _)| offset);
        require!(NothingInvented, invented.is_none() || may_repeat, "a record at {invented:?}");
        Ok(lacks_tombstone)
    }

    pub fn table_from(&self, start: i64) -> Table {
        let mut table = Table::new();
        self.records_from(start).for_each(|(offset, record)| apply(&mut table, offset, record));
        table
    }
}

pub fn apply(table: &mut Table, offset: i64, record: &Record) {
    let key = record.key.clone().expect("every record has a key");
    match &record.value {
        Some(value) => table.insert(key, (offset, value.clone())),
        None => table.remove(&key),
    };
}

//! All that was ever written to a partition, and what a reader may find of it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use harness::{Batch, Record};

/// The topic's settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub compacts: bool,
    pub delete_retention_ms: i64,
    pub min_lag_ms: i64,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Open,
    /// Also what was written outside a transaction.
    Committed,
    Aborted,
}

pub struct Written {
    /// With the base offset that it was given.
    pub batch: Batch,
    pub standing: Standing,
    pub sent_ms: i64,
    /// At most, with the markers before the next batch, and even if it is rewritten.
    pub stored_bytes: usize,
}

/// One replica's log, from its start to the high watermark.
#[derive(Default)]
pub struct Reading {
    pub start_offset: i64,
    pub stable_offset: i64,
    pub end_offset: i64,
    pub batches: Vec<Batch>,
    /// The offsets that a consumer with `read_committed` hands to its application.
    pub delivered: Vec<i64>,
    pub finished_ms: i64,
}

#[derive(Default)]
pub struct Model {
    pub policy: Policy,
    /// By base offset.
    pub written: BTreeMap<i64, Written>,
    /// By DeleteRecords.
    pub deleted_before: i64,
}

fn records(batch: &Batch) -> impl Iterator<Item = (i64, &Record)> {
    batch.records.iter().map(|record| (batch.base_offset + i64::from(record.offset_delta), record))
}

pub fn is_marker(batch: &Batch) -> bool {
    batch.flags & Batch::CONTROL != 0
}

impl Reading {
    pub fn records(&self) -> impl Iterator<Item = (i64, &Record)> {
        let data = self.batches.iter().filter(|batch| !is_marker(batch));
        data.flat_map(records).filter(|&(offset, _)| offset >= self.start_offset)
    }

    pub fn offsets(&self) -> Vec<i64> {
        self.records().map(|(offset, _)| offset).collect()
    }

    /// As a consumer does: a producer's batches are skipped from the first offset of a transaction
    /// that the reply lists as aborted, up to that producer's next abort marker.
    pub fn deliver(&mut self, from: i64, batches: &[Batch], mut aborted: Vec<(i64, i64)>) {
        let mut skipped = BTreeSet::new();
        for batch in batches {
            let begun = aborted.extract_if(.., |&mut (_, first)| first < batch.next_offset());
            skipped.extend(begun.map(|(producer, _)| producer));
            if is_marker(batch) {
                if batch.records.iter().any(|marker| marker.key.as_deref() == Some(&[0; 4])) {
                    skipped.remove(&batch.producer_id);
                }
            } else if !skipped.contains(&batch.producer_id) {
                let offsets = records(batch).map(|(offset, _)| offset);
                self.delivered
                    .extend(offsets.filter(|offset| (from..self.stable_offset).contains(offset)));
            }
        }
    }
}

impl Model {
    /// Is told of every attempt, since one whose reply is lost has been written too.
    pub fn note_marker(&mut self) {
        const MARKER_BYTES: usize = 90;
        if let Some(last) = self.written.values_mut().next_back() {
            last.stored_bytes += MARKER_BYTES;
        }
    }

    pub fn end_transaction(&mut self, producer: i64, outcome: Standing) {
        for written in self.written.values_mut() {
            if written.batch.producer_id == producer && written.standing == Standing::Open {
                written.standing = outcome;
            }
        }
    }

    pub fn records(&self) -> impl Iterator<Item = (i64, &Record, &Written)> {
        let batches = self.written.values();
        batches.flat_map(|it| records(&it.batch).map(move |(offset, record)| (offset, record, it)))
    }

    /// The offset of each key's last committed record in a range.
    pub fn latest(&self, from: i64, to: i64) -> BTreeMap<&Bytes, (i64, &Record)> {
        let committed = self.records().filter(|&(offset, _, written)| {
            (from..to).contains(&offset) && written.standing == Standing::Committed
        });
        committed.filter_map(|(at, record, _)| Some((record.key.as_ref()?, (at, record)))).collect()
    }

    /// No pass reaches an open transaction, or a record that is younger than the minimum lag.
    fn untouchable_from(&self, reading: &Reading) -> i64 {
        let untouchable = self.written.values().find(|written| {
            let is_young =
                reading.finished_ms - written.batch.max_timestamp < self.policy.min_lag_ms;
            let is_open = written.standing == Standing::Open;
            (is_young || is_open) && written.batch.base_offset >= reading.start_offset
        });
        let offset = untouchable.map_or(i64::MAX, |written| written.batch.base_offset);
        if self.policy.compacts { offset } else { 0 }
    }

    pub fn check(&self, reading: &Reading) {
        self.check_nothing_is_invented(reading);
        self.check_start(reading);
        self.check_nothing_is_lost(reading);
        self.check_what_is_delivered(reading);
    }

    /// Each batch is one that was written, with its offsets, sequences and codec, less some records.
    fn check_nothing_is_invented(&self, reading: &Reading) {
        assert!(reading.batches.is_sorted_by(|one, next| one.next_offset() <= next.base_offset));
        for batch in reading.batches.iter().filter(|batch| !is_marker(batch)) {
            let original = &self.written[&batch.base_offset].batch;
            let identity = |it: &Batch| {
                let is_transactional = it.flags & Batch::TRANSACTIONAL != 0;
                (it.last_offset_delta, it.producer_id, it.base_sequence, is_transactional)
            };
            assert_eq!(identity(batch), identity(original));
            assert!(batch.records.is_empty() || batch.codec.id() == original.codec.id());
            assert!(batch.records.is_sorted_by(|one, next| one.offset_delta < next.offset_delta));
            for record in &batch.records {
                assert_eq!(record, &original.records[record.offset_delta as usize]);
            }
            let newest = batch.records.iter().map(|record| record.timestamp).max();
            assert!(newest.is_none_or(|newest| newest == batch.max_timestamp));
        }
    }

    fn check_start(&self, reading: &Reading) {
        let Policy { retention_ms, retention_bytes, .. } = self.policy;
        let latest = self.latest(0, i64::MAX);
        let mut later_bytes = 0;
        for written in self.written.values().rev() {
            let deleted = records(&written.batch)
                .filter(|(offset, _)| (self.deleted_before..reading.start_offset).contains(offset));
            for (offset, record) in deleted {
                // Had compaction removed it first, retention would know nothing of its time.
                let may_be_compacted = self.policy.compacts
                    && (written.standing == Standing::Aborted
                        || record.value.is_none()
                        || latest
                            .get(record.key.as_ref().unwrap())
                            .is_some_and(|it| it.0 > offset));
                let is_old =
                    retention_ms.is_some_and(|it| reading.finished_ms - record.timestamp > it);
                let is_surplus = retention_bytes.is_some_and(|limit| later_bytes >= limit);
                assert!(is_old || is_surplus || may_be_compacted, "retention took offset {offset}");
            }
            later_bytes += written.stored_bytes;
        }
    }

    fn check_nothing_is_lost(&self, reading: &Reading) {
        let found = BTreeSet::from_iter(reading.offsets());
        let untouchable_from = self.untouchable_from(reading);
        let latest = self.latest(0, untouchable_from);
        for (offset, record, written) in self.records() {
            if offset < reading.start_offset || found.contains(&offset) {
                continue;
            }
            assert!(offset < untouchable_from, "{offset} is gone, past {untouchable_from}");
            let is_superseded = || latest[record.key.as_ref().unwrap()].0 > offset;
            let has_expired = record.value.is_none()
                && reading.finished_ms - written.sent_ms >= self.policy.delete_retention_ms;
            let may_go = written.standing == Standing::Aborted || is_superseded() || has_expired;
            assert!(may_go, "the record at offset {offset} is lost");
        }
    }

    fn check_what_is_delivered(&self, reading: &Reading) {
        let Reading { start_offset, stable_offset, .. } = *reading;
        let standing = |offset| self.written.range(..=offset).next_back().unwrap().1.standing;
        let mut expected = reading.offsets();
        expected.retain(|&at| at < stable_offset && standing(at) == Standing::Committed);
        assert_eq!(reading.delivered, expected, "aborted records show, or committed ones do not");

        let is_delivered = |(offset, _): &(i64, _)| expected.binary_search(offset).is_ok();
        let delivered = reading.records().filter(is_delivered);
        let table = BTreeMap::from_iter(delivered.map(|(_, it)| (it.key.as_ref(), &it.value)));
        for (key, (offset, record)) in self.latest(start_offset, stable_offset) {
            let value = table.get(&Some(key)).copied().unwrap_or(&None);
            assert_eq!(value, &record.value, "{key:?} was last written at offset {offset}");
        }
    }
}

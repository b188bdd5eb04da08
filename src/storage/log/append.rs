//! Giving a batch its offsets, and starting it on its path to the disk.

use std::rc::Rc;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::Log;
use super::producers::Verdict;
use crate::config::TopicConfig;
use crate::protocol::ApiError;
use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime;
use crate::storage::journal::{EntryHead, Kind};
use crate::storage::whole_blocks;
use crate::types::{LeaderEpoch, Offset};

/// About how many bytes could be copied in the time that any batch takes.
const BATCH_COST_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Appended {
    pub base_offset: Offset,
    /// The batch is safe once the log is committed up to here.
    pub end_offset: Offset,
    /// For a retry, the largest timestamp of the batch that it repeats.
    pub original_timestamp: Option<i64>,
}

/// A journal entry that has to wait, because entries are written in the order of their offsets.
pub struct Unjournaled {
    head: EntryHead,
    header: [u8; HEADER_BYTES],
    rest: Bytes,
    /// Where the log ended before this batch.
    previous_end: Offset,
    end_offset: Offset,
    /// How much of the segment has to be on disk first.
    needs_written: u64,
}

impl Log {
    /// Starts loading the log itself into the CPU's cache. With many partitions an append is mostly
    /// a chain of cache misses, which a request can overlap by warming the logs of its next batches.
    #[inline]
    pub fn warm(&self) {
        runtime::prefetch(self);
    }

    /// Follows [`Self::warm`].
    #[inline]
    pub fn warm_producer_table(&self, header: &BatchHeader) {
        self.state.borrow().producers.warm_place(header.producer_id);
    }

    /// Follows [`Self::warm_producer_table`], with all else that an append touches.
    #[inline]
    pub fn warm_contents(&self, header: &BatchHeader) {
        let state = self.state.borrow();
        state.producers.warm(header.producer_id);
        state.epochs.warm();
        state.active.offsets.warm();
        state.active.times.warm();
        state.active.tail.warm(header.size());
    }

    /// Whether a producer's batch may be appended, or is a retry.
    #[inline]
    pub fn check(&self, header: &BatchHeader, config: &TopicConfig) -> Result<Verdict, ApiError> {
        if header.size() as u64 > config.segment_bytes {
            let message =
                format!("The batch is larger than segment.bytes ({}).", config.segment_bytes);
            return Err(ApiError::new(ResponseError::RecordListTooLarge, message));
        }
        self.state.borrow().producers.check(header)
    }

    /// What brokers write in producers' names may take the shard's table to twice its size.
    pub fn has_reserve_of_producers(&self) -> bool {
        let cache = &self.store.cache;
        cache.producers.get() < 2 * cache.tuning.producers
    }

    /// Appends as a leader would, for the tests of a log alone.
    #[cfg(test)]
    pub fn append(
        self: &Rc<Self>,
        header: BatchHeader,
        body: &Bytes,
        leader_epoch: LeaderEpoch,
        config: &TopicConfig,
        now_ms: i64,
    ) -> Result<Appended, ApiError> {
        self.check_writable()?;
        let verdict = match header.is_control() {
            true => self.check_producer_epoch(header.producer_id, header.producer_epoch),
            false => self.check(&header, config),
        };
        self.append_checked(verdict?, header, body, leader_epoch, config, now_ms)
    }

    /// Appends a batch to a log that is writable, unless it is a retry.
    #[inline]
    pub fn append_checked(
        self: &Rc<Self>,
        verdict: Verdict,
        mut header: BatchHeader,
        body: &Bytes,
        leader_epoch: LeaderEpoch,
        config: &TopicConfig,
        now_ms: i64,
    ) -> Result<Appended, ApiError> {
        let original_timestamp = match verdict {
            Verdict::Duplicate(original) => {
                header.base_offset = original.base_offset;
                Some(original.max_timestamp)
            }
            Verdict::NewProducer
                if self.store.refuses_producer_beyond(self.state.borrow().producers.len()) =>
            {
                let message = "The broker remembers too many producers; reuse producers, or raise hotspool.memory.bytes.";
                return Err(ApiError::new(ResponseError::ThrottlingQuotaExceeded, message));
            }
            Verdict::NewProducer | Verdict::Next => {
                header.base_offset = self.end_offset();
                header.leader_epoch = leader_epoch;
                self.write(&header, body, config, now_ms);
                None
            }
        };
        let end_offset = header.last_offset() + 1;
        Ok(Appended { base_offset: header.base_offset, end_offset, original_timestamp })
    }

    /// Appends a batch as the leader has it. It must not begin before the end of this log.
    pub fn append_copy(
        self: &Rc<Self>,
        header: &BatchHeader,
        body: &Bytes,
        config: &TopicConfig,
        now_ms: i64,
    ) -> Result<(), ResponseError> {
        self.check_writable()?;
        assert!(header.base_offset >= self.end_offset());
        self.write(header, body, config, now_ms);
        Ok(())
    }

    #[inline]
    fn write(
        self: &Rc<Self>,
        header: &BatchHeader,
        body: &Bytes,
        config: &TopicConfig,
        now_ms: i64,
    ) {
        let store = &self.store;
        store.make_room(header.size());
        self.dirty.set(true);
        self.load_bytes.update(|load| load + (header.size() + BATCH_COST_BYTES) as u64);
        let write_now = self.counting_producers(|state| {
            let previous_end = state.next_offset;
            if state.active.is_full_for(header, config, self.jitter_seed, now_ms) {
                state.roll_for(header, now_ms);
            }
            let encoded = header.to_bytes();
            state.keep(header, &encoded, body, &store.cache.chunks);
            state.note(header, body, config.index_interval_bytes, now_ms);

            let (segment, end_offset) = (&state.active, state.next_offset);
            let size = segment.summary.size;
            let direct = header.size() >= store.cache.tuning.direct_batch_bytes;
            let head = EntryHead {
                partition: self.id,
                generation: state.generation,
                segment: segment.summary.base_offset,
                kind: if direct { Kind::Stored } else { Kind::Whole },
                follows_gap: header.base_offset > previous_end,
            };
            let mut unjournaled = self.unjournaled.borrow_mut();
            if direct || !unjournaled.is_empty() {
                let (rest, needs_written) = if direct {
                    store.direct.enlist(self, header.size());
                    let blocks = whole_blocks(size);
                    (segment.tail.share(blocks..size).next().unwrap_or_default(), blocks)
                } else {
                    (body.clone(), 0)
                };
                unjournaled.push_back(Unjournaled {
                    head,
                    header: encoded,
                    rest,
                    previous_end,
                    end_offset,
                    needs_written,
                });
            } else {
                store.journal.append(&head, &encoded, body, self, end_offset);
            }
            let opens_segment = size == header.size() as u64;
            unjournaled.is_empty()
                && (opens_segment || size - segment.written >= store.cache.tuning.run_bytes)
        });
        self.end_watches.borrow_mut().fire();
        if write_now {
            self.start_writer();
        }
    }

    /// Drops the entries that the journal has not been given, and returns where the rest end.
    pub(super) fn abandon_unjournaled(&self) -> Offset {
        self.unjournaled.take().front().map_or(self.end_offset(), |entry| entry.previous_end)
    }

    /// Hands the journal the entries whose turn has come.
    pub(in crate::storage) fn journal_written_batches(self: &Rc<Self>) {
        let state = self.state.borrow();
        let is_due = |entry: &mut Unjournaled| {
            state.segment_at(entry.head.segment).0.written >= entry.needs_written
        };
        while let Some(entry) = self.unjournaled.borrow_mut().pop_front_if(is_due) {
            self.store.journal.append(
                &entry.head,
                &entry.header,
                &entry.rest,
                self,
                entry.end_offset,
            );
        }
    }
}

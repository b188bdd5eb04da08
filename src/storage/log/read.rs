//! Reading a log by offset, size and time.

use kafka_protocol::ResponseError;

use super::reader::{Goal, SegmentReader};
use super::{EndedBy, Log, Records};
use crate::record::FoundRecord;
use crate::storage::error::StorageError;
use crate::types::Offset;

impl Log {
    /// The batches from the first that reaches `offset`, up to `before` and within `max_bytes`.
    /// With `at_least_one`, the first is returned whatever its size.
    pub async fn read(
        &self,
        offset: Offset,
        before: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Records, ResponseError> {
        let no_room = || Records { ended_by: EndedBy::Limit, ..Records::default() };
        loop {
            if offset < self.start_offset() {
                return Err(ResponseError::OffsetOutOfRange);
            } else if offset >= before {
                return Ok(Records::default());
            } else if max_bytes == 0 && !at_least_one {
                return Ok(no_room());
            }
            let found = self.state.borrow().segments_from(offset).next().map(|segment| {
                (SegmentReader::new(self, segment), segment.summary.size, segment.end_offset())
            });
            let Some((mut reader, size, segment_end)) = found else {
                return Ok(Records::default());
            };
            let reading = async {
                let first = reader.seek(Goal::Offset(offset)).await?;
                let mut end = size;
                if before < segment_end {
                    end = reader.seek(Goal::Offset(before)).await?.start;
                }
                let first_batch_bytes = (first.end - first.start) as usize;
                if end == first.start {
                    return Ok(Records::default());
                } else if first_batch_bytes > max_bytes && !at_least_one {
                    return Ok(no_room());
                }
                let mut ended_by =
                    if before > segment_end { EndedBy::Segment } else { EndedBy::Log };
                let limit = (first.start + max_bytes as u64).max(first.end);
                if limit < end {
                    ended_by = EndedBy::Limit;
                    end = match limit == first.end {
                        true => limit,
                        false => reader.seek(Goal::Position(limit)).await?.start,
                    };
                }
                let (pieces, bytes) = (reader.pieces(first.start..end)?, end - first.start);
                Ok(Records { pieces, bytes: bytes as usize, first_batch_bytes, ended_by })
            };
            let result = reading.await;
            if !reader.await_successor().await {
                return self.judge(&reader, result);
            }
        }
    }

    pub fn max_timestamp(&self) -> i64 {
        self.state
            .borrow()
            .segments()
            .map(|segment| segment.summary.max_timestamp)
            .fold(-1, i64::max)
    }

    /// The first record from `from` on whose timestamp is not before `target`.
    pub async fn find_timestamp(
        &self,
        target: i64,
        mut from: Offset,
    ) -> Result<Option<FoundRecord>, ResponseError> {
        loop {
            let found = (self.state.borrow().segments_from(from))
                .find(|segment| segment.summary.max_timestamp >= target)
                .map(|segment| (SegmentReader::new(self, segment), segment.end_offset()));
            let Some((mut reader, segment_end)) = found else { return Ok(None) };
            let result = reader.find_timestamp(target, from).await;
            if !reader.await_successor().await {
                match self.judge(&reader, result)? {
                    None => from = segment_end,
                    found => return Ok(found),
                }
            }
        }
    }

    /// The log may have changed or been removed during a read, which explains any error and voids any
    /// result.
    pub(super) fn judge<T>(
        &self,
        reader: &SegmentReader,
        result: Result<T, StorageError>,
    ) -> Result<T, ResponseError> {
        self.check_readable()?;
        if reader.is_outdated() {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        result.map_err(|error| {
            if !error.is_shortage() {
                self.take_offline(&error);
                self.mark_as_damaged(reader.base_offset);
            }
            ResponseError::KafkaStorageError
        })
    }
}

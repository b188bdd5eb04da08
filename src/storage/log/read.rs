//! Reading a log by offset, size and time.

use kafka_protocol::ResponseError;

use super::reader::{Goal, SegmentReader};
use super::{EndedBy, Log, Records};
use crate::record::FoundRecord;
use crate::storage::error::StorageError;
use crate::types::Offset;

impl Log {
    /// The batches from the one that holds `offset`, up to `before` and within `max_bytes`. With
    /// `at_least_one`, the first is returned whatever its size.
    pub async fn read(
        &self,
        offset: Offset,
        before: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Records, ResponseError> {
        let no_room = || Records { ended_by: EndedBy::Limit, ..Records::default() };
        if offset >= before {
            return Ok(Records::default());
        } else if max_bytes == 0 && !at_least_one {
            return Ok(no_room());
        }
        let (mut reader, size, segment_end) = {
            let state = self.state.borrow();
            let (segment, end) = state.segment_at(offset);
            (SegmentReader::new(self, segment), segment.summary.size, end)
        };
        let reading = async {
            let first = reader.seek(Goal::Offset(offset)).await?;
            let first_batch_bytes = (first.end - first.start) as usize;
            if first_batch_bytes > max_bytes && !at_least_one {
                return Ok(no_room());
            }
            let mut end = size;
            if before < segment_end {
                end = reader.seek(Goal::Offset(before)).await?.start;
            }
            let mut ended_by = if before > segment_end { EndedBy::Segment } else { EndedBy::Log };
            let limit = (first.start + max_bytes as u64).max(first.end);
            if limit < end {
                ended_by = EndedBy::Limit;
                end = match limit == first.end {
                    true => limit,
                    false => reader.seek(Goal::Position(limit)).await?.start,
                };
            }
            let pieces = reader.pieces(first.start..end)?;
            Ok(Records { pieces, bytes: (end - first.start) as usize, first_batch_bytes, ended_by })
        };
        let result = reading.await;
        self.judge(&reader, result)
    }

    pub fn max_timestamp(&self) -> i64 {
        self.state
            .borrow()
            .segments()
            .map(|segment| segment.summary.max_timestamp)
            .fold(-1, i64::max)
    }

    /// The first record whose timestamp is not before `target`.
    pub async fn find_timestamp(&self, target: i64) -> Result<Option<FoundRecord>, ResponseError> {
        let found = self
            .state
            .borrow()
            .segments()
            .find(|segment| segment.summary.size > 0 && segment.summary.max_timestamp >= target)
            .map(|segment| SegmentReader::new(self, segment));
        let Some(mut reader) = found else { return Ok(None) };
        let result = reader.find_timestamp(target).await;
        self.judge(&reader, result)
    }

    /// The log may have been cut or removed during a read, which explains any error and voids any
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
            }
            ResponseError::KafkaStorageError
        })
    }
}

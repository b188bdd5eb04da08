//! What a consumer has yet to read, from its offset on.

use kafka_protocol::ResponseError;

use super::Log;
use super::reader::{Goal, SegmentReader};
use crate::record::BatchHeader;
use crate::types::Offset;

/// After so many markers in a row, the next one counts as a record.
const MARKERS_PASSED_OVER: usize = 64;

pub struct Backlog {
    /// The largest timestamp in its first batch.
    pub oldest_ms: i64,
    pub bytes: u64,
}

impl Log {
    /// `None` if no record lies between the offset and the high watermark. Markers are none: a
    /// consumer that has read everything often stands before one.
    pub async fn backlog(&self, offset: Offset) -> Result<Option<Backlog>, ResponseError> {
        let (mut from, end) = (offset.max(self.start_offset()), self.high_watermark());
        let mut markers = 0;
        while from < end {
            let found = self.state.borrow().segments_from(from).next().map(|segment| {
                let reader = SegmentReader::new(self, segment);
                (reader, segment.end_offset(), segment.summary.newest_ms())
            });
            let Some((mut reader, segment_end, newest_ms)) = found else { break };
            let mut first = None;
            let scanning = async {
                let start = reader.seek(Goal::Offset(from)).await?.start;
                let is_last = |header: &BatchHeader, _: &_| {
                    markers += usize::from(header.is_control());
                    let counts = !header.is_control() || markers > MARKERS_PASSED_OVER;
                    first = (counts && header.base_offset < end).then_some(header.max_timestamp);
                    first.is_some() || header.last_offset() + 1 >= end.min(segment_end)
                };
                reader.scan(start, is_last).await
            };
            let scanned = scanning.await;
            let position = self.judge(&reader, scanned)?.start;
            if let Some(timestamp) = first {
                let oldest_ms = if timestamp < 0 { newest_ms } else { timestamp };
                let bytes = self.bytes_of_segments_from(from).saturating_sub(position);
                return Ok(Some(Backlog { oldest_ms, bytes }));
            }
            from = segment_end;
        }
        Ok(None)
    }

    /// Reads nothing. It takes the records of a segment to be evenly spread in size and time.
    pub fn estimate_backlog(&self, offset: Offset) -> Option<Backlog> {
        let (state, from) = (self.state.borrow(), offset.max(self.start_offset()));
        // The one offset that is left may be a marker's.
        let segment =
            state.segments_from(from).next().filter(|_| self.high_watermark() - from > 1)?;
        let (summary, newest_ms) = (&segment.summary, segment.summary.newest_ms());
        let span = (segment.end_offset() - summary.base_offset) as f64;
        let passed = (from - summary.base_offset).max(0) as f64 / span;
        let first_ms =
            if summary.first_timestamp < 0 { newest_ms } else { summary.first_timestamp };
        Some(Backlog {
            oldest_ms: first_ms.saturating_add(((newest_ms - first_ms) as f64 * passed) as i64),
            bytes: self.bytes_of_segments_from(from) - (summary.size as f64 * passed) as u64,
        })
    }

    fn bytes_of_segments_from(&self, offset: Offset) -> u64 {
        self.state.borrow().segments_from(offset).map(|segment| segment.summary.size).sum()
    }
}

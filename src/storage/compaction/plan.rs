//! Whether a log is due for a pass, and how far that may go.

use std::ops::Range;

use crate::config::TopicConfig;
use crate::storage::{ClosedSegment, Log};
use crate::types::Offset;

pub struct Plan {
    /// From the log's first to the last that may be cleaned, which is dirty.
    segments: Vec<ClosedSegment>,
    first_dirty_offset: Offset,
    pub dirty_ratio: f64,
}

impl Plan {
    /// `None` if no pass is due.
    pub fn of(log: &Log, config: &TopicConfig, now_ms: i64) -> Option<Self> {
        let first_dirty_offset = log.cleaning().first_dirty_offset.max(log.start_offset());
        let mut segments = log.closed_segments();
        let clean_count = count_ending_by(&segments, first_dirty_offset);
        let is_overdue = segments[clean_count..].iter().any(|segment| {
            let since_ms = match segment.first_timestamp {
                ..=0 => segment.newest_ms,
                timestamp => timestamp,
            };
            now_ms.saturating_sub(since_ms) > config.max_compaction_lag_ms
        });

        let last_stable_offset = log.last_stable_offset();
        let cleanable = segments[clean_count..].iter().take_while(|segment| {
            let lag_ms = config.min_compaction_lag_ms;
            segment.offsets.end <= last_stable_offset
                && (lag_ms == 0 || now_ms.saturating_sub(segment.newest_ms) >= lag_ms)
        });
        segments.truncate(clean_count + cleanable.count());

        let mut plan = Self { segments, first_dirty_offset, dirty_ratio: 0.0 };
        let bytes = |segments: &[ClosedSegment]| {
            segments.iter().map(|segment| segment.size_bytes).sum::<u64>() as f64
        };
        // As in Kafka, a segment in which a pass has ended counts on both sides.
        let (clean, dirty) =
            (bytes(plan.segments_before(first_dirty_offset)), bytes(plan.dirty_segments()));
        plan.dirty_ratio = dirty / (clean + dirty);
        let is_due = is_overdue || plan.dirty_ratio > config.min_cleanable_dirty_ratio;
        (dirty > 0.0 && is_due).then_some(plan)
    }

    pub(super) fn dirty_offsets(&self) -> Range<Offset> {
        self.first_dirty_offset..self.segments[self.segments.len() - 1].offsets.end
    }

    pub(super) fn dirty_segments(&self) -> &[ClosedSegment] {
        &self.segments[count_ending_by(&self.segments, self.first_dirty_offset)..]
    }

    /// Those that begin before `offset`.
    pub(super) fn segments_before(&self, offset: Offset) -> &[ClosedSegment] {
        &self.segments[..self.segments.partition_point(|segment| segment.offsets.start < offset)]
    }
}

fn count_ending_by(segments: &[ClosedSegment], offset: Offset) -> usize {
    segments.partition_point(|segment| segment.offsets.end <= offset)
}

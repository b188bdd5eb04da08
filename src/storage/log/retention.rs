//! Which segments `retention.ms` and `retention.bytes` leave.

use super::Log;
use crate::config::TopicConfig;
use crate::types::Offset;

impl Log {
    /// The end of the last segment that is due for deletion, which may be the active one. `None` if
    /// that is not after the start, or the topic is not one that deletes.
    pub fn retained_from(&self, config: &TopicConfig, now_ms: i64) -> Option<Offset> {
        let state = self.state.borrow();
        let mut size_bytes = config.retention_bytes.map(|limit| (self.size_bytes(), limit));
        let mut from = state.start_offset;
        for (place, segment) in state.segments().enumerate() {
            let summary = &segment.summary;
            let newest_ms = summary.newest_ms();
            let is_too_old =
                config.retention_ms.is_some_and(|limit| now_ms.saturating_sub(newest_ms) > limit);
            let is_surplus = size_bytes.as_mut().is_some_and(|(left, limit)| {
                *left -= summary.size;
                left >= limit
            });
            let end = state.end_of(place);
            if end > self.high_watermark() || !(is_too_old || is_surplus) {
                break;
            }
            from = from.max(end);
        }
        (config.deletes && from > state.start_offset).then_some(from)
    }
}

//! How far all replicas have come, those outside the ISR too, at both ends of the log.

use super::Replica;
use crate::protocol::fetch::CompactionBounds;
use crate::storage::Cleaning;
use crate::types::{NodeId, Offset};

impl Replica {
    /// All before this offset is committed, and every assigned replica has flushed it. It falls
    /// when a replica is added or wiped, and is [`Offset::NONE`] until all have been heard from.
    /// A follower has it from its leader, a little late, and only on a compacted topic.
    pub fn offset_on_every_replica(&self) -> Offset {
        let reached = match self.leadership() {
            Some(leadership) => leadership.offset_on_every_follower(),
            None => self.announced_on_every_replica.get(),
        };
        reached.min(self.log.high_watermark())
    }

    /// What a leader tells its followers, if the topic is compacted or ever was.
    pub fn compaction_bounds(&self) -> Option<CompactionBounds> {
        (self.config().compacted || self.log.may_have_gaps()).then(|| CompactionBounds {
            on_every_replica: self.offset_on_every_replica(),
            purged_offset: self.log.cleaning().purged_offset,
        })
    }

    /// Has the followers' fetches answered if the bounds have moved. Doing so at each
    /// acknowledgement would double the replies.
    pub fn announce_bounds(&self) {
        if self.leads()
            && let Some(CompactionBounds { on_every_replica, .. }) = self.compaction_bounds()
            && self.announced_on_every_replica.replace(on_every_replica) != on_every_replica
        {
            self.log.announce_change();
        }
    }

    /// A copy lacks the tombstones that its source lacked.
    pub(super) fn follow_bounds(&self, bounds: CompactionBounds) {
        self.announced_on_every_replica.set(bounds.on_every_replica);
        let purged_offset = bounds.purged_offset.min(self.log.end_offset());
        self.log.remember_cleaning(Cleaning { purged_offset, ..self.log.cleaning() });
    }

    /// A follower's fetch says where its log durably starts.
    #[inline]
    pub fn note_follower_start(&self, follower: NodeId, start: Offset) {
        if self
            .leadership_mut()
            .is_some_and(|mut leadership| leadership.note_start(follower, start))
        {
            self.log.announce_change();
        }
    }

    /// The earliest start among this leader and the followers that `count`.
    pub fn low_watermark(&self, counts: impl Fn(NodeId) -> bool) -> Offset {
        let followers = self.leadership().and_then(|leadership| leadership.earliest_start(counts));
        followers.unwrap_or(Offset(i64::MAX)).min(self.log.start_offset())
    }
}

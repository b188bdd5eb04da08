//! The offset at which each leader epoch begins in a log.

use std::fmt::Write;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::runtime::prefetch;
use crate::types::{LeaderEpoch, Offset};

/// Rising in both. Part of the checkpoint's format.
#[derive(Clone, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    #[inline]
    pub fn warm(&self) {
        self.0.last().into_iter().for_each(prefetch);
    }

    pub fn begin(&mut self, epoch: LeaderEpoch, start: Offset) {
        // One whose batches have all been deleted.
        self.0.pop_if(|&mut (_, earlier)| earlier >= start);
        self.0.push((epoch, start));
    }

    /// The last epoch to begin by `start` then begins there.
    pub fn drop_before(&mut self, start: Offset) {
        if let Some(last) = self.0.partition_point(|&(_, begun)| begun <= start).checked_sub(1) {
            self.0.drain(..last);
            self.0[0].1 = start;
        }
    }

    pub fn truncate(&mut self, end: Offset) {
        self.0.retain(|&(_, start)| start < end);
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let begun = self.0.partition_point(|&(_, start)| start <= offset);
        self.0[..begun].last().map(|&(epoch, _)| epoch)
    }

    /// The latest epoch up to `asked`, and where it ends, in a log that ends at `log_end` and is
    /// led in `current`. That epoch need not have written anything yet.
    pub fn end_of(
        &self,
        asked: LeaderEpoch,
        current: LeaderEpoch,
        log_end: Offset,
    ) -> Option<(LeaderEpoch, Offset)> {
        if asked == LeaderEpoch::NONE || asked >= current {
            return (asked == current).then_some((current, log_end));
        }
        let (up_to, later) = self.0.split_at(self.0.partition_point(|&(epoch, _)| epoch <= asked));
        let epoch = up_to.last().map_or(asked, |&(epoch, _)| epoch);
        Some((epoch, later.first().map_or(log_end, |&(_, start)| start)))
    }

    /// Kafka's `leader-epoch-checkpoint`.
    pub fn to_text(&self) -> String {
        let mut text = format!("0\n{}\n", self.0.len());
        for (epoch, start) in &self.0 {
            writeln!(text, "{epoch} {start}").expect("a string takes any text");
        }
        text
    }
}

//! Refusing producers a little before the disk is full.
//!
//! A consumer cannot join its group, or get past an open transaction, without something being written.
//! So the last of the room is kept for coordinators, markers, checkpoints and the next start's journals.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::Store;
use super::store::Shared;
use crate::runtime::{self, Signal, fs};

/// How soon it is noticed that room has been freed, or taken by another program.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// No more than this fraction of a small file system is kept.
const SHARE_DIVISOR: u64 = 8;
/// How many times the headroom must be free for the balancer to copy replicas here.
const AMPLE_FACTOR: u64 = 4;

/// How much is free, from most to least.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    #[default]
    Ample,
    /// The balancer brings no more replicas.
    Low,
    /// Producers are refused. Followers in the ISR go on, or no marker could be committed.
    OnlyHeadroom,
    /// Only internal topics are copied.
    HalfOfHeadroom,
}

#[derive(Default)]
pub struct Headroom {
    pub room: Cell<Room>,
    /// How much may be appended before the next look.
    allowance_bytes: Cell<i64>,
    look_wanted: Signal,
}

impl Headroom {
    #[inline]
    pub fn is_reached(&self) -> bool {
        self.room.get() >= Room::OnlyHeadroom
    }

    #[inline]
    pub fn note_append(&self, bytes: usize) {
        self.allowance_bytes.update(|allowance| allowance - bytes as i64);
        if self.allowance_bytes.get() < 0 {
            self.look_wanted.raise();
        }
    }
}

impl Store {
    /// Whether the broker should be given no more replicas.
    pub fn is_low_on_room(&self) -> bool {
        !self.has_failed() && (self.is_short() || self.0.headroom.room.get() > Room::Ample)
    }
}

impl Shared {
    /// Each of the `shards` that write to the directory does this for itself.
    pub(super) async fn keep_headroom(self: Rc<Self>, shards: u64) {
        let (headroom, tuning) = (&self.headroom, &self.cache.tuning);
        while !self.has_failed() {
            // A directory that cannot be looked at will fail its next write.
            let space = fs::space(&self.directory).await.ok();
            let spare_bytes = space.map_or(u64::MAX, |space| self.judge_space(space, shards));
            // The looks come more often as the room shrinks.
            let allowance = (spare_bytes / (4 * shards)).max(tuning.frame_bytes as u64);
            headroom.allowance_bytes.set(allowance as i64);
            headroom.look_wanted.lower();
            // What the journal alone holds has yet to take its room in the segments.
            if self.new_bytes.get() as u64 > 2 * allowance {
                self.checkpoint_wanted.raise();
            }
            runtime::timeout(LOOK_AGAIN, headroom.look_wanted.wait()).await;
        }
    }

    /// Returns how much room producers have left.
    fn judge_space(&self, space: fs::Space, shards: u64) -> u64 {
        let kept_bytes =
            (shards * self.cache.tuning.headroom_bytes).min(space.total_bytes / SHARE_DIVISOR);
        let was_reached = self.headroom.is_reached();
        // Without a margin, each recycled file would let a few batches through.
        let margin_bytes = if was_reached { kept_bytes / 8 } else { 0 };
        self.headroom.room.set(match space.available_bytes {
            free if free < kept_bytes / 2 => Room::HalfOfHeadroom,
            free if free < kept_bytes + margin_bytes => Room::OnlyHeadroom,
            free if free < (AMPLE_FACTOR * kept_bytes).min(space.total_bytes / 4) => Room::Low,
            _ => Room::Ample,
        });
        let is_reached = self.headroom.is_reached();
        match (was_reached, is_reached) {
            (false, true) => tracing::error!(
                "No space left for records in {:?}: its last {} MiB are kept for consumer groups and \
                 the broker itself. Producers are refused until there is room again",
                self.directory,
                kept_bytes >> 20
            ),
            (true, false) => tracing::info!("{:?} has room for records again", self.directory),
            _ => {}
        }
        space.available_bytes.saturating_sub(kept_bytes)
    }
}

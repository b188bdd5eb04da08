//! Sharing the core with requests.

use std::time::{Duration, Instant};

use crate::runtime;

/// A request waits this long at each of its few steps, which is little beside a flush.
const SHORTEST: Duration = Duration::from_micros(20);
const LONGEST: Duration = Duration::from_millis(2);

/// On a shard that is never idle, a turn is this much shorter than those of all other tasks
/// together. With turns of one length, producers could outrun compaction for good.
const OTHERS_PER_TURN: u32 = 4;

pub struct Turn {
    ends_at: Instant,
}

impl Turn {
    pub fn begin() -> Self {
        Self { ends_at: runtime::now() + SHORTEST }
    }

    #[inline]
    pub async fn yield_if_over(&mut self) {
        let ended_at = runtime::now();
        if ended_at >= self.ends_at {
            runtime::yield_now().await;
            let now = runtime::now();
            self.ends_at = now + ((now - ended_at) / OTHERS_PER_TURN).clamp(SHORTEST, LONGEST);
        }
    }
}

//! Sharing the core with requests.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::runtime;
use crate::storage::Log;

/// On a quiet shard a request waits this long at each of its few steps, which is little beside a flush.
const SHORTEST: Duration = Duration::from_micros(20);
const LONGEST: Duration = Duration::from_millis(2);

/// A turn is this much shorter than the wait for it. With turns of one length, producers could
/// outrun compaction for good.
const OTHERS_PER_TURN: u32 = 4;

pub struct Turn {
    /// The one that is being compacted.
    log: Option<Rc<Log>>,
    ends_at: Instant,
}

impl Turn {
    pub fn begin(log: Option<Rc<Log>>) -> Self {
        Self { log, ends_at: runtime::now() + SHORTEST }
    }

    #[inline]
    pub async fn yield_if_over(&mut self) {
        let ended_at = runtime::now();
        if ended_at >= self.ends_at {
            runtime::yield_now().await;
            // A flush needs the kernel's workers, which share this core, and an empty queue.
            if let Some(log) = &self.log {
                runtime::timeout(LONGEST * OTHERS_PER_TURN, log.journal_write_ended()).await;
            }
            let now = runtime::now();
            self.ends_at = now + ((now - ended_at) / OTHERS_PER_TURN).clamp(SHORTEST, LONGEST);
        }
    }
}

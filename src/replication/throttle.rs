//! Limits on how fast replicas are copied and compacted and clients are served, shared by a
//! broker's shards.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::quota::{Bucket, Ledger, Pace};
use crate::types::Offset;

/// How much unused allowance is kept. It covers the pauses between a throttled follower's fetches.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Throttles {
    pub leader: Throttle,
    pub follower: Throttle,
    pub balancing: Throttle,
    pub log_dir_moves: Throttle,
    pub cleaner: Throttle,
    pub clients: Arc<Ledger>,
}

/// Bytes may pass while there is no debt; what they cost is paid off afterwards.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Bucket>>);

impl Throttle {
    pub fn is_exceeded(&self, bytes_per_second: u64, now: Instant) -> bool {
        self.settle(0, bytes_per_second, now) > 0.0
    }

    pub fn charge(&self, bytes: usize, bytes_per_second: u64, now: Instant) {
        self.settle(bytes, bytes_per_second, now);
    }

    fn settle(&self, bytes: usize, bytes_per_second: u64, now: Instant) -> f64 {
        let mut bucket = self.0.lock().expect("nothing panics under this lock");
        let pace = Pace::new(bytes_per_second as f64, BURST);
        bucket.get_or_insert(Bucket::empty(now)).charge(bytes as f64, pace, now)
    }
}

/// What producers have added to a partition since its copying began. That much passes free, or a
/// partition that is written faster than the limit would never catch up.
#[derive(Default)]
pub struct Growth {
    high_watermark: Option<Offset>,
    uncopied_offsets: u64,
}

impl Growth {
    /// How many of the bytes count, of a reply that spans this many offsets.
    pub fn chargeable(&mut self, bytes: usize, offsets: u64, high_watermark: Offset) -> usize {
        let known = self.high_watermark.unwrap_or(high_watermark);
        self.high_watermark = Some(known.max(high_watermark));
        self.uncopied_offsets += (high_watermark - known).max(0) as u64;
        let free = self.uncopied_offsets.min(offsets);
        self.uncopied_offsets -= free;
        bytes - (bytes as f64 * free as f64 / offsets.max(1) as f64) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_is_paid_off_at_the_rate_in_force() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        throttle.charge(1000, 100, start);
        assert!(throttle.is_exceeded(100, after(5)));
        assert!(!throttle.is_exceeded(500, after(6)));
        throttle.charge(101, 100, after(60));
        assert!(throttle.is_exceeded(100, after(60)), "a long pause earns one second's worth");
    }

    #[test]
    fn as_much_as_producers_add_is_copied_free() {
        let mut growth = Growth::default();
        assert_eq!(growth.chargeable(1000, 10, Offset(500)), 1000);
        assert_eq!(growth.chargeable(1000, 10, Offset(514)), 0);
        assert_eq!(growth.chargeable(1000, 10, Offset(514)), 600);
        assert_eq!(growth.chargeable(1000, 10, Offset(514)), 1000);
    }
}

//! Limits on how fast replicas are copied and compacted and clients are served, shared by a
//! broker's shards.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::quota::{Bucket, Ledger, Pace};

/// How much unused allowance is kept. It covers the pauses between a throttled follower's fetches.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Throttles {
    pub leader: Throttle,
    pub follower: Throttle,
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
}

//! Durations, in buckets that double.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

const FIRST_BOUND_MICROS: u64 = 250;

/// The last has no bound, and the one before it ends at 32.768 s.
const BUCKETS: usize = 19;

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    sum_micros: u64,
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, duration: Duration) {
        let micros = duration.as_micros() as u64;
        let doublings = u64::BITS - (micros.saturating_sub(1) / FIRST_BOUND_MICROS).leading_zeros();
        self.counts[(doublings as usize).min(BUCKETS - 1)] += 1;
        self.sum_micros += micros;
    }

    pub fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum_micros += other.sum_micros;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum_seconds(&self) -> f64 {
        self.sum_micros as f64 / 1e6
    }

    /// Each bucket's upper bound in seconds, which is `f64::MAX` for the last, and its own count.
    pub fn buckets(&self) -> [(f64, u64); BUCKETS] {
        std::array::from_fn(|place| {
            let bound = (FIRST_BOUND_MICROS << place) as f64 / 1e6;
            (if place == BUCKETS - 1 { f64::MAX } else { bound }, self.counts[place])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_falls_into_the_first_bucket_that_holds_it() {
        for (micros, bound) in [
            (0, 0.00025),
            (250, 0.00025),
            (251, 0.0005),
            (1000, 0.001),
            (1001, 0.002),
            (32_768_000, 32.768),
            (32_768_001, f64::MAX),
            (1 << 50, f64::MAX),
        ] {
            let mut histogram = Histogram::default();
            histogram.record(Duration::from_micros(micros));
            assert!(histogram.buckets().contains(&(bound, 1)), "{micros}");
        }
    }
}

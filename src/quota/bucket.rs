//! Pure: a debt that is paid off at a steady rate.

use std::time::{Duration, Instant};

use crate::config::QuotaWindows;
use crate::metadata::QuotaKind;

/// The most that a reply's field can tell.
const LONGEST_PAUSE: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub per_second: f64,
    /// For how long an unused allowance is saved up.
    pub burst: Duration,
    /// With one, a debt that such pauses could not work off within a burst's time is forgiven.
    pub longest_pause: Option<Duration>,
}

impl Pace {
    pub fn new(per_second: f64, burst: Duration) -> Self {
        Self { per_second, burst, longest_pause: None }
    }

    /// The bursts and pauses are those that Kafka's windows come to. Time is in seconds.
    pub fn of_quota(kind: QuotaKind, value: f64, windows: QuotaWindows) -> Self {
        let burst = windows.size * windows.count.saturating_sub(1).max(1);
        // A longer pause would cost a consumer its place in its group, or time a connection out.
        let brief = |per_second| Self { per_second, burst, longest_pause: Some(windows.size) };
        match kind {
            QuotaKind::ProducedBytes | QuotaKind::FetchedBytes => Self::new(value, burst),
            QuotaKind::Mutations => Self::new(value, windows.size * windows.count),
            QuotaKind::RequestTime => brief(value / 100.0),
            QuotaKind::Connections => brief(value),
        }
    }

    /// How long it takes to pay off a debt.
    pub fn pause(self, debt: f64) -> Duration {
        if debt <= 0.0 {
            return Duration::ZERO;
        }
        let pause = Duration::try_from_secs_f64(debt / self.per_second);
        pause.unwrap_or(Duration::MAX).min(self.longest_pause.unwrap_or(LONGEST_PAUSE))
    }

    fn worth(self, time: Duration) -> f64 {
        time.as_secs_f64() * self.per_second
    }
}

/// The debt is not kept as a time, so that a new rate applies to it at once.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// Below zero it is allowance.
    debt: f64,
    at: Instant,
    /// That of the last charge.
    per_second: f64,
}

impl Bucket {
    /// With a whole burst saved up.
    pub fn full(now: Instant) -> Self {
        Self { debt: f64::MIN, ..Self::empty(now) }
    }

    pub fn empty(now: Instant) -> Self {
        Self { debt: 0.0, at: now, per_second: 0.0 }
    }

    /// Returns the debt.
    pub fn charge(&mut self, cost: f64, pace: Pace, now: Instant) -> f64 {
        let paid = pace.worth(now.saturating_duration_since(self.at));
        let most = pace.longest_pause.map_or(f64::MAX, |pause| pace.worth(pace.burst + pause));
        let debt = (self.debt.min(most) - paid).max(-pace.worth(pace.burst)) + cost;
        *self = Self { debt, at: now.max(self.at), per_second: pace.per_second };
        debt
    }

    pub fn is_in_debt(&self, now: Instant) -> bool {
        self.debt > now.saturating_duration_since(self.at).as_secs_f64() * self.per_second
    }
}

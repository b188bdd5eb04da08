//! Simulated tasks take no time.

use std::time::Duration;

pub use super::time::now as round_start;
use crate::metrics::Load;

pub fn cpu_time_of(running: Duration) -> Duration {
    running
}

pub fn load() -> Load {
    Load::default()
}

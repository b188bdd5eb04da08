//! Simulated tasks take no time.

pub use super::time::now as round_start;
use crate::metrics::Load;

pub fn load() -> Load {
    Load::default()
}

//! The runtime in a simulation: machines, disks and a network on one thread, driven by one seed.
//!
//! [`run`] starts a world. Its clock is virtual and jumps ahead whenever no task can run. A
//! [`Machine`] runs processes, which can be killed, and can lose power. Whatever the real runtime
//! leaves open, such as the order of tasks or the fate of an unflushed write, is drawn at random.

mod contents;
mod disk;
mod executor;
pub mod fs;
pub mod host;
mod machine;
mod names;
pub mod net;
pub mod rounds;
pub mod task;
#[cfg(test)]
mod tests;
pub mod time;
mod world;

pub use disk::{Activity, Disk};
pub use executor::run;
pub use machine::{Machine, Process};
pub use net::Link;
pub use world::{elapsed, trace_hash};

/// How many seeds a test runs.
#[cfg(test)]
pub fn seed_count(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().expect("a number of seeds"))
}

//! The runtime on Linux: a pinned glommio executor and an io_uring for each shard.
//!
//! glommio runs the tasks. I/O, timers and sleeping are on a ring of our own, because glommio's
//! files write only its own buffers, which cannot cross shards, and because each time that it
//! sleeps it interrupts every other running shard with a `membarrier`.

#![allow(unsafe_code)]

pub mod fs;
pub mod heap;
pub mod host;
pub mod memory;
pub mod net;
mod reactor;
mod ring;
pub mod rounds;
pub mod task;
pub mod time;

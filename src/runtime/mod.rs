//! Tasks, time, memory, files and sockets: all that the broker asks of the machine.
//!
//! The implementation is chosen at compile time, so the simulator runs the broker that ships. I/O
//! takes and returns owned buffers, and a dropped future never frees one that the kernel holds.
//! Wakers may be called from any shard, so ordinary channels serve as mailboxes between shards.

mod changes;
#[cfg(test)]
mod contract;
pub mod fs;
pub mod linux;
mod signal;
#[cfg(test)]
pub mod simulated;

use std::hash::BuildHasher;

use std::task::Poll;
use std::time::Duration;

use foldhash::fast::FixedState;
use futures::FutureExt;
use futures::future::poll_fn;

#[cfg(not(test))]
use linux as chosen;
#[cfg(test)]
use simulated as chosen;

pub use changes::Changes;
pub use chosen::host::{
    core_count, host_name, memory_limit_bytes, open_file_limit, random_u64, wall_clock_ms,
};
pub use chosen::net::{Listener, Socket, resolve};
pub use chosen::rounds::{cpu_time_of, load, round_start};
pub use chosen::task::{spawn, spawn_beside_shards, spawn_shard};
pub use chosen::time::{now, sleep_until};
pub use linux::memory::{Chunk, ChunkPool, Pages, prefetch};
pub use signal::Signal;

/// Direct I/O moves whole blocks of this size, between memory and positions aligned to it.
pub const BLOCK_BYTES: usize = 4096;

pub async fn sleep(duration: Duration) {
    sleep_until(now() + duration).await;
}

/// The future's output, or `None` if the deadline comes first.
pub fn timeout_at<T>(
    deadline: std::time::Instant,
    future: impl Future<Output = T>,
) -> impl Future<Output = Option<T>> {
    first(future.map(Some), sleep_until(deadline).map(|()| None))
}

pub fn timeout<T>(
    duration: Duration,
    future: impl Future<Output = T>,
) -> impl Future<Output = Option<T>> {
    timeout_at(now() + duration, future)
}

/// The output of whichever future ends first; the other is dropped.
///
/// An `async fn` would hold each future twice, and every nesting would double a connection's task.
pub fn first<T>(
    one: impl Future<Output = T>,
    other: impl Future<Output = T>,
) -> impl Future<Output = T> {
    futures_lite::future::or(one, other).fuse()
}

/// Lets the shard's other tasks and its I/O take a turn.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub fn random_uuid() -> uuid::Uuid {
    let bits = u128::from(random_u64()) << 64 | u128::from(random_u64());
    uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid()
}

/// Seeded by the runtime, so that a simulated run iterates in the same order each time.
pub type HashMap<K, V> = std::collections::HashMap<K, V, SeededState>;

#[derive(Clone, Debug)]
pub struct SeededState(FixedState);

impl Default for SeededState {
    fn default() -> Self {
        Self(FixedState::with_seed(random_u64()))
    }
}

impl BuildHasher for SeededState {
    type Hasher = <FixedState as BuildHasher>::Hasher;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}

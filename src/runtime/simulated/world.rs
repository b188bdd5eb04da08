//! All the state of a simulation. Each thread has its own, so tests run side by side.

use std::cell::RefCell;

use fastrand::Rng;

use super::executor::Executor;
use super::machine::Hardware;
use super::time::Clock;

thread_local! {
    static WORLD: RefCell<World> = RefCell::new(World::new(0));
}

pub struct World {
    pub random: Rng,
    pub clock: Clock,
    pub executor: Executor,
    pub machines: Vec<Hardware>,
    trace: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            clock: Clock::new(),
            executor: Executor::default(),
            machines: Vec::new(),
            trace: 0,
        }
    }

    pub fn trace(&mut self, event: u64) {
        self.trace = (self.trace.rotate_left(23) ^ event).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub fn trace_bytes(&mut self, bytes: &[u8]) {
        self.trace(crc_fast::crc32_iscsi(bytes).into());
    }

    /// The machine that the running task is on.
    pub fn hardware(&mut self) -> &mut Hardware {
        &mut self.machines[self.executor.current().machine.0]
    }
}

/// The action must not drop or poll a future, since that may need the world too.
pub fn with<T>(action: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(action)
}

pub fn one_in(count: u32) -> bool {
    with(|world| world.random.u32(..count) == 0)
}

/// Since the run began.
pub fn elapsed() -> std::time::Duration {
    with(|world| world.clock.elapsed)
}

/// Sums up the run so far: which task ran when, and every byte that was written or sent.
pub fn trace_hash() -> u64 {
    with(|world| world.trace)
}

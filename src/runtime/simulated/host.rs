//! Facts about the simulated machine.

use super::machine::Machine;
use super::world;

/// The date on which every simulation begins.
const START_MS: i64 = 1_800_000_000_000;

pub fn core_count() -> usize {
    2
}

/// The machine's address, so that it resolves everywhere.
pub fn host_name() -> String {
    Machine::current().address().to_string()
}

pub fn memory_limit_bytes() -> u64 {
    1 << 30
}

pub fn wall_clock_ms() -> i64 {
    START_MS
        + world::with(|world| {
            world.clock.elapsed.as_millis() as i64 + world.hardware().wall_clock_error_ms
        })
}

pub fn random_u64() -> u64 {
    world::with(|world| world.random.u64(..))
}

pub fn open_file_limit() -> usize {
    usize::MAX
}

//! The allocator's settings.

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

/// `mi_option_purge_delay` of `mimalloc.h`, which the crate does not export.
const PURGE_DELAY_MS: mi_option_t = 15;

/// By default mimalloc gives freed pages back after a second. A busy shard needs them again at its
/// next checkpoint, and waits while the kernel clears each huge one.
pub fn keep_freed_pages_longer() {
    // SAFETY: the option is a plain number, which any thread may read at any time.
    unsafe { mi_option_set_default(PURGE_DELAY_MS, 10_000) };
}

#[test]
fn the_option_is_the_delay() {
    // SAFETY: as above.
    let delay = || unsafe { libmimalloc_sys::mi_option_get(PURGE_DELAY_MS) };
    assert_eq!(delay(), 1000);
    keep_freed_pages_longer();
    assert_eq!(delay(), 10_000);
}

//! The memory that a shard's machines share.
//!
//! New keys stop first and growth second, so that a flood of groups or transactional ids leaves those
//! that exist room to work. Loading is never refused, so a failover may exceed the share.

use std::cell::Cell;
use std::rc::Rc;

/// An attachment of the shard.
#[derive(Clone)]
pub struct Share {
    bytes: usize,
    used_bytes: Rc<Cell<usize>>,
}

/// One machine's part of a [`Share`], or one share-partition's on its leader.
pub struct Usage {
    share: Share,
    bytes: Cell<usize>,
}

/// As a turn finds it.
#[derive(Clone, Copy)]
pub struct Room {
    pub(super) share_bytes: usize,
    pub(super) used_bytes: usize,
}

impl Share {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, used_bytes: Rc::default() }
    }

    pub fn join(&self) -> Usage {
        Usage { share: self.clone(), bytes: Cell::new(0) }
    }
}

impl Usage {
    #[inline]
    pub fn set(&self, bytes: usize) {
        self.share.used_bytes.update(|used| used - self.bytes.replace(bytes) + bytes);
    }

    #[inline]
    pub fn room(&self) -> Room {
        Room { share_bytes: self.share.bytes, used_bytes: self.share.used_bytes.get() }
    }
}

impl Room {
    pub fn takes_new_key(self) -> bool {
        self.used_bytes < self.share_bytes / 2
    }

    /// For more members, offsets or partitions of a key that exists.
    pub fn growth_bytes(self) -> usize {
        (self.share_bytes / 8 * 7).saturating_sub(self.used_bytes)
    }

    /// For what is held only until it replaces something else.
    pub fn takes_replacement(self) -> bool {
        self.used_bytes < self.share_bytes
    }
}

//! The memory that a shard's machines share.
//!
//! New keys stop first and growth second, so that a flood of groups or transactional ids leaves those
//! that exist room to work. Loading is never refused, so a failover may exceed the share.
//!
//! The states and the queues of share-partitions grow with their groups' partitions and answers. Each
//! kind has a part of the share, and together those stay below the mark at which new keys stop.

use std::cell::Cell;
use std::rc::Rc;

/// An attachment of the shard.
pub struct Share {
    whole: Rc<Account>,
    /// By tenant.
    parts: [Rc<Account>; 3],
}

#[derive(Clone, Copy)]
pub enum Tenant {
    GroupsAndTransactions,
    ShareStates,
    ShareQueues,
}

struct Account {
    bytes: usize,
    used_bytes: Cell<usize>,
}

/// What one machine takes of a [`Share`], or one share-partition on its leader.
pub struct Usage {
    whole: Rc<Account>,
    part: Rc<Account>,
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
        let account = |bytes| Rc::new(Account { bytes, used_bytes: Cell::new(0) });
        Self { whole: account(bytes), parts: [bytes, bytes / 16 * 3, bytes / 4].map(account) }
    }

    pub fn join(&self, tenant: Tenant) -> Usage {
        let (whole, part) = (self.whole.clone(), self.parts[tenant as usize].clone());
        Usage { whole, part, bytes: Cell::new(0) }
    }
}

impl Account {
    #[inline]
    fn room(&self) -> Room {
        Room { share_bytes: self.bytes, used_bytes: self.used_bytes.get() }
    }
}

impl Usage {
    #[inline]
    pub fn set(&self, bytes: usize) {
        let before = self.bytes.replace(bytes);
        for account in [&self.whole, &self.part] {
            account.used_bytes.update(|used| used - before + bytes);
        }
    }

    /// That of the share or of the tenant's part, whichever is fuller.
    #[inline]
    pub fn room(&self) -> Room {
        let (whole, part) = (self.whole.room(), self.part.room());
        let fill = |one: Room, other: Room| one.used_bytes as u128 * other.share_bytes as u128;
        if fill(part, whole) > fill(whole, part) { part } else { whole }
    }

    /// What the tenant may grow by, until other tenants have filled the whole share.
    pub fn spare_bytes(&self) -> usize {
        if self.whole.room().takes_replacement() { self.part.room().growth_bytes() } else { 0 }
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

    /// For what a machine can do without, which must leave room for new keys.
    pub fn spare_bytes(self) -> usize {
        (self.share_bytes / 4).saturating_sub(self.used_bytes)
    }

    /// For what is held only until it replaces something else.
    pub fn takes_replacement(self) -> bool {
        self.used_bytes < self.share_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn share_partitions_keep_no_new_group_out_and_new_groups_no_queue() {
        let share = Share::new(1_600);
        let [groups, states, queues] =
            [Tenant::GroupsAndTransactions, Tenant::ShareStates, Tenant::ShareQueues]
                .map(|tenant| share.join(tenant));
        for (usage, most) in [(&states, 300), (&queues, 400)] {
            usage.set(most - 1);
            assert!(usage.room().takes_replacement() && !usage.room().takes_new_key());
            usage.set(most);
            assert!(!usage.room().takes_replacement());
        }
        assert!(groups.room().takes_new_key());

        [&states, &queues].iter().for_each(|usage| usage.set(0));
        groups.set(1_400);
        assert_eq!((groups.room().growth_bytes(), queues.spare_bytes()), (0, 350));
        groups.set(1_600);
        assert_eq!(queues.spare_bytes(), 0);
    }
}

//! The coordinators of groups, of transactions and of share-partitions, on one driver.
//!
//! A key, such as a group's id, belongs to one partition of an internal topic. The leader of that
//! partition keeps a [`Machine`] for it, on the shard that owns the partition.
//!
//! - An operation reads the machine, writes records and returns a reply. Only replaying records
//!   changes what lasts, so a machine always equals its log, and needs no snapshots and no undo.
//! - A reply, a read's too, leaves only when all that the machine had seen is committed.
//! - A machine whose broker stops leading, or whose log fails, is dropped and loaded anew.

mod driver;
pub mod group;
mod load;
mod machine;
mod operations;
mod pattern;
pub mod peers;
#[cfg(test)]
mod rehearsal;
mod room;
mod seat;
pub mod share;
mod timers;
mod topics;
pub mod transaction;
mod turn;

pub use self::driver::Driver;
pub use self::machine::{Machine, Origin, Parked, Record};
pub use self::operations::{browse, run, run_each, run_everywhere, run_parked};
pub use self::pattern::{MATCHING_WORK_AT_ONCE, Pattern};
#[cfg(test)]
pub use self::rehearsal::Rehearsal;
pub use self::room::{Room, Share, Tenant, Usage};
pub use self::seat::Seat;
pub use self::timers::Timers;
pub use self::topics::InternalTopic;
pub use self::transaction::{Enlistment, run_in_transaction};
pub use self::turn::Turn;

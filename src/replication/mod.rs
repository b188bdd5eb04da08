//! A partition's replicas: the leader keeps the ISR and the high watermark, and followers fetch.
//!
//! - A replica counts toward the high watermark only up to what it has flushed.
//! - Followers may copy what the leader has not flushed, because a restarted leader never leads in
//!   its old epoch.
//! - A follower leaves the ISR only by a committed metadata record, and counts from the moment that
//!   the leader proposes it.
//! - The high watermark stands still while the ISR is below its minimum, so a replica that left the
//!   ISR then still holds every committed record.

mod commit;
mod copying;
mod every_replica;
mod fetcher;
mod handover;
mod leadership;
mod replica;
#[cfg(test)]
mod tests;
mod throttle;
mod transactions;

pub use self::commit::Commit;
pub use self::fetcher::{Fetcher, Source};
pub use self::handover::Role;
pub use self::leadership::{REVIEW_INTERVAL, Review};
pub use self::replica::{Acks, Replica};
pub use self::throttle::{Throttle, Throttles};
pub use self::transactions::Guard;

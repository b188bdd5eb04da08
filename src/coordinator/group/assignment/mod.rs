//! Pure: what members subscribe to and who should have which partition, for any kind of group whose
//! assignment the broker makes.

mod assignor;
mod partitions;
mod pattern;
mod range;
mod simple;
mod subscriptions;
mod tally;
mod target;
#[cfg(test)]
mod tests;
mod uniform;

pub use self::partitions::{Assignment, Partitions};
pub use self::pattern::{Matches, Scan, matching_digest};
pub use self::simple::share_out;
pub use self::subscriptions::{Subscription, Subscriptions, metadata_hash};
pub use self::tally::Tally;
pub use self::target::{Candidate, Target};

//! Holding clients to their quotas, and connections to their limits.
//!
//! A quota is an account that all shards share. Work is done first and charged afterwards, and a
//! connection whose account is then in debt is not read until the debt would be paid off.

mod bucket;
mod client;
mod connections;
mod hosts;
mod ledger;
mod stopwatch;
#[cfg(test)]
mod tests;

pub use self::bucket::{Bucket, Pace};
pub use self::client::{Client, FetchAllowance};
pub use self::connections::{Entrance, Refusal};
pub use self::hosts::Resolver;
pub use self::ledger::{Identity, Ledger, Share};
pub use self::stopwatch::Stopwatch;

//! Access control, with the rules of Kafka's StandardAuthorizer.
//!
//! The ACLs are part of the metadata image. `rules` decides from them, and a shard's [`Authorizer`]
//! remembers the decisions and logs the denials.

mod authorizer;
mod denials;
mod filter;
mod hosts;
mod rules;
#[cfg(test)]
mod tests;

pub use self::authorizer::{Authorizer, Rights};
pub use self::denials::Denials;
pub use self::filter::{Filter, NameMatch};
pub use self::hosts::is_valid_host;
pub use self::rules::{allowed_operations, may_write_some_topic};

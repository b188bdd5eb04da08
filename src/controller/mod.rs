//! Decides every change of metadata.
//!
//! An operation is a pure function that reads a [`Draft`], adds records to it and returns a reply.
//! The driver runs one at a time, commits its records as one entry of the Raft log, and releases the
//! reply when every shard has the new image.

mod brokers;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod draft;
mod driver;
mod handle;
mod placement;
mod producer_ids;
mod settings;
#[cfg(test)]
mod tests;

pub use self::create_topics::check_topic_name;
pub use self::delete_topics::NameAndId;
use self::draft::Draft;
pub use self::driver::Controller;
pub use self::handle::{Handle, Inbox, channel};
pub use self::settings::Resource;
use crate::protocol::ApiError;

/// How each of a request's topics or resources fared.
pub type Outcomes<Key, T> = Vec<(Key, Result<T, ApiError>)>;

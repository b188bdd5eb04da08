//! Decides every change of metadata.
//!
//! An operation is a pure function that reads a [`Draft`], adds records to it and returns a reply.
//! The driver runs one at a time, commits its records as one entry of the Raft log, and releases the
//! reply when every shard has the new image.

mod acls;
mod active;
mod announcements;
mod balancing;
mod brokers;
mod command;
mod command_fields;
mod create_partitions;
mod create_topics;
mod credentials;
mod delete_topics;
mod draft;
mod driver;
mod elections;
mod handle;
mod leadership;
mod life_cycle;
mod named_partitions;
mod placement;
mod producer_id_stock;
mod producer_ids;
mod quotas;
mod reassignment;
mod relay;
mod replicas;
mod retirement;
mod revision;
mod rules;
mod settings;
mod submission;
#[cfg(test)]
mod tests;

pub use self::active::Active;
pub use self::balancing::obstacles;
pub use self::command::{Answer, Command};
pub use self::create_topics::check_topic_name;
pub use self::credentials::{CredentialChange, TokenPlea};
pub use self::delete_topics::NameAndId;
pub use self::draft::Draft;
pub use self::driver::run;
pub use self::elections::Election;
pub use self::handle::Handle;
pub use self::life_cycle::{Arrival, LifeCycle};
pub use self::named_partitions::{ByTopic, PartitionOutcomes, refuse_all};
pub use self::placement::safe_replication_factor;
pub use self::quotas::{Mutator, QuotaChange};
pub use self::reassignment::Targets;
pub use self::replicas::IsrChange;
pub use self::settings::{Resource, refusal};
pub use self::submission::{Inbox, channel};
use crate::protocol::ApiError;

/// How each of a request's topics or resources fared.
pub type Outcomes<Key, T> = Vec<(Key, Result<T, ApiError>)>;

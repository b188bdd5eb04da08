//! Kafka's wire protocol: frames, request headers and the table of APIs.
//!
//! Produce decoding and the Produce, Fetch and ShareFetch responses are written here, because they
//! carry the data. Every other message is a struct of `kafka-protocol`.
//!
//! When such a struct is encoded at a version that lacks one of its fields, the field's schema
//! decides. One marked `ignorable` is left out. Any other must hold its default, or
//! [`Request::encode`] fails and the connection closes, so a handler sets those by version.

mod apis;
mod bounded;
mod error;
pub mod fetch;
mod frame;
mod hints;
mod oldest_list_offsets;
pub mod produce;
mod request;
mod rights;
pub mod share_fetch;
#[cfg(test)]
pub(crate) mod tests;
mod wire;

use kafka_protocol::protocol::StrBytes;

pub use self::apis::{APIS, Api, SHARE_STATE_APIS};
pub use self::error::{ApiError, BadRequest};
pub use self::frame::{FRAME_START_BYTES, SIZE_PREFIX_BYTES, check_frame_start};
pub use self::hints::{CurrentLeader, LeaderEndpoint};
pub use self::oldest_list_offsets::{OldestListOffsetsRequest, OldestListOffsetsResponse};
pub use self::request::Request;
pub use self::rights::{
    AclOperation, CLUSTER_NAME, Needs, Operations, PatternType, Permission, ResourceType,
};
pub(crate) use self::wire::write_unsigned_varint;
pub use self::wire::{Malformed, Reader, Writer};
use crate::types::TopicId;

/// How Produce and Fetch refer to a topic: by name up to v12, by id from v13.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TopicKey {
    Name(StrBytes),
    Id(TopicId),
}

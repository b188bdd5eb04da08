//! Which ids a group may have.

use kafka_protocol::ResponseError;

use super::Context;
use crate::protocol::AclOperation::Read;
use crate::protocol::ResourceType::Group;
use crate::types::limits::MAX_GROUP_TEXT_BYTES;

pub fn check(id: &str) -> Result<(), ResponseError> {
    if id.is_empty() { Err(ResponseError::InvalidGroupId) } else { check_length(id) }
}

/// Old clients commit under the empty id, so that group can be read and deleted too.
pub fn check_length(id: &str) -> Result<(), ResponseError> {
    if id.len() > MAX_GROUP_TEXT_BYTES { Err(ResponseError::InvalidGroupId) } else { Ok(()) }
}

/// For the requests of a group's members.
pub fn check_member(context: &Context, id: &str) -> Result<(), ResponseError> {
    context.access().check(Read, Group, id).and(check(id))
}

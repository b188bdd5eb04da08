//! Which ids a group may have.

use kafka_protocol::ResponseError;

use crate::types::limits::MAX_GROUP_TEXT_BYTES;

pub fn check(id: &str) -> Result<(), ResponseError> {
    if id.is_empty() { Err(ResponseError::InvalidGroupId) } else { check_length(id) }
}

/// Old clients commit under the empty id, so that group can be read and deleted too.
pub fn check_length(id: &str) -> Result<(), ResponseError> {
    if id.len() > MAX_GROUP_TEXT_BYTES { Err(ResponseError::InvalidGroupId) } else { Ok(()) }
}

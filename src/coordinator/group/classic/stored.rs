//! A classic group as its record holds it: Kafka's GroupMetadataValue.

use bytes::Bytes;

use crate::coordinator::group::Id;
use crate::coordinator::group::record::nullable_text;
use crate::protocol::{Malformed, Reader, Writer};

const VERSION: i16 = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredGroup {
    /// Empty until a member has joined.
    pub protocol_type: Id,
    pub generation: i32,
    pub protocol: Option<Id>,
    /// A group that has members but no leader must rebalance.
    pub leader: Option<Id>,
    pub state_since_ms: i64,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredMember {
    pub id: Id,
    pub instance_id: Option<Id>,
    pub client_id: Id,
    pub client_host: Id,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    /// Its metadata for the group's protocol.
    pub subscription: Bytes,
    pub assignment: Bytes,
}

impl StoredGroup {
    pub fn write(&self, value: &mut Writer) {
        value.i16(VERSION);
        value.string(Some(&self.protocol_type));
        value.i32(self.generation);
        value.string(self.protocol.as_deref());
        value.string(self.leader.as_deref());
        value.i64(self.state_since_ms);
        value.array(&self.members, |value, member| {
            value.string(Some(&member.id));
            value.string(member.instance_id.as_deref());
            value.string(Some(&member.client_id));
            value.string(Some(&member.client_host));
            value.i32(member.rebalance_timeout_ms);
            value.i32(member.session_timeout_ms);
            value.bytes(&member.subscription);
            value.bytes(&member.assignment);
        });
    }

    pub fn read(mut value: Reader) -> Result<Self, Malformed> {
        if value.i16()? != VERSION {
            return Err("a group's record has an unknown version");
        }
        Ok(Self {
            protocol_type: value.owned_string()?,
            generation: value.i32()?,
            protocol: nullable_text(&mut value)?,
            leader: nullable_text(&mut value)?,
            state_since_ms: value.i64()?,
            members: value.array(StoredMember::read)?,
        })
    }
}

impl StoredMember {
    fn read(value: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            id: value.owned_string()?,
            instance_id: nullable_text(value)?,
            client_id: value.owned_string()?,
            client_host: value.owned_string()?,
            rebalance_timeout_ms: value.i32()?,
            session_timeout_ms: value.i32()?,
            subscription: Bytes::copy_from_slice(&value.bytes()?),
            assignment: Bytes::copy_from_slice(&value.bytes()?),
        })
    }
}

//! The records of `__consumer_offsets`, in Kafka's formats. A key begins with its type.

use uuid::Uuid;

use super::Id;
use super::classic::StoredGroup;
use super::consumer::Consumer;
use super::managed::Change;
use super::managed::record::Format;
use super::offsets::{CommittedOffset, OffsetKey};
use super::share::Share;
use super::streams::Streams;
use crate::coordinator::Record;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::TopicId;

const OFFSET_KEY: i16 = 1;
const CLASSIC_GROUP_KEY: i16 = 2;

/// The only version of an offset's value that holds a time of expiry.
const EXPIRING_OFFSET_VERSION: i16 = 1;
/// Version 4 has a place for the topic's id, but monitors such as Burrow 1.2 cannot read it. So the
/// id goes in a header of the record.
const OFFSET_VERSION: i16 = 3;
const TOPIC_ID_HEADER: &[u8] = b"topic.id";

/// `None` is a tombstone.
pub enum GroupRecord {
    Offset(OffsetKey, Option<CommittedOffset>),
    Classic(Id, Option<StoredGroup>),
    Consumer(Id, Change<Consumer>),
    Share(Id, Change<Share>),
    Streams(Id, Change<Streams>),
}

impl Record for GroupRecord {
    fn write_key(&self, key: &mut Writer) {
        match self {
            Self::Offset(OffsetKey { group, topic, partition }, _) => {
                key.i16(OFFSET_KEY);
                key.string(Some(group));
                key.string(Some(topic));
                key.i32(*partition);
            }
            Self::Classic(id, _) => {
                key.i16(CLASSIC_GROUP_KEY);
                key.string(Some(id));
            }
            Self::Consumer(id, change) => change.write_key(id, key),
            Self::Share(id, change) => change.write_key(id, key),
            Self::Streams(id, change) => change.write_key(id, key),
        }
    }

    fn write_value(&self, value: &mut Writer) {
        match self {
            Self::Offset(_, Some(offset)) => write_offset(offset, value),
            Self::Classic(_, Some(group)) => group.write(value),
            Self::Consumer(_, change) => change.write_value(value),
            Self::Share(_, change) => change.write_value(value),
            Self::Streams(_, change) => change.write_value(value),
            Self::Offset(_, None) | Self::Classic(_, None) => {}
        }
    }

    fn read(mut key: Reader, value: Option<Reader>) -> Result<Option<Self>, Malformed> {
        Ok(match key.i16()? {
            OFFSET_KEY => {
                let (group, topic, partition) =
                    (key.owned_string()?, key.owned_string()?, key.i32()?);
                let offset = value.map(read_offset).transpose()?;
                Some(Self::Offset(OffsetKey { group, topic, partition }, offset))
            }
            CLASSIC_GROUP_KEY => {
                Some(Self::Classic(key.owned_string()?, value.map(StoredGroup::read).transpose()?))
            }
            kind if Consumer::TYPES.contains(&kind) => {
                Some(Change::<Consumer>::read(kind, key, value)?)
            }
            kind if Share::TYPES.contains(&kind) => Some(Change::<Share>::read(kind, key, value)?),
            kind if Streams::TYPES.contains(&kind) => {
                Some(Change::<Streams>::read(kind, key, value)?)
            }
            _ => None,
        })
    }

    fn header(&self) -> Option<(&[u8], &[u8])> {
        let Self::Offset(_, Some(offset)) = self else { return None };
        Some((TOPIC_ID_HEADER, offset.topic_id.0.as_bytes()))
    }

    fn read_header(&mut self, name: &[u8], value: &[u8]) {
        if let (Self::Offset(_, Some(offset)), TOPIC_ID_HEADER, Ok(id)) =
            (self, name, Uuid::from_slice(value))
        {
            offset.topic_id = TopicId(id);
        }
    }
}

fn write_offset(committed: &CommittedOffset, value: &mut Writer) {
    let expires = committed.expiry_ms.is_some();
    value.i16(if expires { EXPIRING_OFFSET_VERSION } else { OFFSET_VERSION });
    value.i64(committed.offset);
    if !expires {
        value.i32(committed.leader_epoch);
    }
    value.string(Some(&committed.metadata));
    value.i64(committed.commit_ms);
    if let Some(expiry_ms) = committed.expiry_ms {
        value.i64(expiry_ms);
    }
}

fn read_offset(mut value: Reader) -> Result<CommittedOffset, Malformed> {
    let expires = match value.i16()? {
        EXPIRING_OFFSET_VERSION => true,
        OFFSET_VERSION => false,
        _ => return Err("an offset's record has an unknown version"),
    };
    Ok(CommittedOffset {
        topic_id: TopicId::default(),
        offset: value.i64()?,
        leader_epoch: if expires { -1 } else { value.i32()? },
        metadata: value.owned_string()?,
        commit_ms: value.i64()?,
        expiry_ms: expires.then(|| value.i64()).transpose()?,
    })
}

pub fn nullable_text(value: &mut Reader) -> Result<Option<Id>, Malformed> {
    Ok(value.string()?.map(|text| text.as_str().into()))
}

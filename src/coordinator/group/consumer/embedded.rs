//! The subscriptions and assignments that classic consumers carry inside JoinGroup and SyncGroup.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::Partitions;
use crate::coordinator::group::record::nullable_text;
use crate::metadata::Image;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::PartitionId;

pub const PROTOCOL_TYPE: &str = "consumer";

/// Later ones may only add fields.
const LATEST_VERSION: i16 = 3;

pub struct EmbeddedSubscription {
    pub topics: BTreeSet<Id>,
    pub owned: Partitions,
    pub rack_id: Option<Id>,
}

impl EmbeddedSubscription {
    pub fn read(bytes: &Bytes, image: &Image) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(bytes, false);
        let version = read_version(reader)?;
        let topics = reader.array(Reader::owned_string::<Id>)?;
        let _user_data = reader.bytes()?;
        let owned =
            if version >= 1 { read_partitions(reader, image)? } else { Partitions::default() };
        if version >= 2 {
            let _generation = reader.i32()?;
        }
        let rack_id = if version >= 3 { nullable_text(reader)? } else { None };
        Ok(Self { topics, owned, rack_id: rack_id.filter(|rack| !rack.is_empty()) })
    }
}

fn read_version(reader: &mut Reader) -> Result<i16, Malformed> {
    Some(reader.i16()?).filter(|&version| version >= 0).ok_or("the version is negative")
}

/// Leaves out those that do not exist.
fn read_partitions(reader: &mut Reader, image: &Image) -> Result<Partitions, Malformed> {
    let mut partitions = Vec::new();
    reader.array::<(), ()>(|reader| {
        let topic = image.topic(&reader.owned_string::<String>()?);
        reader.array(|reader| {
            let index = reader.i32()?;
            let topic = topic.filter(|topic| topic.partition(index).is_some());
            partitions.extend(topic.map(|topic| PartitionId { topic: topic.id, index }));
            Ok(())
        })
    })?;
    Ok(partitions.into_iter().collect())
}

pub fn read_assignment(bytes: &Bytes, image: &Image) -> Result<Partitions, Malformed> {
    if bytes.is_empty() {
        return Ok(Partitions::default());
    }
    let reader = &mut Reader::new(bytes, false);
    read_version(reader)?;
    let partitions = read_partitions(reader, image)?;
    match reader.bytes()?.is_empty() {
        true => Ok(partitions),
        false => Err("a custom assignor keeps data in it, which would be lost"),
    }
}

/// In the version of the member's subscription.
pub fn write_assignment(partitions: &Partitions, subscription: &Bytes, image: &Image) -> Bytes {
    let version = read_version(&mut Reader::new(subscription, false)).unwrap_or(0);
    let topics =
        partitions.by_topic().filter_map(|(id, indexes)| Some((image.topic_by_id(id)?, indexes)));
    let mut writer = Writer::default();
    writer.i16(version.min(LATEST_VERSION));
    writer.array(Vec::from_iter(topics), |writer, (topic, indexes)| {
        writer.string(Some(&topic.name));
        writer.array(indexes, Writer::i32);
    });
    // No user data.
    writer.null_array();
    writer.buffer.into()
}

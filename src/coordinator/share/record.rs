//! Kafka's ShareSnapshot and ShareUpdate records.
//!
//! An update holds all that has changed since its snapshot. So the last record of each of the two
//! keys decides the state, and the topic can be compacted.

use super::warrant::Grave;
use super::{SharePartitionKey, StateBatch, Warrant};
use crate::coordinator::Record;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::{LeaderEpoch, Offset, PartitionId, TopicId};

const SNAPSHOT_KEY: i16 = 0;
const UPDATE_KEY: i16 = 1;
const VALUE_VERSION: i16 = 0;
const DELIVERY_COMPLETE_COUNT_TAG: usize = 0;
const WARRANT_HEADER: &[u8] = b"warrant";

/// The count of a state that has no start offset. A record leaves it out.
pub const UNCOUNTED: i32 = -1;

pub enum ShareRecord {
    Snapshot(SharePartitionKey, Snapshot),
    /// The tombstone of a snapshot.
    Deletion(SharePartitionKey, Option<Grave>),
    /// `None` is a tombstone.
    Update(SharePartitionKey, Option<Progress>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub state_epoch: i32,
    pub warrant: Warrant,
    pub created_ms: i64,
    pub written_ms: i64,
    pub progress: Progress,
}

/// What both kinds of record hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub snapshot_epoch: i32,
    pub leader_epoch: LeaderEpoch,
    pub start_offset: Offset,
    pub delivery_complete_count: i32,
    pub batches: Vec<StateBatch>,
}

impl Record for ShareRecord {
    fn write_key(&self, writer: &mut Writer) {
        let (key_type, key) = match self {
            Self::Snapshot(key, _) | Self::Deletion(key, _) => (SNAPSHOT_KEY, key),
            Self::Update(key, _) => (UPDATE_KEY, key),
        };
        writer.i16(key_type);
        writer.string(Some(key.group()));
        writer.uuid(key.partition.topic.0);
        writer.i32(key.partition.index);
    }

    fn write_value(&self, value: &mut Writer) {
        let (snapshot, progress) = match self {
            Self::Snapshot(_, snapshot) => (Some(snapshot), &snapshot.progress),
            Self::Update(_, Some(progress)) => (None, progress),
            Self::Deletion(..) | Self::Update(_, None) => return,
        };
        value.i16(VALUE_VERSION);
        value.flexible = true;
        value.i32(progress.snapshot_epoch);
        if let Some(snapshot) = snapshot {
            value.i32(snapshot.state_epoch);
        }
        value.i32(progress.leader_epoch.0);
        value.i64(progress.start_offset.0);
        if let Some(snapshot) = snapshot {
            value.i64(snapshot.created_ms);
            value.i64(snapshot.written_ms);
        }
        value.array(&progress.batches, |value, batch| {
            value.i64(batch.first.0);
            value.i64(batch.last.0);
            value.i8(batch.state as i8);
            value.i16(batch.delivery_count);
            value.no_tagged_fields();
        });
        let is_counted = progress.delivery_complete_count != UNCOUNTED;
        value.varint(is_counted.into());
        if is_counted {
            value.varint(DELIVERY_COMPLETE_COUNT_TAG);
            value.varint(size_of::<i32>());
            value.i32(progress.delivery_complete_count);
        }
    }

    fn read(mut key: Reader, value: Option<Reader>) -> Result<Option<Self>, Malformed> {
        let is_snapshot = match key.i16()? {
            SNAPSHOT_KEY => true,
            UPDATE_KEY => false,
            _ => return Ok(None),
        };
        let group = key.string()?.ok_or("a group's id is null")?;
        let partition = PartitionId { topic: TopicId(key.uuid()?), index: key.i32()? };
        let key = SharePartitionKey::new(&group, partition);
        let value = value.map(|value| read_value(value, is_snapshot)).transpose()?;
        Ok(Some(match (is_snapshot, value) {
            (true, Some(snapshot)) => Self::Snapshot(key, snapshot),
            (true, None) => Self::Deletion(key, None),
            (false, value) => Self::Update(key, value.map(|value| value.progress)),
        }))
    }

    fn header(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Snapshot(_, snapshot) => Some((WARRANT_HEADER, &snapshot.warrant.0)),
            Self::Deletion(_, Some(grave)) => Some((WARRANT_HEADER, &grave.0)),
            Self::Deletion(_, None) | Self::Update(..) => None,
        }
    }

    fn read_header(&mut self, name: &[u8], value: &[u8]) {
        match self {
            _ if name != WARRANT_HEADER => {}
            Self::Snapshot(_, snapshot) => snapshot.warrant = Warrant::parse(value),
            Self::Deletion(_, grave) => *grave = value.try_into().ok().map(Grave),
            Self::Update(..) => {}
        }
    }
}

/// The fields that an update lacks are zero.
fn read_value(mut value: Reader, is_snapshot: bool) -> Result<Snapshot, Malformed> {
    if value.i16()? != VALUE_VERSION {
        return Err("a share-partition's record is of a version that this release does not know");
    }
    value.flexible = true;
    let snapshot_epoch = value.i32()?;
    let state_epoch = if is_snapshot { value.i32()? } else { 0 };
    let (leader_epoch, start_offset) = (LeaderEpoch(value.i32()?), Offset(value.i64()?));
    let (created_ms, written_ms) = if is_snapshot { (value.i64()?, value.i64()?) } else { (0, 0) };
    let batches = value.array(|it| {
        let batch = StateBatch::from_numbers(it.i64()?, it.i64()?, it.i8()?, it.i16()?);
        it.skip_tagged_fields()?;
        batch.ok_or("a range of a share-partition makes no sense")
    })?;
    let mut delivery_complete_count = UNCOUNTED;
    value.tagged_fields(|tag, field| {
        if tag == DELIVERY_COMPLETE_COUNT_TAG {
            delivery_complete_count = field.i32()?;
        }
        Ok(())
    })?;
    let progress =
        Progress { snapshot_epoch, leader_epoch, start_offset, delivery_complete_count, batches };
    Ok(Snapshot { state_epoch, warrant: Warrant::default(), created_ms, written_ms, progress })
}

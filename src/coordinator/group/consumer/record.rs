//! The records of a consumer group, in Kafka's formats.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::member::{ClassicProfile, Held, Holding, Profile, Progress};
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Matches, Partitions, Subscription};
use crate::coordinator::group::record::nullable_text;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::{PartitionId, TopicId};

const EPOCH: i16 = 3;
const PROFILE: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const HOLDING: i16 = 8;
const MATCHES: i16 = 16;

const VALUE_VERSION: i16 = 0;

/// The one tagged field that any of these structs has.
const TAG: usize = 0;

/// `None` is a tombstone.
#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    /// ConsumerGroupMetadata: the group's epoch, and the hash of its topics.
    Epoch(Option<(i32, i64)>),
    /// ConsumerGroupTargetAssignmentMetadata: the target's epoch and time.
    TargetEpoch(Option<(i32, i64)>),
    /// ConsumerGroupMemberMetadata.
    Profile(Id, Option<Box<Profile>>),
    /// ConsumerGroupTargetAssignmentMember.
    Target(Id, Option<Partitions>),
    /// ConsumerGroupCurrentMemberAssignment.
    Holding(Id, Option<Holding>),
    /// ConsumerGroupRegularExpression.
    Matches(Id, Option<Matches>),
}

impl Change {
    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::TargetEpoch(None)
                | Self::Profile(_, None)
                | Self::Target(_, None)
                | Self::Holding(_, None)
                | Self::Matches(_, None)
        )
    }

    pub fn write_key(&self, group: &str, key: &mut Writer) {
        let (kind, rest) = match self {
            Self::Epoch(_) => (EPOCH, None),
            Self::TargetEpoch(_) => (TARGET_EPOCH, None),
            Self::Profile(member, _) => (PROFILE, Some(member)),
            Self::Target(member, _) => (TARGET, Some(member)),
            Self::Holding(member, _) => (HOLDING, Some(member)),
            Self::Matches(pattern, _) => (MATCHES, Some(pattern)),
        };
        key.i16(kind);
        key.string(Some(group));
        rest.into_iter().for_each(|text| key.string(Some(text)));
    }

    pub fn write_value(&self, value: &mut Writer) {
        if self.is_tombstone() {
            return;
        }
        value.i16(VALUE_VERSION);
        value.flexible = true;
        match self {
            Self::Epoch(Some((epoch, number))) | Self::TargetEpoch(Some((epoch, number))) => {
                value.i32(*epoch);
                write_tagged(value, Some(*number).filter(|&number| number != 0), Writer::i64);
            }
            Self::Profile(_, Some(profile)) => write_profile(value, profile),
            Self::Target(_, Some(partitions)) => {
                value.array(Vec::from_iter(partitions.by_topic()), |value, (topic, indexes)| {
                    value.uuid(topic.0);
                    value.array(indexes, Writer::i32);
                    value.no_tagged_fields();
                });
                value.no_tagged_fields();
            }
            Self::Holding(_, Some(holding)) => {
                value.i32(holding.epoch);
                value.i32(holding.previous_epoch);
                value.i8(holding.progress as i8);
                write_held(value, &holding.assigned);
                write_held(value, &holding.revoking);
                value.no_tagged_fields();
            }
            Self::Matches(_, Some(matches)) => {
                write_names(value, &matches.topics);
                value.i64(matches.topics_digest);
                value.i64(matches.timestamp_ms);
                value.no_tagged_fields();
            }
            _ => {}
        }
    }

    /// The group's id and the change, if the record is of one of these kinds.
    pub fn read(
        kind: i16,
        mut key: Reader,
        mut value: Option<Reader>,
    ) -> Result<Option<(Id, Self)>, Malformed> {
        if ![EPOCH, PROFILE, TARGET_EPOCH, TARGET, HOLDING, MATCHES].contains(&kind) {
            return Ok(None);
        }
        if let Some(value) = &mut value {
            if value.i16()? != VALUE_VERSION {
                return Err("a consumer group's record has an unknown version");
            }
            value.flexible = true;
        }
        let (group, value) = (key.owned_string()?, value.as_mut());
        let change = match kind {
            EPOCH => Self::Epoch(value.map(read_epoch).transpose()?),
            TARGET_EPOCH => Self::TargetEpoch(value.map(read_epoch).transpose()?),
            PROFILE => Self::Profile(key.owned_string()?, value.map(read_profile).transpose()?),
            TARGET => Self::Target(key.owned_string()?, value.map(read_target).transpose()?),
            HOLDING => Self::Holding(key.owned_string()?, value.map(read_holding).transpose()?),
            _ => Self::Matches(key.owned_string()?, value.map(read_matches).transpose()?),
        };
        Ok(Some((group, change)))
    }
}

fn write_tagged<T>(value: &mut Writer, field: Option<T>, write: impl FnOnce(&mut Writer, T)) {
    value.varint(field.is_some().into());
    if let Some(field) = field {
        value.tagged_field(TAG, |value| write(value, field));
    }
}

fn read_tagged<T>(
    value: &mut Reader,
    read: impl Fn(&mut Reader) -> Result<T, Malformed>,
) -> Result<Option<T>, Malformed> {
    let mut field = None;
    value.tagged_fields(|tag, content| {
        if tag == TAG {
            field = Some(read(content)?);
        }
        Ok(())
    })?;
    Ok(field)
}

fn write_names(value: &mut Writer, names: &BTreeSet<Id>) {
    value.array(names, |value, name| value.string(Some(name)));
}

fn write_profile(value: &mut Writer, profile: &Profile) {
    value.string(profile.instance_id.as_deref());
    value.string(profile.rack_id.as_deref());
    value.string(Some(&profile.client_id));
    value.string(Some(&profile.client_host));
    write_names(value, &profile.subscription.names);
    value.string(Some(&profile.subscription.pattern));
    value.i32(profile.rebalance_timeout_ms);
    value.string(profile.assignor.as_deref());
    write_tagged(value, Some(&profile.classic), |value, classic| {
        value.i8(classic.is_some().into());
        let Some(classic) = classic else { return };
        value.i32(classic.session_timeout_ms);
        value.array(&classic.protocols, |value, (name, metadata)| {
            value.string(Some(name));
            value.bytes(metadata);
            value.no_tagged_fields();
        });
        value.no_tagged_fields();
    });
}

fn read_profile(value: &mut Reader) -> Result<Box<Profile>, Malformed> {
    Ok(Box::new(Profile {
        instance_id: nullable_text(value)?,
        rack_id: nullable_text(value)?,
        client_id: value.owned_string()?,
        client_host: value.owned_string()?,
        subscription: Subscription {
            names: Arc::new(value.array(Reader::owned_string::<Id>)?),
            pattern: nullable_text(value)?.unwrap_or_default(),
        },
        rebalance_timeout_ms: value.i32()?,
        assignor: nullable_text(value)?,
        classic: read_tagged(value, read_classic)?.flatten(),
    }))
}

fn read_classic(value: &mut Reader) -> Result<Option<ClassicProfile>, Malformed> {
    if value.i8()? <= 0 {
        return Ok(None);
    }
    let session_timeout_ms = value.i32()?;
    let protocols = value.array(|value| {
        let protocol = (value.owned_string()?, Bytes::copy_from_slice(&value.bytes()?));
        value.skip_tagged_fields().map(|()| protocol)
    })?;
    Ok(Some(ClassicProfile { session_timeout_ms, protocols }))
}

fn write_held(value: &mut Writer, held: &Held) {
    let held = Vec::from_iter(held);
    let topics = held.chunk_by(|(left, _), (right, _)| left.topic == right.topic);
    value.array(Vec::from_iter(topics), |value, run| {
        value.uuid(run[0].0.topic.0);
        value.array(run, |value, (partition, _)| value.i32(partition.index));
        write_tagged(value, Some(run), |value, run| {
            value.array(run, |value, (_, epoch)| value.i32(**epoch));
        });
    });
}

/// A partition with no epoch of its own has the member's.
fn read_held(value: &mut Reader, member_epoch: i32) -> Result<Held, Malformed> {
    let mut held = Held::new();
    value.array::<(), ()>(|value| {
        let topic = TopicId(value.uuid()?);
        let indexes: Vec<_> = value.array(Reader::i32)?;
        let epochs: Option<Vec<_>> = read_tagged(value, |value| value.array(Reader::i32))?;
        let epochs = epochs.into_iter().flatten().chain(std::iter::repeat(member_epoch.max(0)));
        held.extend(indexes.into_iter().map(|index| PartitionId { topic, index }).zip(epochs));
        Ok(())
    })?;
    Ok(held)
}

fn read_holding(value: &mut Reader) -> Result<Holding, Malformed> {
    let (epoch, previous_epoch) = (value.i32()?, value.i32()?);
    let progress = match value.i8()? {
        0 => Progress::Stable,
        1 => Progress::Revoking,
        2 => Progress::Waiting,
        _ => return Err("a member's record has an unknown state"),
    };
    let (assigned, revoking) = (read_held(value, epoch)?, read_held(value, epoch)?);
    Ok(Holding { epoch, previous_epoch, progress, assigned, revoking })
}

fn read_target(value: &mut Reader) -> Result<Partitions, Malformed> {
    Ok(read_held(value, 0)?.into_keys().collect())
}

fn read_epoch(value: &mut Reader) -> Result<(i32, i64), Malformed> {
    Ok((value.i32()?, read_tagged(value, |value| value.i64())?.unwrap_or(0)))
}

fn read_matches(value: &mut Reader) -> Result<Matches, Malformed> {
    let topics = value.array(Reader::owned_string::<Id>)?;
    Ok(Matches { topics, topics_digest: value.i64()?, timestamp_ms: value.i64()? })
}

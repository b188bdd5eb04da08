//! The records of a group, and the parts of Kafka's formats that the protocols have in common.

use std::collections::BTreeSet;

use super::{Held, Holding, Progress, Protocol};
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Assignment, Partitions};
use crate::coordinator::group::record::GroupRecord;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::{PartitionId, TopicId};

const VALUE_VERSION: i16 = 0;

/// The one tagged field that most of these structs have.
const TAG: usize = 0;

/// `None` is a tombstone.
#[derive(Debug, PartialEq, Eq)]
pub enum Change<P: Protocol> {
    /// Kafka's GroupMetadata of the protocol.
    Epoch(Option<(i32, P::Basis)>),
    /// TargetAssignmentMetadata: the target's epoch and time.
    TargetEpoch(Option<(i32, i64)>),
    /// MemberMetadata.
    Profile(Id, Option<Box<P::Profile>>),
    /// TargetAssignmentMember.
    Target(Id, Option<Assignment<P::Unit>>),
    /// CurrentMemberAssignment.
    Holding(Id, Option<Holding<P::Unit>>),
    /// The name is empty if a group has only one.
    Extra(Id, Option<P::Extra>),
}

/// A protocol's records on disk. Each writer ends with the tagged fields of the whole value.
pub trait Format: Protocol {
    /// Those of the keys, in the order of [`Change`]'s variants.
    const TYPES: [i16; 6];
    /// The numbers of a member that is stable, revoking and waiting.
    const STATES: [i8; 3] = [0, 1, 2];
    const HAS_NAMED_EXTRAS: bool = false;

    /// What follows the epoch.
    fn write_basis(value: &mut Writer, basis: &Self::Basis);

    fn read_basis(value: &mut Reader) -> Result<Self::Basis, Malformed>;

    fn write_profile(value: &mut Writer, profile: &Self::Profile);

    fn read_profile(value: &mut Reader) -> Result<Self::Profile, Malformed>;

    fn write_target(value: &mut Writer, target: &Assignment<Self::Unit>);

    fn read_target(value: &mut Reader) -> Result<Assignment<Self::Unit>, Malformed>;

    /// What follows the member's state.
    fn write_units(value: &mut Writer, holding: &Holding<Self::Unit>);

    /// Those assigned, and those to be revoked.
    fn read_units(value: &mut Reader, epoch: i32) -> Result<[Held<Self::Unit>; 2], Malformed>;

    fn write_extra(value: &mut Writer, extra: &Self::Extra);

    fn read_extra(value: &mut Reader) -> Result<Self::Extra, Malformed>;
}

impl<P: Protocol> Change<P> {
    /// The records that remove a member.
    pub fn member_tombstones(id: &Id) -> [Self; 3] {
        [
            Self::Holding(id.clone(), None),
            Self::Target(id.clone(), None),
            Self::Profile(id.clone(), None),
        ]
    }

    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::TargetEpoch(None)
                | Self::Profile(_, None)
                | Self::Target(_, None)
                | Self::Holding(_, None)
                | Self::Extra(_, None)
        )
    }
}

impl<P: Format> Change<P> {
    pub fn write_key(&self, group: &str, key: &mut Writer) {
        let [epoch, target_epoch, profile, target, holding, extra] = P::TYPES;
        let (kind, rest) = match self {
            Self::Epoch(_) => (epoch, None),
            Self::TargetEpoch(_) => (target_epoch, None),
            Self::Profile(member, _) => (profile, Some(member)),
            Self::Target(member, _) => (target, Some(member)),
            Self::Holding(member, _) => (holding, Some(member)),
            Self::Extra(name, _) => (extra, P::HAS_NAMED_EXTRAS.then_some(name)),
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
            Self::Epoch(Some((epoch, basis))) => {
                value.i32(*epoch);
                P::write_basis(value, basis);
            }
            Self::TargetEpoch(Some((epoch, timestamp_ms))) => {
                value.i32(*epoch);
                write_tagged_number(value, *timestamp_ms);
            }
            Self::Profile(_, Some(profile)) => P::write_profile(value, profile),
            Self::Target(_, Some(target)) => P::write_target(value, target),
            Self::Holding(_, Some(holding)) => {
                value.i32(holding.epoch);
                value.i32(holding.previous_epoch);
                value.i8(P::STATES[holding.progress as usize]);
                P::write_units(value, holding);
            }
            Self::Extra(_, Some(extra)) => P::write_extra(value, extra),
            _ => {}
        }
    }

    /// Reads what follows the key's type, which is one of [`Format::TYPES`].
    pub fn read(
        kind: i16,
        mut key: Reader,
        mut value: Option<Reader>,
    ) -> Result<GroupRecord, Malformed> {
        if let Some(value) = &mut value {
            if value.i16()? != VALUE_VERSION {
                return Err("a group's record has an unknown version");
            }
            value.flexible = true;
        }
        let [epoch, target_epoch, profile, target, holding, _] = P::TYPES;
        let (group, value) = (key.owned_string()?, value.as_mut());
        let change = if kind == epoch {
            Self::Epoch(value.map(|value| read_epoch(value, P::read_basis)).transpose()?)
        } else if kind == target_epoch {
            Self::TargetEpoch(value.map(|value| read_epoch(value, read_tagged_number)).transpose()?)
        } else if kind == profile {
            Self::Profile(
                key.owned_string()?,
                value.map(P::read_profile).transpose()?.map(Box::new),
            )
        } else if kind == target {
            Self::Target(key.owned_string()?, value.map(P::read_target).transpose()?)
        } else if kind == holding {
            Self::Holding(key.owned_string()?, value.map(read_holding::<P>).transpose()?)
        } else {
            let name = if P::HAS_NAMED_EXTRAS { key.owned_string()? } else { Id::default() };
            Self::Extra(name, value.map(P::read_extra).transpose()?)
        };
        Ok(P::record(group, change))
    }
}

fn read_epoch<T>(
    value: &mut Reader,
    read_rest: fn(&mut Reader) -> Result<T, Malformed>,
) -> Result<(i32, T), Malformed> {
    Ok((value.i32()?, read_rest(value)?))
}

fn read_holding<P: Format>(value: &mut Reader) -> Result<Holding<P::Unit>, Malformed> {
    let (epoch, previous_epoch, state) = (value.i32()?, value.i32()?, value.i8()?);
    let known = [Progress::Stable, Progress::Revoking, Progress::Waiting];
    let progress = known.into_iter().find(|&progress| P::STATES[progress as usize] == state);
    let progress = progress.ok_or("a member's record has an unknown state")?;
    let [assigned, revoking] = P::read_units(value, epoch)?;
    Ok(Holding { epoch, previous_epoch, progress, assigned, revoking })
}

pub fn write_tagged<T>(value: &mut Writer, field: Option<T>, write: impl FnOnce(&mut Writer, T)) {
    value.varint(field.is_some().into());
    if let Some(field) = field {
        value.tagged_field(TAG, |value| write(value, field));
    }
}

pub fn read_tagged<T>(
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

pub fn write_names(value: &mut Writer, names: &BTreeSet<Id>) {
    value.array(names, |value, name| value.string(Some(name)));
}

pub fn write_tagged_number(value: &mut Writer, number: i64) {
    write_tagged(value, Some(number).filter(|&number| number != 0), Writer::i64);
}

pub fn read_tagged_number(value: &mut Reader) -> Result<i64, Malformed> {
    Ok(read_tagged(value, |value| value.i64())?.unwrap_or(0))
}

pub fn write_partitions(value: &mut Writer, partitions: &Partitions) {
    value.array(Vec::from_iter(partitions.by_topic()), |value, (topic, indexes)| {
        value.uuid(topic.0);
        value.array(indexes, Writer::i32);
        value.no_tagged_fields();
    });
}

/// Reads indexes and their epochs. An index with no epoch of its own has the member's.
pub fn read_indexes(
    value: &mut Reader,
    member_epoch: i32,
) -> Result<impl Iterator<Item = (i32, i32)> + use<>, Malformed> {
    let indexes: Vec<_> = value.array(Reader::i32)?;
    let epochs: Option<Vec<_>> = read_tagged(value, |value| value.array(Reader::i32))?;
    let epochs = epochs.into_iter().flatten().chain(std::iter::repeat(member_epoch.max(0)));
    Ok(indexes.into_iter().zip(epochs))
}

pub fn read_held(value: &mut Reader, member_epoch: i32) -> Result<Held<PartitionId>, Malformed> {
    let mut held = Held::new();
    value.array::<(), ()>(|value| {
        let topic = TopicId(value.uuid()?);
        let indexes = read_indexes(value, member_epoch)?;
        held.extend(indexes.map(|(index, epoch)| (PartitionId { topic, index }, epoch)));
        Ok(())
    })?;
    Ok(held)
}

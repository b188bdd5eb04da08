//! The records of a consumer group, in Kafka's formats.

use std::sync::Arc;

use bytes::Bytes;

use super::Consumer;
use super::profile::{ClassicProfile, Profile};
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Matches, Partitions, Subscription};
use crate::coordinator::group::managed::record::{
    Format, read_held, read_tagged, read_tagged_number, write_names, write_partitions,
    write_tagged, write_tagged_number,
};
use crate::coordinator::group::managed::{Held, Holding};
use crate::coordinator::group::record::nullable_text;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::PartitionId;

impl Format for Consumer {
    const TYPES: [i16; 6] = [3, 6, 5, 7, 8, 16];
    const HAS_NAMED_EXTRAS: bool = true;

    fn write_basis(value: &mut Writer, metadata_hash: &i64) {
        write_tagged_number(value, *metadata_hash);
    }

    fn read_basis(value: &mut Reader) -> Result<i64, Malformed> {
        read_tagged_number(value)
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

    fn read_profile(value: &mut Reader) -> Result<Profile, Malformed> {
        Ok(Profile {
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
        })
    }

    fn write_target(value: &mut Writer, target: &Partitions) {
        write_partitions(value, target);
        value.no_tagged_fields();
    }

    fn read_target(value: &mut Reader) -> Result<Partitions, Malformed> {
        Ok(read_held(value, 0)?.into_keys().collect())
    }

    fn write_units(value: &mut Writer, holding: &Holding<PartitionId>) {
        write_held(value, &holding.assigned);
        write_held(value, &holding.revoking);
        value.no_tagged_fields();
    }

    fn read_units(value: &mut Reader, epoch: i32) -> Result<[Held<PartitionId>; 2], Malformed> {
        Ok([read_held(value, epoch)?, read_held(value, epoch)?])
    }

    fn write_extra(value: &mut Writer, matches: &Matches) {
        write_names(value, &matches.topics);
        value.i64(matches.topics_digest);
        value.i64(matches.timestamp_ms);
        value.no_tagged_fields();
    }

    fn read_extra(value: &mut Reader) -> Result<Matches, Malformed> {
        let topics = value.array(Reader::owned_string::<Id>)?;
        Ok(Matches { topics, topics_digest: value.i64()?, timestamp_ms: value.i64()? })
    }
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

fn write_held(value: &mut Writer, held: &Held<PartitionId>) {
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

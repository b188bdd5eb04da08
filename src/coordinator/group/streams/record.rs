//! The records of a streams group, in Kafka's formats.

use std::sync::Arc;

use super::profile::Profile;
use super::task::{ROLES, Role, Task, Tasks, by_subtopology};
use super::topology::{Copartition, InternalTopic, Subtopology, Topology};
use super::{Basis, Holding, Streams};
use crate::coordinator::group::Id;
use crate::coordinator::group::managed::Held;
use crate::coordinator::group::managed::record::{Format, read_indexes, write_tagged};
use crate::coordinator::group::record::nullable_text;
use crate::protocol::{Malformed, Reader, Writer};

const VALIDATED_EPOCH_TAG: usize = 0;
const SETTINGS_TAG: usize = 1;
/// Kafka's format has no such field, and numbers its tags from 0.
const TOPOLOGY_SENDER_TAG: usize = 10_000;
const STANDBY_REPLICAS: &str = "num.standby.replicas";
const RACK_TAGS: &str = "rack.aware.assignment.tags";

impl Format for Streams {
    const TYPES: [i16; 6] = [17, 20, 19, 21, 22, 23];
    const STATES: [i8; 3] = [1, 2, 3];

    fn write_basis(value: &mut Writer, basis: &Basis) {
        value.i64(basis.metadata_hash);
        value.varint(1 + usize::from(basis.validated_epoch.is_some()));
        if let Some(epoch) = basis.validated_epoch {
            value.tagged_field(VALIDATED_EPOCH_TAG, |value| value.i32(epoch));
        }
        let replicas = basis.standby_replicas.to_string();
        let mut settings = vec![(STANDBY_REPLICAS, &*replicas), (RACK_TAGS, &*basis.rack_tags)];
        settings.retain(|(_, setting)| !setting.is_empty());
        value.tagged_field(SETTINGS_TAG, |value| value.array(settings, write_pair));
    }

    fn read_basis(value: &mut Reader) -> Result<Basis, Malformed> {
        let mut basis = Basis { metadata_hash: value.i64()?, ..Basis::default() };
        let mut settings = Vec::new();
        value.tagged_fields(|tag, content| {
            match tag {
                VALIDATED_EPOCH_TAG => basis.validated_epoch = Some(content.i32()?),
                SETTINGS_TAG => settings = content.array(read_pair)?,
                _ => {}
            }
            Ok(())
        })?;
        for (name, setting) in settings {
            match &*name {
                STANDBY_REPLICAS => {
                    basis.standby_replicas = setting.parse().map_err(|_| "a count is no number")?;
                }
                RACK_TAGS => basis.rack_tags = setting,
                _ => {}
            }
        }
        Ok(basis)
    }

    fn write_profile(value: &mut Writer, profile: &Profile) {
        value.string(profile.instance_id.as_deref());
        value.string(profile.rack_id.as_deref());
        value.string(Some(&profile.client_id));
        value.string(Some(&profile.client_host));
        value.i32(profile.rebalance_timeout_ms);
        value.i32(profile.topology_epoch.unwrap_or_default());
        value.string(Some(&profile.process_id));
        value.i8(if profile.endpoint.is_some() { 1 } else { -1 });
        if let Some((host, port)) = &profile.endpoint {
            value.string(Some(host));
            value.i16(port.cast_signed());
            value.no_tagged_fields();
        }
        value.array(profile.tags.iter().map(|(key, tag)| (&**key, &**tag)), write_pair);
        value.varint(profile.topology_sender.is_some().into());
        if let Some(sender) = &profile.topology_sender {
            value.tagged_field(TOPOLOGY_SENDER_TAG, |value| value.string(Some(sender)));
        }
    }

    fn read_profile(value: &mut Reader) -> Result<Profile, Malformed> {
        let endpoint = |value: &mut Reader| {
            let endpoint = (value.owned_string()?, value.i16()?.cast_unsigned());
            value.skip_tagged_fields().map(|()| endpoint)
        };
        let mut profile = Profile {
            instance_id: nullable_text(value)?,
            rack_id: nullable_text(value)?,
            client_id: value.owned_string()?,
            client_host: value.owned_string()?,
            rebalance_timeout_ms: value.i32()?,
            topology_epoch: Some(value.i32()?),
            topology_sender: None,
            process_id: value.owned_string()?,
            endpoint: (value.i8()? > 0).then(|| endpoint(value)).transpose()?,
            tags: Arc::new(value.array(read_pair)?),
        };
        value.tagged_fields(|tag, content| {
            if tag == TOPOLOGY_SENDER_TAG {
                profile.topology_sender = Some(content.owned_string()?);
            }
            Ok(())
        })?;
        Ok(profile)
    }

    fn write_target(value: &mut Writer, target: &Tasks) {
        for role in ROLES {
            value.array(by_subtopology(target.iter(), role), |value, (id, partitions)| {
                value.string(Some(&id));
                value.array(partitions, Writer::i32);
                value.no_tagged_fields();
            });
        }
        value.no_tagged_fields();
    }

    fn read_target(value: &mut Reader) -> Result<Tasks, Malformed> {
        Ok(read_held(value, 0)?.into_keys().collect())
    }

    fn write_units(value: &mut Writer, holding: &Holding) {
        for held in [&holding.assigned, &holding.revoking] {
            ROLES.into_iter().for_each(|role| write_held(value, held, role));
        }
        value.no_tagged_fields();
    }

    fn read_units(value: &mut Reader, epoch: i32) -> Result<[Held<Task>; 2], Malformed> {
        Ok([read_held(value, epoch)?, read_held(value, epoch)?])
    }

    fn write_extra(value: &mut Writer, topology: &Arc<Topology>) {
        value.i32(topology.epoch);
        value.array(&topology.subtopologies, |value, (id, part)| {
            value.string(Some(id));
            write_subtopology(value, part);
        });
        value.no_tagged_fields();
    }

    fn read_extra(value: &mut Reader) -> Result<Arc<Topology>, Malformed> {
        let epoch = value.i32()?;
        let parts = value.array(|value| Ok((value.owned_string()?, read_subtopology(value)?)))?;
        Ok(Arc::new(Topology::new(epoch, parts)))
    }
}

fn write_pair(value: &mut Writer, (key, text): (&str, &str)) {
    value.string(Some(key));
    value.string(Some(text));
    value.no_tagged_fields();
}

fn read_pair(value: &mut Reader) -> Result<(Id, Id), Malformed> {
    let pair = (value.owned_string()?, value.owned_string()?);
    value.skip_tagged_fields().map(|()| pair)
}

fn write_held(value: &mut Writer, held: &Held<Task>, role: Role) {
    value.array(by_subtopology(held.keys().cloned(), role), |value, (id, partitions)| {
        value.string(Some(&id));
        value.array(partitions.iter().copied(), Writer::i32);
        write_tagged(value, (role == Role::Active).then_some(partitions), |value, partitions| {
            value.array(partitions, |value, it| value.i32(held[&Task::new(role, &id, it)]));
        });
    });
}

fn read_held(value: &mut Reader, member_epoch: i32) -> Result<Held<Task>, Malformed> {
    let mut held = Held::new();
    for role in ROLES {
        value.array::<(), ()>(|value| {
            let id = value.owned_string()?;
            let partitions =
                read_indexes(value, if role == Role::Active { member_epoch } else { 0 })?;
            held.extend(
                partitions.map(|(partition, epoch)| (Task::new(role, &id, partition), epoch)),
            );
            Ok(())
        })?;
    }
    Ok(held)
}

/// The two empty lists are those of regular expressions, which no topology may have.
fn write_subtopology(value: &mut Writer, part: &Subtopology) {
    let name = |value: &mut Writer, name: &Id| value.string(Some(name));
    value.array(&part.sources, name);
    value.length(0);
    value.array(&part.changelogs, write_topic);
    value.array(&part.repartition_sinks, name);
    value.array(&part.repartition_sources, write_topic);
    value.array(&part.copartitions, |value, join| {
        value.array(join.sources.iter().copied(), Writer::i16);
        value.length(0);
        value.array(join.repartition_sources.iter().copied(), Writer::i16);
        value.no_tagged_fields();
    });
    value.no_tagged_fields();
}

fn read_subtopology(value: &mut Reader) -> Result<Subtopology, Malformed> {
    let sources = value.array(Reader::owned_string::<Id>)?;
    let _patterns: Vec<Id> = value.array(Reader::owned_string)?;
    let part = Subtopology {
        sources,
        changelogs: value.array(read_topic)?,
        repartition_sinks: value.array(Reader::owned_string::<Id>)?,
        repartition_sources: value.array(read_topic)?,
        copartitions: value.array(|value| {
            let mut places = || value.array::<_, Vec<_>>(Reader::i16);
            let (sources, _patterns, repartition_sources) = (places()?, places()?, places()?);
            value.skip_tagged_fields().map(|()| Copartition { sources, repartition_sources })
        })?,
    };
    value.skip_tagged_fields().map(|()| part)
}

fn write_topic(value: &mut Writer, topic: &InternalTopic) {
    value.string(Some(&topic.name));
    value.i32(topic.partitions);
    value.i16(topic.replication_factor);
    value.array(topic.settings.iter().map(|(key, setting)| (&**key, &**setting)), write_pair);
    value.no_tagged_fields();
}

fn read_topic(value: &mut Reader) -> Result<InternalTopic, Malformed> {
    let topic = InternalTopic {
        name: value.owned_string()?,
        partitions: value.i32()?,
        replication_factor: value.i16()?,
        settings: value.array(read_pair)?,
    };
    value.skip_tagged_fields().map(|()| topic)
}

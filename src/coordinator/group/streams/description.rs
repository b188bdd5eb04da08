//! A group as StreamsGroupDescribe shows it.

use std::collections::BTreeMap;

use kafka_protocol::messages::TopicName;
use kafka_protocol::messages::streams_group_describe_response::{
    self as shown, Assignment, DescribedGroup, Endpoint, KeyValue, TaskIds, TaskOffset, TopicInfo,
};

use super::layout::partition_count;
use super::task::{ROLES, TaskId, Tasks, by_subtopology};
use super::topology::{InternalTopic, Topology};
use super::{Group, Member, Streams};
use crate::config::STICKY_ASSIGNOR;
use crate::coordinator::group::managed::Protocol;
use crate::coordinator::group::{Groups, Id, Turn, on_wire};
use crate::metadata::Image;
use crate::protocol::ApiError;

impl Groups {
    pub fn describe_streams_group(
        &self,
        id: &str,
        turn: &Turn,
    ) -> Result<DescribedGroup, ApiError> {
        let group = self.streams.groups.get(id).ok_or_else(|| self.not_found::<Streams>(id))?;
        let image = group.basis.validated_epoch.map(|_| &**turn.image);
        Ok(DescribedGroup::default()
            .with_group_state(Streams::state(group).into())
            .with_group_epoch(group.epoch)
            .with_assignment_epoch(group.target.epoch)
            .with_assignor_name(Some(STICKY_ASSIGNOR.into()))
            .with_topology(group.own.topology.as_ref().map(|it| topology(it, image)))
            .with_members(group.members.iter().map(|(id, it)| member(group, id, it)).collect()))
    }
}

/// With an image, internal topics have the partition counts that they were given.
fn topology(topology: &Topology, image: Option<&Image>) -> shown::Topology {
    let names = |names: &[Id]| {
        let mut names = Vec::from_iter(names.iter().map(|name| TopicName(on_wire(name))));
        names.sort();
        names
    };
    let info = |topic: &InternalTopic| {
        let count = image.and_then(|image| partition_count(image, &topic.name));
        TopicInfo::default()
            .with_name(on_wire(&topic.name).into())
            .with_partitions(count.unwrap_or(topic.partitions))
            .with_replication_factor(topic.replication_factor)
            .with_topic_configs(
                topic.settings.iter().map(|(key, value)| pair(key, value)).collect(),
            )
    };
    let infos = |topics: &[InternalTopic]| {
        let by_name = BTreeMap::from_iter(topics.iter().map(|topic| (&topic.name, info(topic))));
        by_name.into_values().collect()
    };
    let parts = topology.subtopologies.iter().map(|(id, part)| {
        shown::Subtopology::default()
            .with_subtopology_id(on_wire(id))
            .with_source_topics(names(&part.sources))
            .with_repartition_sink_topics(names(&part.repartition_sinks))
            .with_state_changelog_topics(infos(&part.changelogs))
            .with_repartition_source_topics(infos(&part.repartition_sources))
    });
    shown::Topology::default().with_epoch(topology.epoch).with_subtopologies(Some(parts.collect()))
}

fn member(group: &Group, id: &Id, Member { profile, holding }: &Member) -> shown::Member {
    let endpoint =
        |(host, port): &(Id, u16)| Endpoint::default().with_host(on_wire(host)).with_port(*port);
    let reported = group.own.unrecorded.offsets.of(id);
    shown::Member::default()
        .with_member_id(on_wire(id))
        .with_member_epoch(holding.epoch)
        .with_instance_id(profile.instance_id.as_deref().map(on_wire))
        .with_rack_id(profile.rack_id.as_deref().map(on_wire))
        .with_client_id(on_wire(&profile.client_id))
        .with_client_host(on_wire(&profile.client_host))
        .with_topology_epoch(profile.topology_epoch.unwrap_or_default())
        .with_process_id(on_wire(&profile.process_id))
        .with_user_endpoint(profile.endpoint.as_ref().map(endpoint))
        .with_client_tags(profile.tags.iter().map(|(key, value)| pair(key, value)).collect())
        .with_task_offsets(reported.reached.iter().map(offset).collect())
        .with_task_end_offsets(reported.ends.iter().map(offset).collect())
        .with_assignment(assignment(&holding.assignment()))
        .with_target_assignment(assignment(group.target.of(id)))
}

fn pair(key: &str, value: &str) -> KeyValue {
    KeyValue::default().with_key(on_wire(key)).with_value(on_wire(value))
}

fn offset((task, offset): &(TaskId, i64)) -> TaskOffset {
    TaskOffset::default()
        .with_subtopology_id(on_wire(&task.subtopology))
        .with_partition(task.partition)
        .with_offset(*offset)
}

fn assignment(tasks: &Tasks) -> Assignment {
    let run = |(id, partitions): (Id, _)| {
        TaskIds::default().with_subtopology_id(on_wire(&id)).with_partitions(partitions)
    };
    let [active, standby, warmup] =
        ROLES.map(|role| by_subtopology(tasks.iter(), role).into_iter().map(run).collect());
    Assignment::default()
        .with_active_tasks(active)
        .with_standby_tasks(standby)
        .with_warmup_tasks(warmup)
}

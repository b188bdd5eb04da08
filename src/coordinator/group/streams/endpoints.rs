//! Where interactive queries find the state of each partition.

use kafka_protocol::messages::streams_group_heartbeat_response::{
    Endpoint, EndpointToPartitions, TopicPartition,
};

use super::task::{Role, by_subtopology};
use super::{Group, Member};
use crate::coordinator::group::on_wire;

/// An entry for each member that has an endpoint.
pub fn partitions(group: &Group) -> Vec<EndpointToPartitions> {
    let entry = |member: &Member| {
        let (host, port) = member.profile.endpoint.as_ref()?;
        let entry = EndpointToPartitions::default()
            .with_user_endpoint(Endpoint::default().with_host(on_wire(host)).with_port(*port))
            .with_active_partitions(inputs(group, member, Role::Active))
            .with_standby_partitions(inputs(group, member, Role::Standby));
        Some(entry)
    };
    group.members.values().filter_map(entry).collect()
}

/// A task has no partition of an input with fewer partitions than its own number.
fn inputs(group: &Group, member: &Member, role: Role) -> Vec<TopicPartition> {
    let mut topics = Vec::new();
    for (id, tasks) in by_subtopology(member.holding.assigned.keys().cloned(), role) {
        let Some(shape) = group.own.unrecorded.layout.subtopologies.get(&id) else { continue };
        let inputs = shape.inputs.iter().take_while(|(_, count)| *count > tasks[0]);
        topics.extend(inputs.map(|(name, count)| {
            let partitions = tasks.iter().copied().take_while(|partition| partition < count);
            TopicPartition::default()
                .with_topic(on_wire(name).into())
                .with_partitions(partitions.collect())
        }));
    }
    topics
}

//! Where interactive queries find the state of each partition.
//!
//! A change costs the coordinator only the member's own entry, and a reply only a reference. The
//! list is written out on the shard that sends it.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use kafka_protocol::messages::streams_group_heartbeat_response::{
    Endpoint, EndpointToPartitions, TopicPartition,
};

use super::Member;
use super::layout::{Layout, Shape};
use super::task::{Role, by_subtopology};
use crate::coordinator::group::{Id, on_wire};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Endpoints {
    /// A member that names another one is sent the list.
    pub epoch: i32,
    has_changed: bool,
    list: EndpointList,
}

/// As it was at one epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EndpointList {
    /// Only members that have an endpoint.
    pub(super) entries: OrdMap<Id, Arc<Entry>>,
    shapes: Arc<BTreeMap<Id, Shape>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry {
    endpoint: (Id, u16),
    active: Vec<(Id, Vec<i32>)>,
    standby: Vec<(Id, Vec<i32>)>,
}

impl Endpoints {
    pub fn note(&mut self, id: &Id, Member { profile, holding }: &Member) {
        let entry = profile.endpoint.clone().map(|endpoint| {
            let [active, standby] = [Role::Active, Role::Standby]
                .map(|role| by_subtopology(holding.assigned.keys().cloned(), role));
            Arc::new(Entry { endpoint, active, standby })
        });
        if self.list.entries.get(id) != entry.as_ref() {
            self.has_changed = true;
            match entry {
                Some(entry) => self.list.entries.insert(id.clone(), entry),
                None => self.list.entries.remove(id),
            };
        }
    }

    pub fn follow(&mut self, layout: &Layout) {
        self.has_changed |=
            !self.list.entries.is_empty() && self.list.shapes != layout.subtopologies;
        self.list.shapes = layout.subtopologies.clone();
    }

    /// Gives all changes since the last call one epoch. Returns whether there were any.
    pub fn publish(&mut self, is_new_group: bool) -> bool {
        self.epoch = self.epoch.wrapping_add((self.has_changed && !is_new_group).into());
        std::mem::take(&mut self.has_changed)
    }

    pub fn list(&self) -> EndpointList {
        self.list.clone()
    }
}

impl EndpointList {
    pub fn on_wire(&self) -> Vec<EndpointToPartitions> {
        let entries = self.entries.values().map(|entry| {
            let (host, port) = &entry.endpoint;
            EndpointToPartitions::default()
                .with_user_endpoint(Endpoint::default().with_host(on_wire(host)).with_port(*port))
                .with_active_partitions(self.inputs(&entry.active))
                .with_standby_partitions(self.inputs(&entry.standby))
        });
        entries.collect()
    }

    /// A task has no partition of an input with fewer partitions than its own number.
    fn inputs(&self, runs: &[(Id, Vec<i32>)]) -> Vec<TopicPartition> {
        let mut topics = Vec::new();
        for (id, tasks) in runs {
            let Some(shape) = self.shapes.get(id) else { continue };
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
}

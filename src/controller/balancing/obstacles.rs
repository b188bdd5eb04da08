//! Why a broker cannot be drained or emptied. It follows from the image, so any broker can tell.

use std::collections::BTreeMap;

use super::layout::{Entry, Layout, Member};
use crate::metadata::Image;
use crate::types::NodeId;

/// For each such broker a sentence for the operator, about the first partition that is in the way.
pub fn obstacles(image: &Image) -> BTreeMap<NodeId, String> {
    image.drained_brokers().next().map(|_| Layout::of(image, 1).obstacles()).unwrap_or_default()
}

impl Layout<'_> {
    pub fn obstacles(&self) -> BTreeMap<NodeId, String> {
        self.image.drained_brokers().filter_map(|id| Some((id, self.obstacle(id)?))).collect()
    }

    fn obstacle(&self, id: NodeId) -> Option<String> {
        let is_decommissioned = self.image.is_decommissioned(id);
        let mut held = self.entries.iter().filter(|it| it.partition.replicas.contains(&id));
        held.find_map(|entry| {
            let (goal, reason) = match is_decommissioned {
                true => ("emptied", self.keeps_replica(entry)?),
                false => ("drained", keeps_lead(entry, id)?.to_owned()),
            };
            let (topic, index) = (&entry.topic.name, entry.id.index);
            Some(format!("Broker {id} cannot be {goal} yet: {topic}-{index} {reason}."))
        })
    }

    fn keeps_replica(&self, entry: &Entry) -> Option<String> {
        let partition = entry.partition;
        if partition.leader == NodeId::NONE {
            return Some(
                "has no leader to copy from. Bring back one of its replicas, or delete the topic"
                    .to_owned(),
            );
        }
        if partition.is_reassigning() {
            let is_down = |id: &&NodeId| self.member(**id).is_some_and(|member| !member.is_up);
            if let Some(id) = partition.adding.iter().find(is_down) {
                return Some(waits_for(self.member(*id)?));
            }
            let has_copied = partition.adding.iter().all(|id| partition.isr.contains(id));
            let remedy = "Bring the others back, or lower its min.insync.replicas";
            return has_copied
                .then(|| format!("would be left with too few in-sync replicas. {remedy}"));
        }
        let (needed, left) = (entry.replicas.len(), self.staying().count());
        if needed > left {
            return Some(format!(
                "has {needed} replica(s), and {left} broker(s) would be left. Add a broker, or \
                 reassign the topic to fewer replicas"
            ));
        }
        let mut target = entry.replicas.clone();
        for turn in (0..needed).filter(|&turn| !self.members[entry.replicas[turn]].stays) {
            let best = self.best_spread(&target);
            let is_able = |place: &&usize| {
                self.members[**place].is_up && self.members[**place].takes_replicas()
            };
            let Some(&able) = best.iter().find(is_able) else {
                return Some(waits_for(&self.members[*best.first()?]));
            };
            target[turn] = able;
        }
        None
    }
}

fn keeps_lead(entry: &Entry, id: NodeId) -> Option<&'static str> {
    (entry.partition.leader == id).then_some(match entry.partition.replicas.len() {
        1 => "has no other replica. Give it more replicas, or decommission the broker",
        _ => "has no other in-sync replica that is not drained. Wait for one, or restore one",
    })
}

fn waits_for(member: &Member) -> String {
    let state = match member {
        Member { is_up: false, .. } => "is down. Start it, or decommission it",
        Member { is_drained: true, .. } => "is drained. Restore it, or add a broker",
        Member { is_low_on_room: true, .. } => "is low on disk space. Free some, or add a broker",
        _ => "has no room for more replicas. Raise its hotspool.memory.bytes, or add a broker",
    };
    format!("waits for broker {}, which {state}", member.id)
}

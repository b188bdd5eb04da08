//! What members say of the state on their disks: for each task, a sum over its changelogs.
//!
//! It only advises the assignor. So what names no task is dropped, not refused, since a disk may
//! have the state of an earlier topology. And a crowded coordinator does without it.

use std::collections::BTreeMap;

use kafka_protocol::messages::streams_group_heartbeat_request::TaskOffset;

use super::task::TaskId;
use super::{Step, Streams, StreamsHeartbeat};
use crate::coordinator::group::Id;
use crate::types::limits::MAX_PARTITIONS;

/// By member.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reports {
    by_member: BTreeMap<Id, Report>,
    weight_bytes: usize,
}

/// Each list has a task once.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub reached: Vec<(TaskId, i64)>,
    pub ends: Vec<(TaskId, i64)>,
}

impl Report {
    fn weight_bytes(&self) -> usize {
        const PER_OFFSET: usize = 64;
        (self.reached.len() + self.ends.len()) * PER_OFFSET
    }
}

impl Reports {
    pub fn of(&self, member: &str) -> &Report {
        static NONE: Report = Report { reached: Vec::new(), ends: Vec::new() };
        self.by_member.get(member).unwrap_or(&NONE)
    }

    pub fn forget(&mut self, member: &str) {
        self.weight_bytes -= self.by_member.remove(member).map_or(0, |old| old.weight_bytes());
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }
}

impl Step<'_, '_> {
    pub(super) fn hear_offsets(&mut self, id: &Id, heartbeat: &StreamsHeartbeat) {
        let (reached, ends) =
            (&heartbeat.request.task_offsets, &heartbeat.request.task_end_offsets);
        if reached.is_none() && ends.is_none() {
            return;
        }
        let own = &self.group().own;
        let old = own.unrecorded.offsets.of(id);
        let [reached, ends] = [(reached, &old.reached), (ends, &old.ends)]
            .map(|(sent, old)| sent.as_ref().map_or_else(|| old.clone(), |it| own.of_tasks(it)));
        let new = Report { reached, ends };
        let fits = new.weight_bytes() <= old.weight_bytes() + self.turn.room.spare_bytes();
        self.amend(|own| {
            let reports = &mut own.unrecorded.offsets;
            reports.forget(id);
            if fits {
                reports.weight_bytes += new.weight_bytes();
                reports.by_member.insert(id.clone(), new);
            }
        });
    }
}

impl Streams {
    /// A client does not repeat its report, so until the tasks are known any possible one counts.
    fn of_tasks(&self, sent: &[TaskOffset]) -> Vec<(TaskId, i64)> {
        let layout = &self.unrecorded.layout;
        let known = sent.iter().filter_map(|sent| {
            let parts = &self.topology.as_ref()?.subtopologies;
            let (subtopology, _) = parts.get_key_value(sent.subtopology_id.as_str())?;
            let task = TaskId { subtopology: subtopology.clone(), partition: sent.partition };
            let exists = match layout.obstacle {
                None => layout.has(&task),
                Some(_) => (0..MAX_PARTITIONS as i32).contains(&task.partition),
            };
            exists.then_some((task, sent.offset))
        });
        BTreeMap::from_iter(known).into_iter().collect()
    }
}

//! The sticky assignor. Tasks, members and processes are known by their places in a list.

mod active;
mod standby;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::layout::Shape;
use super::task::{Role, Task, TaskId, Tasks};
use crate::coordinator::group::Id;

pub struct Candidate<'a> {
    pub process_id: &'a str,
    /// What the last assignment gave it.
    pub tasks: &'a Tasks,
    /// How far the state on its disk has come.
    pub offsets: &'a [(TaskId, i64)],
}

struct Slot<'a> {
    subtopology: &'a Id,
    partition: i32,
    is_stateful: bool,
    /// The member that had it as an active task.
    owner: Option<usize>,
    /// Those that had it as a standby, then its owner, then others that have some of its state, the
    /// furthest first.
    warm: Vec<usize>,
}

struct Processes {
    of_member: Vec<usize>,
    members: Vec<Vec<usize>>,
}

/// The tasks of each candidate.
pub fn assign(
    subtopologies: &BTreeMap<Id, Shape>,
    candidates: &[Candidate],
    standby_replicas: usize,
) -> Vec<Tasks> {
    if candidates.is_empty() {
        return Vec::new();
    }
    let (slots, processes) = (slots(subtopologies, candidates), processes(candidates));
    let owners = active::assign(&slots, &processes);
    let standbys = standby::assign(&slots, &processes, &owners, standby_replicas);
    let mut parts = vec![Vec::new(); candidates.len()];
    for ((slot, owner), standbys) in slots.iter().zip(owners).zip(standbys) {
        let task = |role| Task::new(role, slot.subtopology, slot.partition);
        parts[owner].push(task(Role::Active));
        standbys.into_iter().for_each(|member| parts[member].push(task(Role::Standby)));
    }
    parts.into_iter().map(Tasks::from_iter).collect()
}

fn processes(candidates: &[Candidate]) -> Processes {
    let mut places = BTreeMap::new();
    let mut processes = Processes { of_member: Vec::new(), members: Vec::new() };
    for (member, candidate) in candidates.iter().enumerate() {
        let process = *places.entry(candidate.process_id).or_insert_with(|| {
            processes.members.push(Vec::new());
            processes.members.len() - 1
        });
        processes.of_member.push(process);
        processes.members[process].push(member);
    }
    processes
}

fn slots<'a>(subtopologies: &'a BTreeMap<Id, Shape>, candidates: &[Candidate]) -> Vec<Slot<'a>> {
    let (mut slots, mut ranges) = (Vec::new(), BTreeMap::new());
    for (subtopology, shape) in subtopologies {
        let (start, is_stateful) = (slots.len(), shape.is_stateful);
        let slot =
            |partition| Slot { subtopology, partition, is_stateful, owner: None, warm: vec![] };
        slots.extend((0..shape.task_count()).map(slot));
        ranges.insert(subtopology, start..slots.len());
    }
    let place =
        |id: &TaskId| ranges.get(&id.subtopology)?.clone().nth(id.partition.try_into().ok()?);
    let mut reports = Vec::new();
    for (member, candidate) in candidates.iter().enumerate() {
        for task in candidate.tasks.iter() {
            match (place(&task.id), task.role) {
                (Some(place), Role::Active) => slots[place].owner = Some(member),
                (Some(place), _) => slots[place].warm.push(member),
                (None, _) => {}
            }
        }
        let known = candidate.offsets.iter().filter_map(|(id, offset)| Some((place(id)?, *offset)));
        reports.extend(known.map(|(place, offset)| (Reverse(offset), member, place)));
    }
    slots.iter_mut().for_each(|slot| slot.warm.extend(slot.owner));
    reports.sort_unstable();
    reports.into_iter().for_each(|(_, member, place)| slots[place].warm.push(member));
    slots
}

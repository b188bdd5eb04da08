//! Tasks, each of which processes one partition of all of a subtopology's inputs.

use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::Assignment;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId {
    pub subtopology: Id,
    pub partition: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Active,
    /// Keeps a copy of the task's state.
    Standby,
    /// Messages have a place for it, but the assignor makes none.
    Warmup,
}

/// In the order of the lists in messages and records.
pub const ROLES: [Role; 3] = [Role::Active, Role::Standby, Role::Warmup];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub role: Role,
    pub id: TaskId,
}

pub type Tasks = Assignment<Task>;

impl Task {
    pub fn new(role: Role, subtopology: &Id, partition: i32) -> Self {
        Self { role, id: TaskId { subtopology: subtopology.clone(), partition } }
    }

    pub fn in_role(&self, role: Role) -> Self {
        Self { role, id: self.id.clone() }
    }
}

/// The subtopologies that sorted tasks have in one role, each with its partitions.
pub fn by_subtopology(tasks: impl Iterator<Item = Task>, role: Role) -> Vec<(Id, Vec<i32>)> {
    let mut runs: Vec<(Id, Vec<i32>)> = Vec::new();
    for Task { id, .. } in tasks.filter(|task| task.role == role) {
        match runs.last_mut() {
            Some((last, partitions)) if *last == id.subtopology => partitions.push(id.partition),
            _ => runs.push((id.subtopology, vec![id.partition])),
        }
    }
    runs
}

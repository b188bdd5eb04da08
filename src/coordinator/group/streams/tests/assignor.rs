//! Properties of the sticky assignor, over random groups.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::super::assignor::{Candidate, assign};
use super::super::layout::Shape;
use super::super::task::{Role, Task, TaskId, Tasks};
use crate::coordinator::group::Id;

/// Its process, its tasks and the offsets that it reports.
type Member = (String, Tasks, Vec<(TaskId, i64)>);

struct Application {
    subtopologies: BTreeMap<Id, Shape>,
    replicas: usize,
    members: Vec<Member>,
}

impl Application {
    fn new(shapes: &[(i32, bool)], replicas: usize) -> Self {
        let shape = |(place, &(tasks, is_stateful)): (usize, _)| {
            (place.to_string().into(), Shape { inputs: vec![(Id::default(), tasks)], is_stateful })
        };
        Self {
            subtopologies: shapes.iter().enumerate().map(shape).collect(),
            replicas,
            members: vec![],
        }
    }

    fn random(random: &mut Rng) -> Self {
        let shapes =
            Vec::from_iter((0..random.usize(1..5)).map(|_| (random.i32(1..20), random.bool())));
        let mut application = Self::new(&shapes, random.usize(..3));
        (0..random.usize(1..12)).for_each(|_| application.add(random.usize(..5)));
        application
    }

    fn add(&mut self, process: usize) {
        self.members.push((process.to_string(), Tasks::default(), Vec::new()));
    }

    /// Returns what the members had.
    fn rebalance(&mut self) -> Vec<Tasks> {
        let candidates = self.members.iter().map(|(process_id, tasks, offsets)| Candidate {
            process_id,
            tasks,
            offsets,
        });
        let parts = assign(&self.subtopologies, &Vec::from_iter(candidates), self.replicas);
        self.members
            .iter_mut()
            .zip(parts)
            .map(|(it, part)| std::mem::replace(&mut it.1, part))
            .collect()
    }

    fn active_counts(&self) -> Vec<usize> {
        self.members.iter().map(|(_, tasks, _)| active(tasks).count()).collect()
    }

    fn check(&self, seed: u64) {
        let processes = BTreeSet::from_iter(self.members.iter().map(|it| &it.0)).len();
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for (process, tasks, _) in &self.members {
            tasks
                .iter()
                .for_each(|task| copies.entry(task.id).or_default().push((task.role, process)));
        }
        let wanted = self.subtopologies.values().map(Shape::task_count).sum::<i32>();
        assert_eq!(copies.len(), wanted as usize, "seed {seed}");
        for (id, copies) in &copies {
            let is_stateful = self.subtopologies[&id.subtopology].is_stateful;
            let standbys = if is_stateful { self.replicas.min(processes - 1) } else { 0 };
            let owners = copies.iter().filter(|it| it.0 == Role::Active).count();
            let hosts = BTreeSet::from_iter(copies.iter().map(|it| it.1)).len();
            assert_eq!(
                (owners, copies.len(), hosts),
                (1, 1 + standbys, 1 + standbys),
                "seed {seed}"
            );
        }
        let counts = self.active_counts();
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "seed {seed}");
        for (from, tasks, _) in &self.members {
            for standby in tasks.iter().filter(|task| task.role == Role::Standby) {
                let is_open = |to| to == from || copies[&standby.id].iter().all(|it| it.1 != to);
                let mut takers = self.members.iter().filter(|it| is_open(&it.0));
                assert!(
                    takers.all(|it| it.1.len() + 1 >= tasks.len()),
                    "uneven standbys, seed {seed}"
                );
            }
        }
    }
}

fn active(tasks: &Tasks) -> impl Iterator<Item = Task> {
    tasks.iter().filter(|task| task.role == Role::Active)
}

#[test]
fn assignments_are_complete_even_and_sticky() {
    for seed in 0..super::seeds().end * 10 {
        let mut random = Rng::with_seed(seed);
        let mut application = Application::random(&mut random);
        for _ in 0..6 {
            let before = application.rebalance();
            application.check(seed);
            for (had, (_, has, _)) in before.iter().zip(&application.members) {
                let kept = active(had).filter(|task| has.contains(task)).count();
                let fewer = active(had).count().min(active(has).count());
                assert_eq!(kept, fewer, "a member both lost and gained, seed {seed}");
            }
            let settled = application.rebalance();
            assert!(
                settled.iter().eq(application.members.iter().map(|it| &it.1)),
                "restless, seed {seed}"
            );
            match application.members.len() {
                count if count > 1 && random.bool() => {
                    drop(application.members.remove(random.usize(..count)))
                }
                _ => application.add(random.usize(..6)),
            }
        }
    }
}

#[test]
fn few_tasks_are_spread_over_processes_and_each_subtopology_over_members() {
    let mut application = Application::new(&[(3, false)], 0);
    [0, 0, 0, 1, 1, 1, 2, 2, 2].into_iter().for_each(|process| application.add(process));
    application.rebalance();
    assert_eq!(application.active_counts(), [1, 0, 0, 1, 0, 0, 1, 0, 0]);

    let mut application = Application::new(&[(4, true), (4, false)], 0);
    for process in 0..2 {
        application.add(process);
        application.rebalance();
    }
    let stateful = |tasks: &Tasks| tasks.iter().filter(|task| &*task.id.subtopology == "0").count();
    assert_eq!(Vec::from_iter(application.members.iter().map(|it| stateful(&it.1))), [2, 2]);
}

#[test]
fn a_task_that_must_move_goes_to_its_standby_or_else_to_the_furthest_state() {
    let mut application = Application::new(&[(4, true)], 1);
    (0..4).for_each(|process| application.add(process));
    application.rebalance();
    for leaver in 0..4 {
        let mut members = application.members.clone();
        let task = active(&members.remove(leaver).1).next().unwrap();
        let standby = members.iter().position(|it| it.1.contains(&task.in_role(Role::Standby)));
        // The newcomer has room as well, and comes first.
        members.insert(0, ("new".into(), Tasks::default(), Vec::new()));
        let standby = &mut members[standby.unwrap() + 1];
        standby.1 = standby.1.iter().filter(|task| task.role == Role::Standby).collect();
        let process = standby.0.clone();
        let mut rest = Application { members, ..Application::new(&[(4, true)], 1) };
        rest.rebalance();
        assert_eq!(rest.members.iter().find(|it| it.1.contains(&task)).unwrap().0, process);
    }

    let mut restarted = Application::new(&[(3, true)], 0);
    let task = |partition| Task::new(Role::Active, &"0".into(), partition);
    for (process, reports) in
        [vec![(2, 5), (0, 1)], vec![(0, 9), (2, 1)], vec![]].into_iter().enumerate()
    {
        restarted.add(process);
        restarted.members[process].2 =
            reports.iter().map(|&(it, offset)| (task(it).id, offset)).collect();
    }
    restarted.rebalance();
    let owned = restarted.members.iter().flat_map(|it| it.1.iter());
    assert_eq!(Vec::from_iter(owned), [2, 0, 1].map(task));
}

#[test]
fn a_large_application_is_assigned() {
    let mut application = Application::new(&[(200, true); 100], 2);
    (0..2_000).for_each(|member| application.add(member / 8));
    application.rebalance();
    application.members.truncate(1_000);
    application.rebalance();
    assert!(application.active_counts().iter().all(|&count| count == 20));
    assert!(application.members.iter().all(|it| (59..=61).contains(&it.1.len())));
}

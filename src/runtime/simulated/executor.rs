//! Runs the tasks of every machine, one poll at a time, in random order.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use slab::Slab;

use super::fs::Lock;
use super::machine::Machine;
use super::time::latency;
use super::world::{self, World};

/// A poll takes time, or a task that only yields would stop the clock.
const POLL_TIME: Duration = Duration::from_micros(1);

/// Now and then a task is held up, as though its thread had lost the core.
const STALL_ONE_IN: u32 = 200;
const USUAL_STALL: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct GroupId(usize);

/// Tasks that end together: a shard, or a machine's kernel.
pub struct Group {
    pub id: GroupId,
    pub machine: Machine,
    /// The first shard of the process.
    pub process: GroupId,
    pub alive: bool,
    pub locks: Vec<Lock>,
}

#[derive(Default)]
pub struct Executor {
    groups: Vec<Group>,
    current: Option<GroupId>,
    tasks: Slab<Task>,
    /// Apart from the world, so that a waker can be called while the world is borrowed.
    ready: Arc<Mutex<Vec<Arc<Ticket>>>>,
}

struct Task {
    group: GroupId,
    ticket: Arc<Ticket>,
    /// Taken out while it is polled.
    future: Option<LocalBoxFuture<'static, ()>>,
}

struct Ticket {
    task: usize,
    queued: AtomicBool,
    ready: std::sync::Weak<Mutex<Vec<Arc<Ticket>>>>,
}

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        if !self.queued.swap(true, Ordering::Relaxed)
            && let Some(ready) = self.ready.upgrade()
        {
            ready.lock().unwrap().push(self);
        }
    }
}

impl Executor {
    /// Without a process, the group is the first of a new one.
    pub fn add_group(&mut self, machine: Machine, process: Option<GroupId>) -> GroupId {
        let id = GroupId(self.groups.len());
        let alive = process.is_none_or(|process| self.is_alive(process));
        let process = process.unwrap_or(id);
        self.groups.push(Group { id, machine, process, alive, locks: Vec::new() });
        id
    }

    pub fn current(&mut self) -> &mut Group {
        &mut self.groups[self.current.expect("called outside a simulated shard").0]
    }

    pub fn is_alive(&self, group: GroupId) -> bool {
        self.groups[group.0].alive
    }
}

pub fn spawn_in(group: GroupId, future: impl Future<Output = ()> + 'static) {
    // A destructor may spawn while its process is being killed.
    if !world::with(|world| world.executor.is_alive(group)) {
        return;
    }
    world::with(|World { executor, .. }| {
        let entry = executor.tasks.vacant_entry();
        let ready = Arc::downgrade(&executor.ready);
        let ticket = Arc::new(Ticket { task: entry.key(), queued: false.into(), ready });
        entry.insert(Task { group, ticket: ticket.clone(), future: Some(future.boxed_local()) });
        ticket.wake();
    });
}

/// Drops the groups' tasks. A task that is running ends at its next wait.
pub fn end_groups(ends: impl Fn(&Group) -> bool) {
    let (caller, ended) = world::with(|World { executor, .. }| {
        for group in executor.groups.iter_mut().filter(|group| ends(group)) {
            group.alive = false;
            group.locks.clear();
        }
        let mut ended = Vec::new();
        executor.tasks.retain(|_, task| {
            let stays = executor.groups[task.group.0].alive || task.future.is_none();
            if !stays {
                ended.push((task.group, task.future.take()));
            }
            stays
        });
        (executor.current, ended)
    });
    for (group, future) in ended {
        world::with(|world| world.executor.current = Some(group));
        drop(future);
    }
    world::with(|world| world.executor.current = caller);
}

fn next_task(world: &mut World) -> Option<(Arc<Ticket>, LocalBoxFuture<'static, ()>)> {
    let World { executor, clock, random, machines, .. } = world;
    let idle = executor.ready.lock().unwrap().is_empty();
    clock.advance(match idle {
        true => clock.until_next().expect("deadlock: every task waits, and none for a timer"),
        false => POLL_TIME,
    });
    let ticket = {
        let mut ready = executor.ready.lock().unwrap();
        // A timer wakes nobody if its future is one of a set whose task is already being held up.
        let chosen = (!ready.is_empty()).then(|| random.usize(..ready.len()))?;
        ready.swap_remove(chosen)
    };
    ticket.queued.store(false, Ordering::Relaxed);
    let task = executor.tasks.get_mut(ticket.task);
    let task = task.filter(|task| Arc::ptr_eq(&task.ticket, &ticket))?;
    let hardware = &machines[executor.groups[task.group.0].machine.0];
    if hardware.paused_until > clock.elapsed && hardware.kernel != task.group {
        clock.wake_at(clock.now() + (hardware.paused_until - clock.elapsed), ticket.into());
        return None;
    }
    if random.u32(..STALL_ONE_IN) == 0 {
        clock.wake_at(clock.now() + latency(random, USUAL_STALL), ticket.into());
        return None;
    }
    executor.current = Some(task.group);
    let future = task.future.take()?;
    world.trace((world.clock.elapsed.as_nanos() as u64) << 16 ^ ticket.task as u64);
    Some((ticket, future))
}

fn step() {
    let Some((ticket, mut future)) = world::with(next_task) else { return };
    let key = ticket.task;
    let waits = future.as_mut().poll(&mut Context::from_waker(&Waker::from(ticket))).is_pending();
    let mut future = Some(future);
    world::with(|World { executor, .. }| {
        if waits && executor.is_alive(executor.tasks[key].group) {
            executor.tasks[key].future = future.take();
        } else {
            executor.tasks.remove(key);
        }
    });
}

/// Runs `main` as a process on the first machine of a new world, until it returns. A panic in any
/// task ends the run.
pub fn run<T: 'static>(seed: u64, main: impl AsyncFnOnce() -> T + 'static) -> T {
    struct EndOfWorld;

    impl Drop for EndOfWorld {
        fn drop(&mut self) {
            end_groups(|_| true);
            world::with(|world| *world = World::new(0));
        }
    }

    world::with(|world| *world = World::new(seed));
    let _even_after_a_panic = EndOfWorld;
    let mut process = Machine::add().start(main);
    loop {
        step();
        if let Some(output) = process.try_exit() {
            return output;
        }
    }
}

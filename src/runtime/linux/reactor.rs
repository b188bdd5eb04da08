//! The task that turns a shard's ring and timers, and sleeps when no other task can run.
//!
//! Every task's waker passes through here. That is how the reactor knows that the shard is idle,
//! and how a waker called on another thread ends its sleep.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures::future::poll_fn;
use io_uring::{opcode, types};
use nix::sys::eventfd::{EfdFlags, EventFd};
use slab::Slab;

use super::ring::{Operation, Ring};
use super::rounds::Rounds;
use super::time::{Timers, now};

thread_local! {
    static REACTOR: OnceCell<Reactor> = const { OnceCell::new() };
}

struct Reactor {
    ring: RefCell<Ring>,
    timers: RefCell<Timers>,
    rounds: RefCell<Rounds>,
    tasks: RefCell<Slab<Task>>,
    runnable: Cell<usize>,
    /// Once set, a task that is polled ends instead.
    ending: Cell<bool>,
    stopped: Cell<bool>,
    doorbell: Arc<Doorbell>,
    /// Sleeping shards that tasks here have left wake-ups for. Waking a core is dear, so each is
    /// woken once, when all those tasks have run.
    to_ring: RefCell<Vec<Arc<Doorbell>>>,
}

struct Task {
    /// glommio's waker, known from the first poll on.
    waker: Option<Waker>,
    runnable: bool,
}

/// Where other threads leave their wake-ups.
struct Doorbell {
    state: Mutex<Rung>,
    event: EventFd,
}

#[derive(Default)]
struct Rung {
    tasks: Vec<usize>,
    sleeping: bool,
}

impl Doorbell {
    fn lock(&self) -> std::sync::MutexGuard<'_, Rung> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// Returns whether the caller has to [ring](Self::ring).
    fn leave(&self, task: usize) -> bool {
        let mut rung = self.lock();
        rung.tasks.push(task);
        std::mem::take(&mut rung.sleeping)
    }

    fn ring(&self) {
        self.event.write(1).expect("the counter is read long before it overflows");
    }
}

pub fn install(ring: Ring) -> io::Result<()> {
    let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
    let reactor = Reactor {
        ring: RefCell::new(ring),
        timers: RefCell::default(),
        rounds: RefCell::new(Rounds::new()),
        tasks: RefCell::default(),
        runnable: Cell::new(0),
        to_ring: RefCell::default(),
        ending: Cell::new(false),
        stopped: Cell::new(false),
        doorbell: Arc::new(Doorbell { state: Mutex::default(), event }),
    };
    assert!(REACTOR.with(|cell| cell.set(reactor).is_ok()), "a thread runs one shard");
    Ok(())
}

fn with<T>(action: impl FnOnce(&Reactor) -> T) -> T {
    REACTOR.with(|cell| action(cell.get().expect("called outside a shard")))
}

pub fn with_ring<T>(action: impl FnOnce(&mut Ring) -> T) -> T {
    with(|reactor| action(&mut reactor.ring.borrow_mut()))
}

pub fn with_timers<T>(action: impl FnOnce(&mut Timers) -> T) -> T {
    with(|reactor| action(&mut reactor.timers.borrow_mut()))
}

#[inline]
pub fn with_rounds<T>(action: impl FnOnce(&mut Rounds) -> T) -> T {
    with(|reactor| action(&mut reactor.rounds.borrow_mut()))
}

impl Reactor {
    /// A late wake-up may reach the task that took the key over, which is harmless.
    fn wake(&self, key: usize) {
        if self.stopped.get() {
            return;
        }
        let mut tasks = self.tasks.borrow_mut();
        let Some(task) = tasks.get_mut(key).filter(|task| !task.runnable) else { return };
        task.runnable = true;
        self.runnable.set(self.runnable.get() + 1);
        task.waker.as_ref().expect("a task is runnable until it is polled").wake_by_ref();
    }

    fn ring_others(&self) {
        self.to_ring.borrow_mut().drain(..).for_each(|doorbell| doorbell.ring());
    }

    fn turn(&self, woken: &mut Vec<usize>) {
        self.ring_others();
        let mut ring = self.ring.borrow_mut();
        let sleep = self.runnable.get() == 0 && {
            let mut rung = self.doorbell.lock();
            rung.sleeping = rung.tasks.is_empty();
            rung.sleeping
        };
        let sleep = sleep.then(now).map(|now| (now, self.timers.borrow().until_next(now)));
        match sleep {
            Some((_, at_most)) => ring.enter_and_wait(at_most),
            None => ring.enter_without_waiting(),
        }
        ring.reap();
        let now = now();
        self.rounds.borrow_mut().turn(sleep, now);
        self.timers.borrow_mut().fire(now);
        {
            let mut rung = self.doorbell.lock();
            rung.sleeping = false;
            std::mem::swap(&mut rung.tasks, woken);
        }
        woken.drain(..).for_each(|key| self.wake(key));
    }
}

/// Runs until [`stop`]. glommio queues it behind the tasks that it has woken.
pub async fn drive() {
    let mut woken = Vec::new();
    while !with(|reactor| reactor.stopped.get()) {
        with(|reactor| reactor.turn(&mut woken));
        crate::runtime::yield_now().await;
    }
}

/// Drops every other task, since glommio would leak those that wait, with all that they hold. Then
/// ends [`drive`], which would otherwise keep glommio from seeing that the shard is done.
pub async fn stop() {
    with(|reactor| {
        reactor.ending.set(true);
        let keys: Vec<_> = reactor.tasks.borrow().iter().map(|(key, _)| key).collect();
        keys.into_iter().for_each(|key| reactor.wake(key));
    });
    while with(|reactor| reactor.tasks.borrow().len() > 1) {
        crate::runtime::yield_now().await;
    }
    with(|reactor| {
        reactor.stopped.set(true);
        reactor.ring_others();
    });
}

/// Runs the future until it is done or [`stop`] is called.
pub async fn until_stop(future: impl Future<Output = ()>) {
    let mut future = pin!(future);
    poll_fn(|context| match with(|reactor| reactor.ending.get()) {
        true => Poll::Ready(()),
        false => future.as_mut().poll(context),
    })
    .await;
}

/// Keeps a read of the doorbell in flight, whose completion ends the reactor's sleep.
pub async fn answer_doorbell() {
    let mut resources = (with(|reactor| reactor.doorbell.clone()), Box::new([0u8; 8]));
    loop {
        let descriptor = types::Fd(resources.0.event.as_raw_fd());
        let read = opcode::Read::new(descriptor, resources.1.as_mut_ptr(), 8).build();
        // SAFETY: the resources hold the descriptor and the buffer.
        (_, resources) = unsafe { Operation::start(read, resources) }.await;
    }
}

struct TaskWaker {
    key: usize,
    doorbell: Arc<Doorbell>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let handled = REACTOR.try_with(|cell| {
            let Some(reactor) = cell.get() else { return false };
            if Arc::ptr_eq(&reactor.doorbell, &self.doorbell) {
                reactor.wake(self.key);
            } else if reactor.stopped.get() {
                return false;
            } else if self.doorbell.leave(self.key) {
                reactor.to_ring.borrow_mut().push(self.doorbell.clone());
            }
            true
        });
        if handled != Ok(true) && self.doorbell.leave(self.key) {
            self.doorbell.ring();
        }
    }
}

/// A task's entry in the reactor.
struct Registration(usize);

impl Registration {
    fn begin_poll(&self, context: &Context<'_>) {
        with(|reactor| {
            let task = &mut reactor.tasks.borrow_mut()[self.0];
            task.waker.get_or_insert_with(|| context.waker().clone());
            let was_runnable = std::mem::take(&mut task.runnable);
            reactor.runnable.set(reactor.runnable.get() - usize::from(was_runnable));
        });
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        with(|reactor| {
            let task = reactor.tasks.borrow_mut().remove(self.0);
            reactor.runnable.set(reactor.runnable.get() - usize::from(task.runnable));
        });
    }
}

/// Wraps a future that is about to become a task, so that the reactor sees its wake-ups.
pub fn watched<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    let (registration, waker) = with(|reactor| {
        let key = reactor.tasks.borrow_mut().insert(Task { waker: None, runnable: true });
        reactor.runnable.set(reactor.runnable.get() + 1);
        let waker = TaskWaker { key, doorbell: reactor.doorbell.clone() };
        (Registration(key), Waker::from(Arc::new(waker)))
    });
    async move {
        let mut future = pin!(future);
        poll_fn(|context| {
            registration.begin_poll(context);
            future.as_mut().poll(&mut Context::from_waker(&waker))
        })
        .await
    }
}

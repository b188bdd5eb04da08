//! Starting shards, and tasks on them.

use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::channel::oneshot;
use glommio::{LocalExecutorBuilder, Placement, TaskQueueHandle};
use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::Pid;

use super::ring::Ring;
use super::{host, reactor};
use crate::types::ShardId;

/// What glommio insists on; a shard's rings take about half of it.
pub const LOCKED_BYTES_PER_SHARD: u64 = 512 * 1024;

/// If glommio's preemption timer fires just before a round of its loop, it takes the round for one
/// without work and sleeps on its own ring, which nothing ever wakes. With one task queue there is
/// nothing to preempt, so the timer is set beyond the life of any process.
const NEVER_PREEMPT: Duration = Duration::from_hours(100 * 365 * 24);

/// Kernel threads for file operations that block. The default allows only four for each core.
const KERNEL_WORKERS: u32 = 64;

/// Runs a task on this shard until it or the shard ends. It starts once the caller waits.
pub fn spawn(future: impl Future<Output = ()> + 'static) {
    // Boxed, since each wrapper would hold it twice.
    enqueue(reactor::watched(reactor::until_stop(Box::pin(future))));
}

/// `glommio::spawn_local` would poll the task at once, inside its caller.
fn enqueue(future: impl Future<Output = ()> + 'static) {
    let task = glommio::spawn_local_into(future, TaskQueueHandle::default());
    task.expect("the default queue always exists").detach();
}

/// Starts a shard that lives until `main` returns. The result can be awaited on any other shard.
pub fn spawn_shard<T, M>(
    id: ShardId,
    main: M,
) -> impl Future<Output = anyhow::Result<T>> + use<T, M>
where
    T: Send + 'static,
    M: AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
{
    spawn_thread(format!("shard-{id}"), Some(id), main)
}

/// Like a shard, but on no core in particular. It is for light work that must be punctual: however
/// busy the shards are, the kernel soon runs a thread that mostly sleeps.
pub fn spawn_beside_shards<T, M>(
    name: &str,
    main: M,
) -> impl Future<Output = anyhow::Result<T>> + use<T, M>
where
    T: Send + 'static,
    M: AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
{
    spawn_thread(name.to_owned(), None, main)
}

fn spawn_thread<T: Send + 'static>(
    name: String,
    shard: Option<ShardId>,
    main: impl AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
) -> impl Future<Output = anyhow::Result<T>> {
    let (sender, receiver) = oneshot::channel();
    let thread = start_thread(&name, move || drop(sender.send(run_here(shard, main))));
    async move {
        thread?;
        receiver.await.map_err(|_| anyhow!("the thread {name} panicked"))?
    }
}

/// Runs the first shard, and blocks until `main` returns.
pub fn run<T: Send + 'static>(
    main: impl AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let thread = start_thread("shard-0", move || run_here(Some(ShardId(0)), main))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// For work that blocks or brings its own executor. Nothing waits for its end.
pub fn start_plain_thread(name: &str, body: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    let unpinned = || {
        run_on(&host::cores()).expect("a thread may use the cores of its process");
        body();
    };
    start_thread(name, unpinned).map(drop)
}

/// A new thread has the affinity of the shard that started it.
fn run_on(cores: &[usize]) -> nix::Result<()> {
    let mut allowed = CpuSet::new();
    cores.iter().try_for_each(|&core| allowed.set(core))?;
    sched_setaffinity(Pid::from_raw(0), &allowed)
}

/// Like [`run`], but on no core in particular, for a command that may run beside a broker.
pub fn run_beside_shards<T: Send + 'static>(
    main: impl AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let thread = start_thread("command", move || run_here(None, main))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn start_thread<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> anyhow::Result<JoinHandle<T>> {
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20);
    builder.spawn(body).with_context(|| format!("cannot start the thread {name}"))
}

fn run_here<T>(
    shard: Option<ShardId>,
    main: impl AsyncFnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    host::check_page_size()?;
    let (locked_limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    ensure!(locked_limit >= LOCKED_BYTES_PER_SHARD, explain(libc::ENOMEM));
    let cores = host::cores();
    let core = shard.map(|id| cores[id.0 % cores.len()]);
    let cores = core.map_or(cores, |core| vec![core]);
    run_on(&cores)?;

    let ring = Ring::new().map_err(ring_failure)?;
    ring.submitter().register_iowq_max_workers(&mut [KERNEL_WORKERS, 0])?;
    // SAFETY: an all-zero set is valid, and the cores came out of a set of the same size.
    let affinity = unsafe {
        let mut affinity = std::mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut affinity));
        affinity
    };
    ring.submitter().register_iowq_aff(&affinity)?;
    reactor::install(ring)?;

    // glommio's own rings carry nothing but its preemption timer.
    let builder = LocalExecutorBuilder::new(core.map_or(Placement::Unbound, Placement::Fixed))
        .io_memory(0)
        .preempt_timer(NEVER_PREEMPT);
    let executor = builder.make().map_err(|error| ring_failure(error.into()))?;
    executor.run(reactor::watched(async {
        spawn(reactor::answer_doorbell());
        enqueue(reactor::drive());
        let result = main().await;
        reactor::stop().await;
        result
    }))
}

fn ring_failure(error: std::io::Error) -> anyhow::Error {
    let explanation = explain(error.raw_os_error().unwrap_or_default());
    anyhow::Error::new(error).context(explanation)
}

fn explain(code: i32) -> String {
    match code {
        libc::ENOMEM => format!(
            "too little locked memory for io_uring: allow {} KiB for each shard and for the \
             controller, with `ulimit -l` or systemd's LimitMEMLOCK",
            LOCKED_BYTES_PER_SHARD / 1024
        ),
        libc::EPERM | libc::EACCES => "io_uring is forbidden: set the sysctl \
             kernel.io_uring_disabled to 0, and allow the io_uring calls in any seccomp profile"
            .into(),
        libc::ENOSYS | libc::EINVAL => "io_uring is missing or too old: use Linux 6.1 or later, \
             and allow the io_uring calls in any seccomp profile"
            .into(),
        _ => "cannot set up io_uring".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glommio_never_ends_a_round_that_has_work() {
        let is_preempting = run(async || {
            // Longer than its default timer.
            std::thread::sleep(Duration::from_millis(300));
            Ok(glommio::executor().need_preempt())
        });
        assert!(!is_preempting.unwrap());
    }
}

//! What a node tells systemd, heard on a socket of the test's own.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use harness::{Batch, Cluster, Hotspool, HotspoolBuilder, Role, ScratchDirectory, output_of};
use nix::libc;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");
const WATCHDOG: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(180);

struct Systemd {
    socket: UnixDatagram,
    heard: Vec<String>,
    /// Under /tmp, because a socket's path must be short.
    directory: tempfile::TempDir,
}

impl Systemd {
    fn new() -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let socket = UnixDatagram::bind(directory.path().join("notify"))?;
        Ok(Self { socket, heard: vec![], directory })
    }

    fn supervise(&self, node: HotspoolBuilder, watchdog: Option<Duration>) -> HotspoolBuilder {
        let node = node.environment("NOTIFY_SOCKET", self.directory.path().join("notify"));
        match watchdog {
            Some(time) => node.environment("WATCHDOG_USEC", time.as_micros().to_string()),
            None => node,
        }
    }

    /// Whether a message came in that time.
    fn listen(&mut self, time: Duration) -> Result<bool> {
        let mut message = [0; 512];
        self.socket.set_read_timeout(Some(time))?;
        let length = match self.socket.recv(&mut message) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            length => length?,
        };
        self.heard.extend(str::from_utf8(&message[..length])?.lines().map(String::from));
        Ok(true)
    }

    /// Waits for a line like this beyond those that have been heard.
    fn await_line(&mut self, start: &str) -> Result<()> {
        let (known, deadline) = (self.heard.len(), std::time::Instant::now() + PATIENCE);
        while !self.heard[known..].iter().any(|line| line.starts_with(start)) {
            let left = deadline.checked_duration_since(std::time::Instant::now());
            self.listen(left.with_context(|| format!("no {start} after {:?}", self.heard))?)?;
        }
        Ok(())
    }

    fn count(&self, start: &str) -> usize {
        self.heard.iter().filter(|line| line.starts_with(start)).count()
    }
}

/// One thread of another process, held still until this is dropped.
struct HeldThread(i32);

impl HeldThread {
    fn named(process: u32, name: &str) -> Result<Self> {
        let threads = Path::new("/proc").join(process.to_string()).join("task").read_dir()?;
        let is_named = |path: &Path| {
            std::fs::read_to_string(path.join("comm")).is_ok_and(|it| it.trim() == name)
        };
        // A thread that it starts has its name too, and comes later.
        let thread = threads.flatten().find(|it| is_named(&it.path())).context("no such thread")?;
        let held = Self(thread.file_name().to_string_lossy().parse()?);
        held.request(libc::PTRACE_SEIZE)?;
        held.request(libc::PTRACE_INTERRUPT)?;
        waitpid(Pid::from_raw(held.0), Some(WaitPidFlag::__WALL))?;
        Ok(held)
    }

    #[allow(unsafe_code)]
    fn request(&self, request: libc::c_uint) -> nix::Result<()> {
        // SAFETY: none of the requests made here takes a pointer.
        nix::errno::Errno::result(unsafe { libc::ptrace(request, self.0, 0_usize, 0_usize) })
            .map(drop)
    }
}

impl Drop for HeldThread {
    fn drop(&mut self) {
        let _ = self.request(libc::PTRACE_DETACH);
    }
}

/// A file under a lease. Another process's `open` hangs, as on a bad disk, until this is dropped or
/// the kernel's `lease-break-time` of 45 s has passed.
#[allow(unsafe_code)]
fn hanging_file(path: &Path) -> Result<File> {
    let file = File::create(path)?;
    // Without an owner, nobody gets a signal when the lease is in the way.
    for (command, argument) in [(libc::F_SETLEASE, libc::F_WRLCK), (libc::F_SETOWN, 0)] {
        // SAFETY: neither command takes a pointer.
        nix::errno::Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })?;
    }
    Ok(file)
}

#[test]
fn the_watchdog_is_fed_only_while_every_thread_makes_progress() -> Result<()> {
    let (mut systemd, data) = (Systemd::new()?, ScratchDirectory::new()?);
    let broker = Hotspool::builder(BINARY, data.path()).set("hotspool.shards", 3);
    // It cannot go on while the socket's queue is full, so the test listens from the start.
    let mut broker =
        systemd.supervise(broker, Some(WATCHDOG)).launch(([127, 0, 0, 1], 0).into())?;
    systemd.await_line("READY=1")?;
    for shard in ["shard-0", "shard-1", "shard-2", "controller"] {
        systemd.await_line("WATCHDOG=1")?;
        let held = HeldThread::named(broker.pid(), shard)?;
        while systemd.listen(Duration::from_millis(1))? {}
        // The shard may have answered once more just before it was held.
        let beats = [systemd.listen(2 * WATCHDOG)?, systemd.listen(2 * WATCHDOG)?];
        assert_ne!(beats, [true, true], "the watchdog was fed while {shard} stood still");
        drop(held);
    }
    systemd.await_line("WATCHDOG=1")?;
    broker.kill()
}

#[test]
fn a_node_asks_for_time_until_it_serves_and_hands_over_when_it_stops() -> Result<()> {
    let mut systemd = Systemd::new()?;
    let mut cluster = Cluster::new(BINARY, &[Role::Combined; 3])?;
    let address = cluster.layout().address(1);
    let mut node = systemd.supervise(cluster.builder(1), None).launch(address)?;

    // Alone it has no quorum, for as long as the test likes.
    systemd.await_line("STATUS=Waiting for the metadata quorum")?;
    (0..2).try_for_each(|_| systemd.await_line("EXTEND_TIMEOUT_USEC=60000000"))?;
    assert_eq!(systemd.count("READY"), 0);

    std::thread::scope(|scope| {
        let listening = scope.spawn(|| systemd.await_line("READY=1"));
        cluster.start(&[2, 3])?;
        listening.join().expect("it cannot panic")
    })?;
    let mut client = node.client()?;
    harness::wait_for("three brokers", || Ok((client.brokers()?.len() == 3).then_some(())))?;
    client.create(harness::requests::placed("orders", &[&[1, 2, 3]], &[]))?;
    client.await_leaders("orders", 1)?;
    client.produce("orders", 0, &Batch::of(["kept"]))?;

    node.stop()?;
    systemd.await_line("STOPPING=1")?;
    assert!(!node.stderr().contains("without a handover"), "{}", node.stderr());
    let story = systemd.heard.iter().filter(|line| !line.starts_with("EXTEND_TIMEOUT_USEC"));
    assert_eq!(
        story.collect::<Vec<_>>(),
        [
            "STATUS=Opening the data directories",
            "STATUS=Waiting for the metadata quorum",
            "STATUS=Recovering the logs",
            "STATUS=Registering with the active controller",
            "READY=1",
            "STATUS=Serving",
            "STOPPING=1",
            "STATUS=Handing over and closing the logs",
        ]
    );
    let last_extension = systemd.heard.iter().rposition(|line| line.starts_with("EXTEND"));
    assert!(last_extension < systemd.heard.iter().position(|line| line == "READY=1"));
    Ok(())
}

#[test]
fn a_stop_is_heeded_while_the_directories_do_not_open() -> Result<()> {
    let (mut systemd, data) = (Systemd::new()?, ScratchDirectory::new()?);
    let _hanging = hanging_file(&data.path().join("hotspool.properties"))?;
    let broker = systemd.supervise(Hotspool::builder(BINARY, data.path()), None);
    let mut broker = broker.launch(([127, 0, 0, 1], 0).into())?;
    (0..2).try_for_each(|_| systemd.await_line("EXTEND_TIMEOUT_USEC"))?;
    output_of(Command::new("sh").args(["-c", &format!("kill -TERM {}", broker.pid())]))?;
    systemd.await_line("STOPPING=1")?;
    assert!(!systemd.listen(Duration::from_millis(1500))?, "{:?}", systemd.heard);
    assert_eq!(systemd.count("STATUS=Waiting"), 0);
    broker.kill()
}

#[test]
fn a_broker_serves_though_nobody_listens_on_the_socket() -> Result<()> {
    let data = ScratchDirectory::new()?;
    let broker = Hotspool::builder(BINARY, data.path().join("data"));
    let broker = broker.environment("NOTIFY_SOCKET", data.path().join("absent")).start()?;
    broker.client()?.create_topic("orders", 1, &[])?;
    assert_eq!(broker.stderr().matches("cannot reach systemd").count(), 1);
    Ok(())
}

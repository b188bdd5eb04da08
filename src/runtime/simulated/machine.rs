//! Machines and their processes, as a test controls them.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures::channel::oneshot;

use super::disk::Disk;
use super::executor::{GroupId, end_groups};
use super::net::{Link, Links, Ports};
use super::task::start_main;
use super::world::{self, World};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine(pub(super) usize);

pub(super) struct Hardware {
    pub disk: Disk,
    pub ports: Ports,
    pub links: Links,
    /// By the world's clock.
    pub paused_until: Duration,
    pub wall_clock_error_ms: i64,
    pub disk_slowness: u32,
    /// Runs the disk's operations, which outlive a process but not a power cut.
    pub kernel: GroupId,
}

impl Machine {
    /// A new machine with two cores, 1 GiB of memory and an empty disk.
    pub fn add() -> Self {
        world::with(|world| {
            let machine = Self(world.machines.len());
            world.machines.push(Hardware {
                disk: Disk::new(world.random.fork()),
                ports: Ports::default(),
                links: Links::default(),
                paused_until: Duration::ZERO,
                wall_clock_error_ms: 0,
                disk_slowness: 1,
                kernel: world.executor.add_group(machine, None),
            });
            machine
        })
    }

    pub fn current() -> Self {
        world::with(|world| world.executor.current().machine)
    }

    pub(super) fn at(address: IpAddr) -> Option<Self> {
        let mut machines = (0..world::with(|world| world.machines.len())).map(Self);
        machines.find(|machine| machine.address() == address)
    }

    pub fn address(self) -> IpAddr {
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.0 as u32).into()
    }

    pub(super) fn with<T>(self, action: impl FnOnce(&mut Hardware) -> T) -> T {
        world::with(|world| action(&mut world.machines[self.0]))
    }

    /// Sets what happens to packets from this machine to another. The way back is not affected.
    pub fn set_link(self, to: Self, link: Link) {
        to.with(|hardware| hardware.links.set(self, link));
    }

    /// Like SIGSTOP for every process: the clock, the disk and the network go on.
    pub fn pause(self, duration: Duration) {
        world::with(|world| world.machines[self.0].paused_until = world.clock.elapsed + duration);
    }

    /// The monotonic clock is not affected.
    pub fn set_wall_clock_error_ms(self, error_ms: i64) {
        self.with(|hardware| hardware.wall_clock_error_ms = error_ms);
    }

    /// Each call to the file system takes this many times as long as usual.
    pub fn set_disk_slowness(self, factor: u32) {
        self.with(|hardware| hardware.disk_slowness = factor);
    }

    /// Inspects the disk or injects a fault, in no time. The action cannot use the runtime.
    pub fn with_disk<T>(self, action: impl FnOnce(&mut Disk) -> T) -> T {
        self.with(|hardware| action(&mut hardware.disk))
    }

    pub fn start<T: 'static>(self, main: impl AsyncFnOnce() -> T + 'static) -> Process<T> {
        let first_shard = world::with(|world| world.executor.add_group(self, None));
        Process { first_shard, output: start_main(first_shard, main) }
    }

    /// Cuts the power, and leaves the machine with an empty disk.
    pub fn replace_disk(self) {
        self.cut_power();
        world::with(|world| world.machines[self.0].disk = Disk::new(world.random.fork()));
    }

    /// Ends every process and mangles whatever was not flushed. The machine is back at once.
    pub fn cut_power(self) {
        end_groups(|group| group.machine == self);
        world::with(|World { executor, machines, .. }| {
            machines[self.0].kernel = executor.add_group(self, None);
            machines[self.0].disk.cut_power();
        });
    }
}

/// Dropping it leaves the process running.
pub struct Process<T> {
    first_shard: GroupId,
    output: oneshot::Receiver<T>,
}

impl<T> Process<T> {
    /// Like `kill -9`: the page cache stays. As on Linux, a write in flight may still land a little
    /// later, so the next process must take the [`Lock`](super::fs::Lock) or wait a second.
    pub fn kill(&self) {
        end_groups(|group| group.process == self.first_shard);
    }

    /// What `main` returned, or `None` if the process was killed or lost power.
    pub async fn exit(&mut self) -> Option<T> {
        (&mut self.output).await.ok()
    }

    pub(super) fn try_exit(&mut self) -> Option<T> {
        self.output.try_recv().expect("the process was killed")
    }
}

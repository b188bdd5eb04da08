//! Fresh Debian machines that boot systemd, on a network that leads nowhere else.
//!
//! A container's root is an unprivileged user of this machine, and its cgroups are a branch of its
//! own. So its systemd cannot change this machine's sysctls, cgroups or services.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::{Network, Process, ScratchDirectory, output_of, tools_directory, wait_for};
use nix::sched::{CloneFlags, unshare};

/// The id on this machine of each container's root, in the range that systemd keeps for containers.
pub const FIRST_USER: u32 = 28_000 << 16;

/// Takes the cgroup, and then the arguments of systemd-nspawn, which is shown no other cgroup, no
/// other process and an empty /run.
const BOOT: &str = r#"
    echo $$ >"$0/cgroup.procs" && exec unshare --cgroup --pid --kill-child --mount-proc sh -c '
        mount -t tmpfs none /run && mount -t tmpfs none /sys/fs/cgroup &&
        mount -t cgroup2 none /sys/fs/cgroup && exec systemd-nspawn "$@"' sh "$@"
"#;

/// Every container has the other containers' home directories here, under their host names.
pub const HOMES: &str = "/mnt";

pub struct Site {
    network: Network,
    hosts: Vec<String>,
    directory: ScratchDirectory,
}

impl Site {
    /// The calling thread leaves the machine's network and mounts for good.
    pub fn new(hosts: &[&str]) -> Result<Self> {
        let mut site = Self {
            network: Network::enter(Ipv4Addr::new(192, 0, 2, 254))?,
            hosts: hosts.iter().map(|host| format!("{host}.example.com")).collect(),
            directory: ScratchDirectory::new()?,
        };
        unshare(CloneFlags::CLONE_NEWNS)?;
        output_of(Command::new("mount").args(["--make-rprivate", "/"]))?;
        output_of(
            Command::new("mount").args(["--mkdir", "-t", "tmpfs", "none"]).arg(site.memory()),
        )?;
        for index in 0..hosts.len() {
            site.network.add_host(address(index))?;
            for directory in [site.home(index), site.disk(index)] {
                fs::create_dir_all(&directory)?;
                chown(directory, Some(FIRST_USER), Some(FIRST_USER))?;
            }
        }
        Ok(site)
    }

    /// For all but the data: deleting thousands of files can take a disk a minute.
    fn memory(&self) -> PathBuf {
        self.directory.path().join("memory")
    }

    fn disk(&self, index: usize) -> PathBuf {
        self.directory.path().join(&self.hosts[index])
    }

    /// Where this machine sees that container's /root.
    pub fn home(&self, index: usize) -> PathBuf {
        self.memory().join("homes").join(&self.hosts[index])
    }

    pub fn boot(&self, index: usize) -> Result<Container> {
        let (host, root) = (&self.hosts[index], self.memory().join(index.to_string()));
        let fresh = tools_directory().join("debian-root");
        output_of(Command::new("cp").arg("--archive").args([&fresh, &root]))
            .context("tests/run makes the Debian root")?;
        let names = self.hosts.iter().enumerate();
        let names: String = names.map(|(at, host)| format!("{} {host}\n", address(at))).collect();
        fs::write(root.join("etc/hosts"), format!("127.0.0.1 localhost\n{names}"))?;
        fs::write(root.join("etc/hostname"), host)?;

        let cgroup = Cgroup::create(index, self.directory.path())?;
        let mut command = Command::new("sh");
        command.args(["-c", BOOT]).arg(&cgroup.0).arg("--directory").arg(&root);
        command.args(["--boot", "--register=no", "--keep-unit", "--link-journal=no"]);
        command.args(["--resolv-conf=off", "--timezone=off", "--private-users-ownership=auto"]);
        command.arg(format!("--private-users={FIRST_USER}"));
        command.arg(format!("--bind={}:/root", self.home(index).display()));
        command.arg(format!("--bind={}/homes:{HOMES}", self.memory().display()));
        command.arg(format!("--bind={}:/var/lib/hotspool", self.disk(index).display()));
        let launcher = self.network.launcher(address(index)).map(Into::into);
        let mut nspawn = Process::spawn(&launcher, &command)?;
        let init = nspawn.wait_until("systemd's start", |_| {
            let members = fs::read_to_string(cgroup.0.join("payload/init.scope/cgroup.procs"));
            members.ok()?.lines().next()?.parse().ok()
        })?;
        let container = Container { init, _nspawn: nspawn, _cgroup: cgroup };
        container.await_success("systemctl is-active multi-user.target")?;
        Ok(container)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.memory()).status();
    }
}

fn address(index: usize) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, index as u8 + 1)
}

pub struct Container {
    init: u32,
    _nspawn: Process,
    _cgroup: Cgroup,
}

impl Container {
    /// Runs a script as the container's root, and fails at the first command that does.
    pub fn run(&self, script: &str) -> Result<String> {
        let mut command = Command::new("timeout");
        command.args(["180", "nsenter", "--all", "--target", &self.init.to_string()]);
        command.args(["env", "--ignore-environment", "--chdir=/root", "HOME=/root"]);
        command.args(["PATH=/usr/sbin:/usr/bin", "bash", "-euo", "pipefail", "-c", script]);
        Ok(output_of(&mut command)?.trim_end().to_owned())
    }

    pub fn await_success(&self, script: &str) -> Result<String> {
        wait_for(script, || Ok(self.run(script).ok()))
    }

    /// A property of hotspool.service.
    pub fn service(&self, property: &str) -> Result<String> {
        self.run(&format!("systemctl show --value --property={property} hotspool"))
    }
}

impl Drop for Container {
    /// For the test's output, which a failure shows.
    fn drop(&mut self) {
        let log = self.run("journalctl --no-pager --lines=200 --unit='hotspool*'");
        eprintln!("{}", log.unwrap_or_else(|error| error.to_string()));
    }
}

/// Dropping it kills its processes.
struct Cgroup(PathBuf);

impl Cgroup {
    fn create(index: usize, site: &Path) -> Result<Self> {
        let arguments = ["--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET"];
        let mount = output_of(Command::new("findmnt").args(arguments))?;
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/"));
        let name = format!("hotspool{}-{index}", site.file_name().unwrap_or_default().display());
        let path = Path::new(mount.trim()).join(own.context("there is no cgroup2")?).join(name);
        fs::create_dir(&path).with_context(|| format!("cannot create {path:?}"))?;
        Ok(Self(path))
    }

    fn remove(&self) -> Result<()> {
        fs::write(self.0.join("cgroup.kill"), "1")?;
        wait_for("the container's processes to end", || {
            let events = fs::read_to_string(self.0.join("cgroup.events"))?;
            Ok(events.contains("populated 0").then_some(()))
        })?;
        output_of(Command::new("find").arg(&self.0).args(["-type", "d", "-delete"]))?;
        ensure!(!self.0.exists(), "it is still there");
        Ok(())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("cannot remove {:?}: {error:#}", self.0);
        }
    }
}

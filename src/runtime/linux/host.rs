//! Facts about the machine and the process.

use std::cell::RefCell;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::ensure;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{SysconfVar, getpid, sysconf};

use crate::runtime::BLOCK_BYTES;

/// The cores that the process may use. The main thread is never pinned, so it still has them all.
pub(super) fn cores() -> Vec<usize> {
    let allowed = sched_getaffinity(getpid()).expect("a process can read its own affinity");
    (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect()
}

pub fn core_count() -> usize {
    cores().len()
}

/// With larger pages the page cache could take in the end of a segment that is still growing.
pub(super) fn check_page_size() -> anyhow::Result<()> {
    let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or_default();
    ensure!(
        page_bytes as usize == BLOCK_BYTES,
        "this kernel has pages of {page_bytes} bytes: boot one with 4 KiB pages"
    );
    Ok(())
}

pub fn host_name() -> String {
    let system = nix::sys::utsname::uname().expect("uname fails only on a bad pointer");
    system.nodename().to_string_lossy().into_owned()
}

/// The machine's memory, or the tightest limit of the process's cgroups if that is less.
pub fn memory_limit_bytes() -> u64 {
    let machine = nix::sys::sysinfo::sysinfo().expect("sysinfo fails only on a bad pointer");
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit_bytes(&memberships, Path::new("/sys/fs/cgroup"));
    machine.ram_total().min(limit.unwrap_or(u64::MAX))
}

fn cgroup_limit_bytes(memberships: &str, root: &Path) -> Option<u64> {
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| std::fs::read_to_string(mount.join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    });
    limits.min()
}

pub fn wall_clock_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// From the kernel, so that clients cannot guess salts and ids.
pub fn random_u64() -> u64 {
    thread_local! {
        /// One system call serves for many.
        static DRAWN: RefCell<Vec<[u8; 8]>> = const { RefCell::new(Vec::new()) };
    }
    DRAWN.with_borrow_mut(|drawn| {
        if drawn.is_empty() {
            drawn.resize(64, [0; 8]);
            getrandom::fill(drawn.as_flattened_mut())
                .expect("getrandom does not fail once the kernel has booted");
        }
        u64::from_ne_bytes(drawn.pop().expect("it has just been filled"))
    })
}

/// Each connection needs a descriptor, and the usual soft limit is only 1,024.
pub fn raise_open_file_limit() -> std::io::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

pub fn open_file_limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).expect("the resource exists").0 as usize
}

/// Resolves on SIGTERM or SIGINT. Call it before any thread starts, so that all inherit the mask.
pub fn termination() -> std::io::Result<impl Future<Output = ()> + Send> {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    signals.thread_block()?;
    Ok(async move {
        blocking::unblock(move || signals.wait()).await.expect("these signals can be waited for");
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("system.slice/memory.max", "3000\n");
        write("system.slice/hotspool.service/memory.max", "max\n");
        write("memory/broker/memory.limit_in_bytes", "2000\n");
        let limit = |memberships| cgroup_limit_bytes(memberships, root.path());
        assert_eq!(limit("0::/system.slice/hotspool.service\n"), Some(3000));
        assert_eq!(limit("5:cpu:/broker\n4:memory:/broker\n0::/\n"), Some(2000));
        assert_eq!(limit("0::/user.slice\n"), None);
    }
}

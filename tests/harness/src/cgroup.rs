//! A memory cgroup to run a broker in.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Removed on drop, which must come after its processes have ended.
pub struct MemoryCgroup {
    directory: PathBuf,
    usage_file: &'static str,
}

impl MemoryCgroup {
    /// Takes over a group of this name that an interrupted run has left.
    pub fn create(name: &str, limit_bytes: u64) -> Result<Self> {
        let (parent, limit_file, usage_file) = locate(&fs::read_to_string("/proc/self/cgroup")?)?;
        let advice = || {
            format!(
                "cannot make a memory cgroup in {parent:?}; run as root, or put \
                 `systemd-run --user --scope` in front of the command"
            )
        };
        let directory = parent.join(name);
        fs::create_dir_all(&directory).with_context(advice)?;
        let cgroup = Self { directory, usage_file };
        let limit = limit_bytes.to_string();
        fs::write(cgroup.directory.join(limit_file), limit).with_context(advice)?;
        Ok(cgroup)
    }

    /// The words to put before a command so that it runs in the group, under the same process id.
    pub fn launcher(&self) -> Vec<String> {
        let members = self.directory.join("cgroup.procs").display().to_string();
        ["sh", "-c", r#"echo $$ >"$0" && exec "$@""#, &members].map(Into::into).into()
    }

    /// What the group's processes and their page cache hold.
    pub fn usage_bytes(&self) -> Result<u64> {
        Ok(fs::read_to_string(self.directory.join(self.usage_file))?.trim().parse()?)
    }
}

impl Drop for MemoryCgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.directory) {
            eprintln!("cannot remove {:?}: {error}", self.directory);
        }
    }
}

/// From `/proc/self/cgroup`: where to make the group, and its files for the limit and the usage.
fn locate(memberships: &str) -> Result<(PathBuf, &'static str, &'static str)> {
    let root = Path::new("/sys/fs/cgroup");
    if let Some((_, own)) = memberships.lines().find_map(|line| line.split_once(":memory:/")) {
        let parent = root.join("memory").join(own);
        return Ok((parent, "memory.limit_in_bytes", "memory.usage_in_bytes"));
    }
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::/"));
    let own = Path::new(own.context("this process is in no memory cgroup")?);
    // In version 2 a group that holds processes cannot limit its children, so ours is a sibling.
    Ok((root.join(own.parent().unwrap_or(own)), "memory.max", "memory.current"))
}

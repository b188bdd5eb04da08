//! The broker's confinement: one core, and a memory cgroup whose page cache can be filled.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use harness::{ScratchDirectory, output_of};

use crate::BROKER_CORE;

const MEMORY_LIMIT_MIB: u64 = 4096;
/// Each fill reads a fresh part of the sparse file: a page that is read twice would move to the
/// kernel's active list and outlast the broker's own pages.
const SPARSE_FILE_MIB: u64 = 4 << 20;
const SPARSE_FILE: &str = "sparse";
const JOIN_AND_RUN: &str = r#"echo $$ >"$1" && shift && exec "$@""#;

pub struct Cgroup {
    directory: PathBuf,
    usage_file: &'static str,
    scratch: ScratchDirectory,
    sparse_read_mib: Cell<u64>,
}

impl Cgroup {
    pub fn create() -> Result<Self> {
        let scratch = ScratchDirectory::new()?;
        File::create(scratch.path().join(SPARSE_FILE))?.set_len(SPARSE_FILE_MIB << 20)?;
        let (parent, limit_file, usage_file) = locate(&fs::read_to_string("/proc/self/cgroup")?)?;
        // A fixed name, so that the next run takes over what an interrupted one left.
        let directory = parent.join("versus-kafka");
        let advice = || {
            format!(
                "cannot make a memory cgroup in {parent:?}; run as root, or put \
                 `systemd-run --user --scope` in front of the command"
            )
        };
        fs::create_dir_all(&directory).with_context(advice)?;
        let cgroup = Self { directory, usage_file, scratch, sparse_read_mib: Cell::new(0) };
        fs::write(cgroup.directory.join(limit_file), (MEMORY_LIMIT_MIB << 20).to_string())
            .with_context(advice)?;
        Ok(cgroup)
    }

    /// The words to put before a command so that it runs confined, under the same process id.
    pub fn launcher(&self) -> Vec<String> {
        let members = self.directory.join("cgroup.procs").display().to_string();
        let core = BROKER_CORE.to_string();
        ["sh", "-c", JOIN_AND_RUN, "sh", &members, "taskset", "-c", &core].map(Into::into).into()
    }

    /// Brings the group to its limit, so that the broker recycles pages. On a virtual machine,
    /// memory that is touched for the first time can be ten times slower.
    pub fn fill_page_cache(&self) -> Result<()> {
        let usage = fs::read_to_string(self.directory.join(self.usage_file))?;
        let room_mib = MEMORY_LIMIT_MIB.saturating_sub(usage.trim().parse::<u64>()? >> 20);
        let skip_mib = self.sparse_read_mib.get() % (SPARSE_FILE_MIB - MEMORY_LIMIT_MIB);
        let launcher = self.launcher();
        output_of(
            Command::new(&launcher[0])
                .args(&launcher[1..])
                .args(["dd", "of=/dev/null", "bs=1M"])
                .args([format!("skip={skip_mib}"), format!("count={room_mib}")])
                .stdin(File::open(self.scratch.path().join(SPARSE_FILE))?),
        )?;
        self.sparse_read_mib.set(skip_mib + room_mib);
        Ok(())
    }
}

impl Drop for Cgroup {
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

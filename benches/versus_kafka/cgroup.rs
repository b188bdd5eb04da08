//! The broker's confinement: one core, and a memory cgroup whose page cache can be filled.

use std::cell::Cell;
use std::fs::File;
use std::process::Command;

use anyhow::Result;
use harness::{MemoryCgroup, ScratchDirectory, output_of};

use crate::BROKER_CORE;

const ALONE_LIMIT_MIB: u64 = 4096;
const CLUSTER_LIMIT_MIB: u64 = 8192;
/// Each fill reads a fresh part of the sparse file: a page that is read twice would move to the
/// kernel's active list and outlast the broker's own pages.
const SPARSE_FILE_MIB: u64 = 4 << 20;
const SPARSE_FILE: &str = "sparse";

pub struct Cgroup {
    /// How many brokers share it.
    pub nodes: usize,
    limit_mib: u64,
    memory: MemoryCgroup,
    scratch: ScratchDirectory,
    sparse_read_mib: Cell<u64>,
}

impl Cgroup {
    pub fn create(nodes: usize) -> Result<Self> {
        let limit_mib = if nodes == 1 { ALONE_LIMIT_MIB } else { CLUSTER_LIMIT_MIB };
        let scratch = ScratchDirectory::new()?;
        File::create(scratch.path().join(SPARSE_FILE))?.set_len(SPARSE_FILE_MIB << 20)?;
        let memory = MemoryCgroup::create("versus-kafka", limit_mib << 20)?;
        Ok(Self { nodes, limit_mib, memory, scratch, sparse_read_mib: Cell::new(0) })
    }

    pub fn limit_bytes(&self) -> u64 {
        self.limit_mib << 20
    }

    /// The words to put before a command so that it runs confined, under the same process id.
    pub fn launcher(&self) -> Vec<String> {
        let pinned = ["taskset".into(), "-c".into(), BROKER_CORE.to_string()];
        [self.memory.launcher(), pinned.into()].concat()
    }

    /// Brings the group to its limit, so that the broker recycles pages. On a virtual machine,
    /// memory that is touched for the first time can be ten times slower.
    pub fn fill_page_cache(&self) -> Result<()> {
        let room_mib = self.limit_mib.saturating_sub(self.memory.usage_bytes()? >> 20);
        let skip_mib = self.sparse_read_mib.get() % (SPARSE_FILE_MIB - self.limit_mib);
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

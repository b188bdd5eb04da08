//! What matters to a broker on this machine, and changing it in a way that can be undone.
//!
//! An item only reads: it says which of the kernel's files should hold another value. [`apply`] and
//! [`undo`] do all the writing.

mod changes;
mod cores;
mod disks;
mod kernel;
mod machine;
pub mod measure;
mod network;

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::changes::{apply, undo};
pub use self::machine::Machine;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Item {
    CpuGovernor,
    IrqAffinity,
    QueueAffinity,
    IoScheduler,
    SocketBuffers,
    HugePages,
    Limits,
    FileSystem,
}

impl Item {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no item is hidden").get_name().to_owned()
    }

    fn reason(self) -> &'static str {
        match self {
            Self::CpuGovernor => {
                "Shards sleep between requests, so a governor that saves power slows their cores."
            }
            Self::IrqAffinity => {
                "A core that takes all of a network card's interrupts slows its shard alone."
            }
            Self::QueueAffinity => {
                "Packets and disk completions should be handled on all cores, near the shards that wait."
            }
            Self::IoScheduler => {
                "Reordering only delays flushes, except on a spinning disk, where it saves seeks."
            }
            Self::SocketBuffers => {
                "A connection moves one buffer in each round trip, which caps distant clients and followers."
            }
            Self::HugePages => {
                "The tail cache is quicker on huge pages, but no shard should wait while the kernel makes one."
            }
            Self::Limits => {
                "Connections, segments, pipes and io_uring's rings each count against a limit."
            }
            Self::FileSystem => {
                "An acknowledgement is only as good as the file system's direct writes and flushes."
            }
        }
    }

    pub fn inspect(self, machine: &Machine, data_directories: &[PathBuf]) -> Report {
        let mut report = Report::new(self);
        match self {
            Self::CpuGovernor => kernel::governor(machine, &mut report),
            Self::IrqAffinity => network::interrupts(machine, &mut report),
            Self::QueueAffinity => {
                network::queues(machine, &mut report);
                disks::completions(machine, data_directories, &mut report);
            }
            Self::IoScheduler => disks::scheduler(machine, data_directories, &mut report),
            Self::SocketBuffers => kernel::minimums(machine, &mut report),
            Self::HugePages => kernel::huge_pages(machine, &mut report),
            Self::Limits => {
                kernel::minimums(machine, &mut report);
                kernel::process_limits(machine, &mut report);
            }
            Self::FileSystem => disks::file_systems(machine, data_directories, &mut report),
        }
        report
    }
}

#[derive(Serialize)]
pub struct Report {
    pub item: Item,
    pub reason: &'static str,
    pub settings: Vec<Setting>,
    /// What only the operator can change.
    pub advice: Vec<String>,
    /// What was found in order, where there is no file to show for it.
    pub notes: Vec<String>,
}

/// One of the kernel's files.
#[derive(Serialize)]
pub struct Setting {
    pub path: PathBuf,
    pub found: String,
    pub wanted: String,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case", tag = "state", content = "error")]
pub enum State {
    Good,
    ToChange,
    Changed,
    /// An interrupt that the kernel places itself, which shows only when a write is refused.
    Managed,
    Failed(String),
}

impl Report {
    fn new(item: Item) -> Self {
        Self { item, reason: item.reason(), settings: vec![], advice: vec![], notes: vec![] }
    }

    fn want(&mut self, path: PathBuf, found: String, wanted: String) {
        let state = if found == wanted { State::Good } else { State::ToChange };
        self.settings.push(Setting { path, found, wanted, state });
    }

    /// Asks nothing of a machine that lacks the file, or whose file does not offer that value.
    fn want_value(&mut self, machine: &Machine, path: PathBuf, wanted: &str) {
        if let Some(found) = machine.value(&path)
            && machine.offers(&path, wanted)
        {
            self.want(path, found, wanted.to_owned());
        }
    }
}

//! How far the scrub of a log directory has come, kept so that a restart does not begin again.

use std::ops::Range;
use std::path::Path;

use crate::runtime::fs;
use crate::types::{Offset, PartitionId};

const FILE: &str = "scrub.progress";
const VERSION: &str = "1";

#[derive(Clone)]
pub enum ScrubProgress {
    /// The partitions go in the order of their ids. These offsets of this one are still to do.
    Checking(PartitionId, Range<Offset>),
    Resting {
        since_ms: i64,
    },
}

impl ScrubProgress {
    /// A file that cannot be read costs only a new pass.
    pub async fn read(log_directory: &Path) -> Option<Self> {
        let bytes = fs::read_file(&log_directory.join(FILE)).await.ok()?;
        match str::from_utf8(&bytes).ok()?.split_whitespace().collect::<Vec<_>>()[..] {
            [VERSION, "resting", since_ms] => {
                Some(Self::Resting { since_ms: since_ms.parse().ok()? })
            }
            [VERSION, "checking", topic, index, from, to] => Some(Self::Checking(
                PartitionId { topic: topic.parse().ok()?, index: index.parse().ok()? },
                Offset(from.parse().ok()?)..Offset(to.parse().ok()?),
            )),
            _ => None,
        }
    }

    pub async fn write(&self, log_directory: &Path) {
        let text = match self {
            Self::Resting { since_ms } => format!("{VERSION}\nresting {since_ms}\n"),
            Self::Checking(PartitionId { topic, index }, Range { start, end }) => {
                format!("{VERSION}\nchecking {topic} {index} {start} {end}\n")
            }
        };
        let path = log_directory.join(FILE);
        if let Err(error) = fs::replace_file(&path, text.into()).await {
            tracing::warn!("cannot write {path:?}: {error}");
        }
    }
}

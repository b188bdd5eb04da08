//! The names of the files in a log directory's `journal` folder.

use std::path::{Path, PathBuf};

pub const JOURNAL_FOLDER: &str = "journal";

/// One shard's journal and checkpoint in one run of the broker. Each start begins a new run, since
/// the shards and what they own may differ from the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream {
    pub run: u64,
    pub shard: usize,
    pub shards: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Checkpoint(Stream),
    Journal(Stream, u64),
}

impl Name {
    pub fn path(self, log_directory: &Path) -> PathBuf {
        let (Self::Checkpoint(stream) | Self::Journal(stream, _)) = self;
        let stem = format!("run-{}-shard-{}-of-{}", stream.run, stream.shard, stream.shards);
        log_directory.join(JOURNAL_FOLDER).join(match self {
            Self::Checkpoint(_) => format!("{stem}.checkpoint"),
            Self::Journal(_, sequence) => format!("{stem}.{sequence}.journal"),
        })
    }

    pub fn parse(file_name: &str) -> Option<Self> {
        let words: Vec<_> = file_name.split(['-', '.']).collect();
        let ["run", run, "shard", shard, "of", shards, ending @ ..] = &words[..] else {
            return None;
        };
        let stream = Stream {
            run: run.parse().ok()?,
            shard: shard.parse().ok()?,
            shards: shards.parse().ok()?,
        };
        match ending {
            ["checkpoint"] => Some(Self::Checkpoint(stream)),
            [sequence, "journal"] => Some(Self::Journal(stream, sequence.parse().ok()?)),
            _ => None,
        }
    }
}

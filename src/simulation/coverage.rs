//! Which rare states a run has reached, judged from its disk.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures::channel::mpsc;

use crate::runtime::simulated::Disk;
use crate::storage::inspect_frame;
use crate::types::PartitionId;

/// Stands among the paths of writes for a partition's first entry in another shard's journal.
pub const HANDOVER: &str = "handover";

macro_rules! states {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum State { $($(#[$doc])* $name),+ }

        impl State {
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }
    };
}

states! {
    JournalFileReused,
    /// One process wrote a shard's checkpoint more often than its start and stop account for.
    CheckpointWhileRunning,
    /// A start found the files of three runs: twice in a row, a crash kept them from being retired.
    RecoveryInterrupted,
    TornJournal,
    TornSegment,
    TornMetadata,
    NameLost,
    /// A segment holds a batch that is too large for the journal.
    DirectWrite,
    Roll,
    /// An index grew after its first block had been written.
    LongIndex,
    /// A process read from a segment what it had itself written there.
    Eviction,
    RefusedForSpace,
    IoError,
    /// One process wrote a partition to the journals of two shards.
    ShardChanged,
    /// A start had to follow a log from one journal into another: no checkpoint had come since.
    HandoverReplayed,
    /// A broker was struck while a replica was leaving a decommissioned one.
    CrashWhileEmptying,
    SegmentExpired,
    StartInsideBatch,
    TombstoneRemoved,
    /// A `read_committed` consumer dropped a batch.
    AbortedBatchFetched,
    /// It met a marker that compaction had given a time to go.
    MarkerCompacted,
    ZombieFenced,
    OffsetsCommitted,
    DeliveryLimit,
    /// A share consumer's verdict came too late.
    LockLost,
    DeadLetter,
}

impl State {
    pub const OF_BALANCING: [Self; 2] = [Self::HandoverReplayed, Self::CrashWhileEmptying];
    pub const OF_RETENTION: [Self; 3] =
        [Self::SegmentExpired, Self::StartInsideBatch, Self::TombstoneRemoved];
    pub const OF_SHARES: [Self; 3] = [Self::DeliveryLimit, Self::LockLost, Self::DeadLetter];
    pub const OF_TRANSACTIONS: [Self; 4] = [
        Self::AbortedBatchFetched,
        Self::MarkerCompacted,
        Self::ZombieFenced,
        Self::OffsetsCommitted,
    ];
}

#[derive(Default)]
struct Seen {
    states: BTreeSet<State>,
    /// For each file that this process has written to: from where, and how often.
    written: BTreeMap<PathBuf, (u64, usize)>,
    /// Whether a partition has changed shards since the last checkpoint was written.
    is_handing_over: bool,
}

#[derive(Clone, Default)]
pub struct Coverage(Rc<RefCell<Seen>>);

pub fn ends_with(path: &Path, ending: &str) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes())
}

impl Coverage {
    /// Call it before each start of the broker. Returns the path of each write as it begins.
    pub fn watch(&self, disk: &mut Disk, log_directory: &str) -> mpsc::UnboundedReceiver<PathBuf> {
        let journals = disk.list(&Path::new(log_directory).join("journal")).unwrap_or_default();
        let runs: BTreeSet<_> = journals.iter().map(|file| file.name.split('-').nth(1)).collect();
        self.note(State::RecoveryInterrupted, runs.len() > 2);

        let is_handing_over = self.0.borrow().is_handing_over;
        self.note(State::HandoverReplayed, is_handing_over);

        self.0.borrow_mut().written.clear();
        let mut shards = BTreeMap::<PartitionId, usize>::new();
        let seen = self.0.clone();
        let (writes, watched_writes) = mpsc::unbounded();
        disk.watch_writes(move |path, position, pieces| {
            drop(writes.unbounded_send(path.into()));
            let Seen { states, written, is_handing_over } = &mut *seen.borrow_mut();
            *is_handing_over &= !ends_with(path, ".checkpoint.tmp");
            let frame = pieces.first().and_then(|frame| inspect_frame(path, frame));
            let (shard, partitions) = frame.unwrap_or_default();
            for partition in partitions {
                if shards.insert(partition, shard).is_some_and(|former| former != shard) {
                    *is_handing_over = true;
                    states.insert(State::ShardChanged);
                    drop(writes.unbounded_send(HANDOVER.into()));
                }
            }
            let (_, count) = written.entry(path.into()).or_insert((position, 0));
            *count += 1;
            states.extend(match position {
                0 if ends_with(path, ".journal") => Some(State::JournalFileReused),
                0 if ends_with(path, ".checkpoint.tmp") && *count > 2 => {
                    Some(State::CheckpointWhileRunning)
                }
                1.. if ends_with(path, "index") => Some(State::LongIndex),
                _ => None,
            });
        });
        let seen = self.0.clone();
        disk.watch_reads(move |path, range| {
            let Seen { states, written, .. } = &mut *seen.borrow_mut();
            if ends_with(path, ".log")
                && written.get(path).is_some_and(|(from, _)| *from < range.end)
            {
                states.insert(State::Eviction);
            }
        });
        watched_writes
    }

    pub fn note(&self, state: State, reached: bool) {
        self.0.borrow_mut().states.extend(reached.then_some(state));
    }

    pub fn conclude(&self, disk: &Disk) -> BTreeSet<State> {
        let torn = |ending| disk.torn_files().iter().any(|path| ends_with(path, ending));
        self.note(State::TornJournal, torn(".journal"));
        self.note(State::TornSegment, torn(".log"));
        self.note(State::TornMetadata, torn(".raft"));
        self.note(State::NameLost, disk.activity().lost_names > 0);
        self.note(State::RefusedForSpace, disk.activity().refusals_for_space > 0);
        self.note(State::IoError, disk.activity().injected_errors > 0);
        self.0.take().states
    }
}

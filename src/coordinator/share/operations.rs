//! The five things that can be done with a share-partition's state.

use std::cmp::Ordering;

use kafka_protocol::ResponseError::{self, *};

use super::batches::{combine, count_final, in_order};
use super::record::{Progress, ShareRecord, Snapshot, UNCOUNTED};
use super::states::{Entry, Turn};
use super::{SharePartitionKey as Key, ShareStates, StateBatch};
use crate::types::limits::MAX_SHARE_STATE_BATCHES;
use crate::types::{LeaderEpoch, Offset};

/// A share-partition may have so many even when memory is short, so that its consumers go on.
const BATCHES_ALWAYS_TAKEN: usize = 16;

/// All of a share-partition's state when it is read, and what has changed when it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct ShareState {
    pub state_epoch: i32,
    /// [`Offset::NONE`] until a leader has chosen one.
    pub start_offset: Offset,
    pub batches: Vec<StateBatch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub state_epoch: i32,
    pub leader_epoch: LeaderEpoch,
    pub start_offset: Offset,
    /// How many offsets from the start offset on will never be delivered again.
    pub delivery_complete_count: i32,
}

pub trait Operation: Send + 'static {
    type Outcome: Send + 'static;

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<Self::Outcome>;
}

type Result<T> = std::result::Result<T, ResponseError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Initialize {
    pub state_epoch: i32,
    /// The start offset that replaces any state of an earlier epoch. Without one, any state stays.
    pub reset: Option<Offset>,
}

/// From here on, leaders of earlier epochs are refused.
pub struct Read(pub LeaderEpoch);

pub struct Write(pub LeaderEpoch, pub ShareState);

pub struct Summarize;

pub struct Delete;

impl Operation for Initialize {
    type Outcome = ();

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<()> {
        let (state_epoch, start_offset) = (self.state_epoch, self.reset.unwrap_or(Offset::NONE));
        if start_offset < Offset::NONE {
            return Err(InvalidRequest);
        }
        turn.image.partition(key.partition).ok_or(UnknownTopicOrPartition)?;
        let (snapshot_epoch, leader_epoch) = match states.entries.get(&key) {
            None if !turn.room.takes_new_key() => return Err(PolicyViolation),
            None => (0, LeaderEpoch(0)),
            Some(_) if self.reset.is_none() => return Ok(()),
            Some(entry) => match state_epoch.cmp(&entry.snapshot.state_epoch) {
                Ordering::Less => return Err(FencedStateEpoch),
                // A repetition must not undo what has been consumed since.
                Ordering::Equal => return Ok(()),
                Ordering::Greater => {
                    (entry.latest().snapshot_epoch.wrapping_add(1), entry.latest().leader_epoch)
                }
            },
        };
        let progress = Progress {
            snapshot_epoch,
            leader_epoch,
            start_offset,
            delivery_complete_count: if start_offset == Offset::NONE { UNCOUNTED } else { 0 },
            batches: Vec::new(),
        };
        let (created_ms, written_ms) = (turn.wall_clock_ms, turn.wall_clock_ms);
        let snapshot = Snapshot { state_epoch, created_ms, written_ms, progress };
        turn.write(ShareRecord::Snapshot(key, Some(snapshot)));
        turn.replay(states)
    }
}

impl Operation for Read {
    type Outcome = ShareState;

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<ShareState> {
        let entry = states.for_leader(&key, self.0, turn)?;
        let (state_epoch, start_offset) = (entry.snapshot.state_epoch, entry.latest().start_offset);
        let (batches, is_new_leader) = (entry.batches(), entry.latest().leader_epoch < self.0);
        if is_new_leader {
            let nothing = ShareState { state_epoch, start_offset, batches: Vec::new() };
            Write(self.0, nothing).apply(key, states, turn)?;
        }
        Ok(ShareState { state_epoch, start_offset, batches })
    }
}

impl Operation for Write {
    type Outcome = ();

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<()> {
        let Self(leader_epoch, change) = self;
        let entry = states.for_leader(&key, leader_epoch, turn)?;
        if change.state_epoch != entry.snapshot.state_epoch {
            return Err(FencedStateEpoch);
        }
        if !change.batches.iter().all(StateBatch::is_sound) {
            return Err(InvalidRequest);
        }
        let start_offset = entry.latest().start_offset.max(change.start_offset);
        let updated = combine(entry.updated_batches(), &in_order(&change.batches), start_offset);
        let all = combine(&entry.snapshot.progress.batches, &updated, start_offset);
        if all.len() > MAX_SHARE_STATE_BATCHES {
            return Err(MessageTooLarge);
        }
        let held = entry.snapshot.progress.batches.len() + entry.updated_batches().len();
        if all.len() > held.max(BATCHES_ALWAYS_TAKEN) && !turn.room.takes_replacement() {
            return Err(CoordinatorNotAvailable);
        }
        let progress = Progress {
            snapshot_epoch: entry.latest().snapshot_epoch,
            leader_epoch,
            start_offset,
            delivery_complete_count: count_final(&all),
            batches: updated,
        };
        // Updates grow until the next snapshot. This bound makes the sum of both least.
        turn.write(if progress.batches.len().pow(2) < 2 * all.len() {
            ShareRecord::Update(key, Some(progress))
        } else {
            let snapshot_epoch = progress.snapshot_epoch.wrapping_add(1);
            let snapshot = Snapshot {
                written_ms: turn.wall_clock_ms,
                progress: Progress { snapshot_epoch, batches: all, ..progress },
                ..entry.snapshot
            };
            ShareRecord::Snapshot(key, Some(snapshot))
        });
        turn.replay(states)
    }
}

impl Operation for Summarize {
    type Outcome = Summary;

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<Summary> {
        let entry = states.find(&key, turn)?;
        let &Progress { leader_epoch, start_offset, delivery_complete_count, .. } = entry.latest();
        let state_epoch = entry.snapshot.state_epoch;
        Ok(Summary { state_epoch, leader_epoch, start_offset, delivery_complete_count })
    }
}

impl Operation for Delete {
    type Outcome = ();

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<()> {
        states.remove(key, turn)
    }
}

impl ShareStates {
    fn find(&self, key: &Key, turn: &Turn) -> Result<&Entry> {
        self.entries.get(key).ok_or_else(|| match turn.image.partition(key.partition) {
            Some(_) => GroupIdNotFound,
            None => UnknownTopicOrPartition,
        })
    }

    fn for_leader(&self, key: &Key, epoch: LeaderEpoch, turn: &Turn) -> Result<&Entry> {
        let entry = self.find(key, turn)?;
        if epoch < entry.latest().leader_epoch { Err(FencedLeaderEpoch) } else { Ok(entry) }
    }
}

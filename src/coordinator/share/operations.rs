//! The five things that can be done with a share-partition's state.

use kafka_protocol::ResponseError::{self, *};

use super::batches::{combine, count_final, cut, in_order};
use super::record::{Progress, ShareRecord, Snapshot, UNCOUNTED};
use super::states::{Entry, Turn};
use super::warrant::Grave;
use super::{SharePartitionKey as Key, ShareStates, StateBatch, Warrant};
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

pub struct Initialize(pub Warrant, pub Beginning);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beginning {
    /// The least. A new state's epoch is above that of any before it.
    pub state_epoch: i32,
    pub origin: Origin,
}

/// Only a reset replaces a state that exists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The first leader chooses, by the group's setting.
    Unchosen,
    FirstRecord,
    Reset(Offset),
}

impl Origin {
    pub fn start_offset(self) -> Offset {
        match self {
            Self::Unchosen => Offset::NONE,
            Self::FirstRecord => Offset(0),
            Self::Reset(offset) => offset,
        }
    }

    pub fn is_reset(self) -> bool {
        matches!(self, Self::Reset(_))
    }
}

impl ShareState {
    /// Makes one change of this and a later one.
    pub fn absorb(&mut self, later: &Self) {
        self.start_offset = later.start_offset;
        self.batches = combine(&self.batches, &later.batches, later.start_offset);
    }
}

/// From here on, leaders of earlier epochs are refused.
pub struct Read(pub LeaderEpoch, pub Option<Overlap>);

/// How far a new leader's log agrees with that of the state's last leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overlap {
    pub epoch: LeaderEpoch,
    pub end: Offset,
}

pub struct Write(pub LeaderEpoch, pub ShareState);

pub struct Summarize;

pub struct Delete(pub Warrant);

impl Operation for Initialize {
    type Outcome = ();

    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<()> {
        let Self(warrant, Beginning { state_epoch, origin }) = self;
        let (start_offset, now_ms) = (origin.start_offset(), turn.wall_clock_ms);
        if start_offset < Offset::NONE {
            return Err(InvalidRequest);
        }
        let partition = turn.image.partition(key.partition).ok_or(UnknownTopicOrPartition)?;
        // An offset belongs to the log as it is now, which the next leader must compare with its own.
        let leader_epoch = if origin.is_reset() { partition.leader_epoch } else { LeaderEpoch(0) };
        let last_epoch = states.admit(&key, warrant, turn)?;
        let state_epoch = last_epoch.map_or(state_epoch, |it| state_epoch.max(it.wrapping_add(1)));
        let blank = |snapshot_epoch, leader_epoch| {
            let delivery_complete_count = if start_offset == Offset::NONE { UNCOUNTED } else { 0 };
            let batches = Vec::new();
            let progress = Progress {
                snapshot_epoch,
                leader_epoch,
                start_offset,
                delivery_complete_count,
                batches,
            };
            Snapshot { state_epoch, warrant, created_ms: now_ms, written_ms: now_ms, progress }
        };
        let snapshot = match states.entries.get(&key) {
            None if !turn.room.takes_new_key() => return Err(PolicyViolation),
            None => blank(0, leader_epoch),
            Some(entry) if entry.snapshot.warrant == warrant => return Ok(()),
            // Only the warrant changes, so that a reset which comes late is refused.
            Some(entry) if !origin.is_reset() && entry.snapshot.warrant.precedes(warrant) => {
                let progress = Progress { batches: entry.batches(), ..*entry.latest() };
                Snapshot { warrant, ..entry.next_snapshot(progress, now_ms) }
            }
            Some(entry) => {
                let former = entry.latest();
                blank(former.snapshot_epoch.wrapping_add(1), leader_epoch.max(former.leader_epoch))
            }
        };
        turn.write(ShareRecord::Snapshot(key, snapshot));
        turn.replay(states)
    }
}

impl Operation for Read {
    type Outcome = ShareState;

    /// The cut and the new epoch are one record, so that it is made once and never left out.
    fn apply(self, key: Key, states: &mut ShareStates, turn: &mut Turn) -> Result<ShareState> {
        let Self(leader_epoch, overlap) = self;
        let entry = states.for_leader(&key, leader_epoch, turn)?;
        let (state_epoch, former) = (entry.snapshot.state_epoch, entry.latest());
        let (mut start_offset, mut batches) = (former.start_offset, entry.batches());
        if former.leader_epoch < leader_epoch {
            if let Some(Overlap { epoch, end }) = overlap {
                // Another leader has been here since the caller looked.
                if epoch != former.leader_epoch {
                    return Err(CoordinatorNotAvailable);
                }
                start_offset = start_offset.min(end);
                cut(&mut batches, end);
            }
            let progress = Progress {
                leader_epoch,
                start_offset,
                delivery_complete_count: count_final(&batches),
                batches: batches.clone(),
                ..*former
            };
            turn.write(ShareRecord::Snapshot(
                key,
                entry.next_snapshot(progress, turn.wall_clock_ms),
            ));
            turn.replay(states)?;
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
            let progress = Progress { batches: all, ..progress };
            ShareRecord::Snapshot(key, entry.next_snapshot(progress, turn.wall_clock_ms))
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
        let Self(warrant) = self;
        let grave = match states.admit(&key, warrant, turn)? {
            Some(state_epoch) => Grave::new(warrant, state_epoch, turn.wall_clock_ms),
            // Even so, an order to make it may be on its way.
            None if turn.room.takes_new_key() => Grave::new(warrant, 0, turn.wall_clock_ms),
            None => return Ok(()),
        };
        states.remove(key, Some(grave), turn)
    }
}

impl ShareStates {
    /// Refuses an order that has been overtaken. Returns the last state epoch that is known.
    fn admit(&self, key: &Key, warrant: Warrant, turn: &Turn) -> Result<Option<i32>> {
        if !warrant.is_in_force(turn.image) {
            return Err(CoordinatorNotAvailable);
        }
        let living = self.entries.get(key).map(|it| (it.snapshot.warrant, it.snapshot.state_epoch));
        match living.or_else(|| self.graves.get(key).map(|it| (it.warrant(), it.state_epoch()))) {
            Some((last, _)) if warrant.precedes(last) => Err(FencedStateEpoch),
            last => Ok(last.map(|(_, state_epoch)| state_epoch)),
        }
    }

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

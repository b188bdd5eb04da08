//! Committing offsets, in a transaction or outside one, and deleting them.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::StrBytes;

use super::offsets::{CommittedOffset, OffsetKey, TopicSlots};
use super::{Committer, GroupRecord, Groups, Id, Turn};
use crate::coordinator::Room;
use crate::types::PartitionId;

/// From these versions on, a member whose group is gone is told so.
const COMMIT_VERSION_WITH_MISSING_GROUPS: i16 = 9;
const TRANSACTIONAL_VERSION_WITH_MISSING_GROUPS: i16 = 6;

pub struct Commit {
    pub group_id: StrBytes,
    pub committer: Committer,
    pub retention_ms: Option<i64>,
    pub partitions: Vec<PartitionCommit>,
}

pub struct PartitionCommit {
    pub partition: PartitionId,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Box<str>,
}

impl Committer {
    /// Whether the API's version has the errors that came with the consumer protocol.
    pub fn knows_member_epochs(&self) -> bool {
        match self.is_transactional {
            true => self.version >= TRANSACTIONAL_VERSION_WITH_MISSING_GROUPS,
            false => self.version >= COMMIT_VERSION_WITH_MISSING_GROUPS,
        }
    }
}

impl Groups {
    /// All of the offsets or none.
    pub fn commit_offsets(&mut self, turn: &mut Turn, commit: Commit) -> Result<(), ResponseError> {
        let id = match self.offsets.of_group(&commit.group_id) {
            Some((id, _)) => id.clone(),
            None => commit.group_id.as_str().into(),
        };
        self.admit_commit(turn, &id, &commit)?;
        let image = turn.image;
        let stored = self.offsets.of_group(&id).map(|(_, stored)| stored);
        let mut topics = Vec::new();
        for offsets in commit.partitions.chunk_by(|a, b| a.partition.topic == b.partition.topic) {
            // It was there when the request arrived, on what may be another shard.
            let topic = image.topic_by_id(offsets[0].partition.topic);
            let name = &topic.ok_or(UnknownTopicOrPartition)?.name;
            Self::check_room(turn.room, stored, name, offsets)?;
            topics.extend(std::iter::repeat_n(name, offsets.len()));
        }
        for (offset, topic) in commit.partitions.into_iter().zip(topics) {
            let PartitionCommit { partition, offset, leader_epoch, metadata } = offset;
            let key =
                OffsetKey { group: id.clone(), topic: topic.clone(), partition: partition.index };
            let committed = CommittedOffset {
                topic_id: partition.topic,
                offset,
                leader_epoch,
                metadata,
                commit_ms: turn.wall_clock_ms,
                expiry_ms: commit.retention_ms.map(|it| turn.wall_clock_ms.saturating_add(it)),
            };
            turn.write(GroupRecord::Offset(key, Some(committed)));
        }
        turn.replay(self).map_err(|error| match error {
            MessageTooLarge => InvalidCommitOffsetSize,
            other => other,
        })
    }

    /// A client that is no member of anything makes its group by committing.
    fn admit_commit(&mut self, turn: &Turn, id: &Id, commit: &Commit) -> Result<(), ResponseError> {
        let committer = &commit.committer;
        let mut partitions = commit.partitions.iter().map(|offset| offset.partition);
        match self.group(id) {
            Some(group) => group.check_commit(committer, &mut partitions)?,
            None if committer.generation_or_epoch >= 0 => {
                let knows = committer.knows_member_epochs();
                return Err(if knows { GroupIdNotFound } else { IllegalGeneration });
            }
            None if self.has_room_for_group(turn) => {
                self.classic.add_empty(id.clone(), turn.wall_clock_ms);
            }
            None => return Err(InvalidCommitOffsetSize),
        }
        if !committer.member_id.is_empty() {
            self.classic.hear_from(id, &committer.member_id, turn.now);
        }
        Ok(())
    }

    /// A full coordinator still takes the commits that only replace what it has.
    fn check_room(
        room: Room,

        stored: Option<&TopicSlots>,
        topic: &str,
        offsets: &[PartitionCommit],
    ) -> Result<(), ResponseError> {
        const METADATA_THAT_MAY_GROW_BYTES: usize = 64;
        let only_replaces = |new: &PartitionCommit| {
            let old = stored.and_then(|stored| stored.get(topic)?.get(&new.partition.index));
            old.and_then(|slot| slot.committed()).is_some_and(|old| {
                new.metadata.len() <= old.metadata.len().max(METADATA_THAT_MAY_GROW_BYTES)
            })
        };

        // Pending offsets add to what they will replace, so replacing has a limit too.
        let has_room = room.growth_bytes() > 0
            || (room.takes_replacement() && offsets.iter().all(only_replaces));
        has_room.then_some(()).ok_or(InvalidCommitOffsetSize)
    }

    /// Returns for each topic whether the group subscribes to it, and so keeps its offsets.
    pub fn delete_offsets(
        &mut self,
        turn: &mut Turn,
        id: &str,
        topics: &[(StrBytes, Vec<i32>)],
    ) -> Result<Vec<bool>, ResponseError> {
        let group = self.group(id).filter(|_| !self.is_share_group(id)).ok_or(GroupIdNotFound)?;
        let subscribes_to = group.subscription().ok_or(NonEmptyGroup)?;
        let subscribed = Vec::from_iter(topics.iter().map(|(topic, _)| subscribes_to(topic)));
        drop(subscribes_to);
        let Some((group, stored)) = self.offsets.of_group(id) else { return Ok(subscribed) };
        // Only offsets that exist, and once each: every removal looks the group's id up again.
        let mut found = BTreeSet::new();
        for ((topic, partitions), _) in topics.iter().zip(&subscribed).filter(|(_, it)| !**it) {
            let Some((topic, slots)) = stored.get_key_value(topic.as_str()) else { continue };
            let existing = partitions.iter().filter(|partition| slots.contains_key(partition));
            found.extend(existing.map(|&partition| (topic.clone(), partition)));
        }
        let group = group.clone();
        let key = |(topic, partition)| OffsetKey { group: group.clone(), topic, partition };
        self.remove_offsets(turn, found.into_iter().map(key))?;
        Ok(subscribed)
    }

    /// One at a time, since together their tombstones may exceed a batch.
    pub(super) fn remove_offsets(
        &mut self,
        turn: &mut Turn,
        keys: impl IntoIterator<Item = OffsetKey>,
    ) -> Result<(), ResponseError> {
        for key in keys {
            if self.offsets.slot(&key.group, &key.topic, key.partition).is_some() {
                turn.write(GroupRecord::Offset(key, None));
                turn.replay(self)?;
            }
        }
        Ok(())
    }
}

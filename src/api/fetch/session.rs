//! The partitions of one fetch session, and which of them need to be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use slab::Slab;
use uuid::Uuid;

use super::Response;
use super::read::{Outcome, Position, Read, Wanted};
use crate::protocol::TopicKey;
use crate::protocol::fetch::{CompactionBounds, FetchedPartition};
use crate::storage::Watcher;
use crate::types::{LeaderEpoch, Offset, TopicId};

/// About what a partition costs in a session, its topic's name aside.
pub const SLOT_BYTES: usize = 256;

#[derive(Default)]
pub struct Session {
    /// Zero if it lasts for one fetch only.
    pub id: i32,
    pub uses_topic_ids: bool,
    pub memory_bytes: usize,
    read_committed: bool,
    /// That of the ACLs under which its partitions were last read.
    acl_generation: u64,
    /// Counts the requests, so that a fetch can tell that a later one has replaced it.
    requests: u64,
    slots: Slab<Slot>,
    places: BTreeMap<(TopicKey, i32), u32>,
    /// The slots that may have something to report, by their order.
    changed: BTreeMap<u64, u32>,
    next_order: u64,
    watcher: Arc<Watcher>,
}

struct Slot {
    topic: TopicKey,
    index: i32,
    position: Position,
    order: u64,
    /// Whether the log will report its next change.
    watched: bool,
    reported_bounds: Option<CompactionBounds>,
    /// The offset from which the log has nothing, for as long as it is watched.
    drained_at: Option<Offset>,
    /// The high watermark and the start offset that the client was last told. The last stable
    /// offset moves only with one of them.
    reported: Option<(Offset, Offset)>,
}

impl Session {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Identifies the request in hand.
    pub fn turn(&self) -> (u64, Arc<Watcher>) {
        (self.requests, self.watcher.clone())
    }

    /// Ends the wait of the fetch in hand, which then finds that it has been replaced.
    pub fn end_turn(&mut self) {
        self.requests += 1;
        self.watcher.wake();
    }

    pub fn apply(&mut self, fetch: &FetchRequest) {
        self.end_turn();
        if std::mem::replace(&mut self.read_committed, fetch.isolation_level == 1)
            != self.read_committed
        {
            self.mark_all_changed();
        }
        for topic in &fetch.topics {
            let key = self.key(&topic.topic, topic.topic_id);
            for partition in &topic.partitions {
                let position = Position {
                    offset: Offset(partition.fetch_offset),
                    start_offset: Offset(partition.log_start_offset),
                    max_bytes: partition.partition_max_bytes.max(0) as usize,
                    current_epoch: LeaderEpoch(partition.current_leader_epoch.max(-1)),
                    last_fetched_epoch: LeaderEpoch(partition.last_fetched_epoch.max(-1)),
                };
                self.set(&key, partition.partition, position);
            }
        }
        if self.requests > 1 {
            for topic in &fetch.forgotten_topics_data {
                let key = self.key(&topic.topic, topic.topic_id);
                topic.partitions.iter().for_each(|&index| self.forget(&key, index));
            }
        }
    }

    fn mark_all_changed(&mut self) {
        for (place, slot) in &mut self.slots {
            slot.drained_at = None;
            self.changed.insert(slot.order, place as u32);
        }
    }

    /// A name is copied, because it is a slice of the request's frame.
    fn key(&self, name: &TopicName, id: Uuid) -> TopicKey {
        match self.uses_topic_ids {
            true => TopicKey::Id(TopicId(id)),
            false => TopicKey::Name(StrBytes::from_string(name.to_string())),
        }
    }

    fn set(&mut self, topic: &TopicKey, index: i32, position: Position) {
        let place = *self.places.entry((topic.clone(), index)).or_insert_with(|| {
            self.next_order += 1;
            self.memory_bytes += cost_bytes(topic);
            let (topic, order) = (topic.clone(), self.next_order);
            self.slots.insert(Slot {
                topic,
                index,
                position,
                order,
                watched: false,
                reported_bounds: None,
                drained_at: None,
                reported: None,
            }) as u32
        });
        let slot = &mut self.slots[place as usize];
        let epochs = |position: Position| (position.current_epoch, position.last_fetched_epoch);
        if epochs(slot.position) != epochs(position) {
            slot.drained_at = None;
        }
        // A follower that has not moved on has a new start to tell, or had no use for the last reply.
        if position.start_offset >= Offset(0) && position.offset == slot.position.offset {
            (slot.drained_at, slot.reported) = (None, None);
        }
        slot.position = position;
        self.changed.insert(slot.order, place);
    }

    fn forget(&mut self, topic: &TopicKey, index: i32) {
        if let Some(place) = self.places.remove(&(topic.clone(), index)) {
            self.changed.remove(&self.slots.remove(place as usize).order);
            self.memory_bytes -= cost_bytes(topic);
        }
    }

    pub fn check_turn(&self, turn: u64) -> Result<(), ResponseError> {
        if turn == self.requests { Ok(()) } else { Err(ResponseError::InvalidFetchSessionEpoch) }
    }

    /// The partitions to read, in order.
    pub fn changed(
        &mut self,
        turn: u64,
        acl_generation: u64,
    ) -> Result<Vec<(TopicKey, i32, Wanted)>, ResponseError> {
        self.check_turn(turn)?;
        if std::mem::replace(&mut self.acl_generation, acl_generation) != acl_generation {
            self.mark_all_changed();
        }
        for place in self.watcher.take_changes() {
            if let Some(slot) = self.slots.get_mut(place as usize) {
                (slot.watched, slot.drained_at) = (false, None);
                self.changed.insert(slot.order, place);
            }
        }
        let mut wanted = Vec::with_capacity(self.changed.len());
        self.changed.retain(|&order, &mut place| {
            let Slot { ref topic, index, position, watched, drained_at, .. } =
                self.slots[place as usize];
            let unread = drained_at != Some(position.offset);
            if unread {
                wanted.push((
                    topic.clone(),
                    index,
                    Wanted { slot: place, order, position, watched },
                ));
            }
            unread
        });
        Ok(wanted)
    }

    /// Returns whether a reply would now tell the client anything.
    pub fn note_read(&mut self, turn: u64, outcomes: &[Outcome]) -> Result<bool, ResponseError> {
        self.check_turn(turn)?;
        let mut has_news = false;
        for outcome in outcomes {
            let slot = &mut self.slots[outcome.wanted.slot as usize];
            slot.watched = outcome.result.is_ok();
            slot.drained_at = None;
            match &outcome.result {
                Ok(read) if !slot.has_news(read) => slot.drained_at = read.drained_at,
                _ => has_news = true,
            }
        }
        Ok(has_news)
    }

    pub fn respond(&mut self, outcomes: Vec<Outcome>) -> Response {
        let mut partitions = Vec::with_capacity(outcomes.len());
        for Outcome { wanted, known, result } in outcomes {
            let slot = &mut self.slots[wanted.slot as usize];
            if result.as_ref().is_ok_and(|read| !slot.has_news(read)) {
                continue;
            }
            let mut partition = FetchedPartition {
                topic: slot.topic.clone(),
                index: slot.index,
                error: result.as_ref().err().copied(),
                high_watermark: Offset::NONE,
                last_stable_offset: Offset::NONE,
                log_start_offset: Offset::NONE,
                compaction_bounds: None,
                diverging_epoch: None,
                current_leader: None,
                preferred_replica: None,
                aborted_transactions: (!known).then(Vec::new),
                records_bytes: 0,
                records: Default::default(),
            };
            slot.reported = None;
            if let Ok(read) = result {
                slot.reported = Some((read.high_watermark, read.start_offset));
                slot.drained_at = read.drained_at;
                partition.high_watermark = read.high_watermark;
                partition.last_stable_offset = read.last_stable_offset;
                partition.log_start_offset = read.start_offset;
                partition.error = read.is_out_of_range.then_some(ResponseError::OffsetOutOfRange);
                partition.compaction_bounds = read.compaction_bounds;
                slot.reported_bounds = read.compaction_bounds;
                partition.diverging_epoch = read.diverging_epoch;
                partition.preferred_replica = read.preferred_replica;
                let aborted = read.aborted.iter().map(|it| (it.producer_id, it.first_offset));
                partition.aborted_transactions = (self.read_committed
                    && read.diverging_epoch.is_none())
                .then(|| aborted.collect());
                (partition.records_bytes, partition.records) =
                    (read.records.bytes, read.records.pieces);
            }
            // Those that were served go last, so that a full reply starves none.
            if partition.records_bytes > 0 && self.requests > 1 {
                self.changed.remove(&slot.order);
                self.next_order += 1;
                slot.order = self.next_order;
                self.changed.insert(slot.order, wanted.slot);
            }
            partitions.push(partition);
        }
        Response { error: None, session_id: self.id, partitions }
    }
}

impl Slot {
    fn has_news(&self, read: &Read) -> bool {
        read.records.bytes > 0
            || read.is_out_of_range
            || self.reported_bounds != read.compaction_bounds
            || read.diverging_epoch.is_some()
            || read.preferred_replica.is_some()
            || self.reported != Some((read.high_watermark, read.start_offset))
    }
}

fn cost_bytes(topic: &TopicKey) -> usize {
    SLOT_BYTES + if let TopicKey::Name(name) = topic { name.len() } else { 0 }
}

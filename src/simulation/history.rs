//! All that the clients have sent and been told, and the checks that it is one consistent story.

use std::collections::BTreeMap;
use std::fmt::Display;

use bytes::Bytes;

use super::plan::{one_in, pick};
use crate::record::{BatchHeader, crc_is_valid};
use crate::types::{LeaderEpoch, NodeId, PartitionId, TopicId};

/// The base offset and leader epoch, which the broker sets, come before the CRC.
const CRC_START: usize = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// What was acknowledged or shown to a consumer stays, unchanged and at its offset.
    NothingLost,
    NothingDoubled,
    /// A log holds only what was sent to it, byte for byte.
    NothingInvented,
    /// One producer's batches are stored in the order in which it sent them.
    InOrder,
    NoGaps,
    /// Retention, DeleteRecords and compaction remove nothing that they should not.
    OnlyDueRecordsGo,
    /// What DeleteRecords confirmed, and a key that has had a tombstone, come back on no replica.
    DeletedStaysDeleted,
    /// No two brokers lead a partition in the same epoch.
    OneLeaderPerEpoch,
    /// The checkers of `harness::transactions` find nothing.
    ExactlyOnce,
    /// No two members of a group own a partition at once.
    OneOwner,
    /// A look-up finds the last commit that was acknowledged, or one that may have followed it.
    CommitsKept,
    /// No share consumer is given a record after its acceptance or rejection was confirmed.
    AcceptedStaysAccepted,
    /// Each delivery of a record has a count of its own, within the limit.
    DeliveriesCounted,
    /// A share group passes a record only with a verdict or at the limit, and keeps its dead letters.
    NoneSkipped,
    /// A look-up by time finds the first record that is late enough.
    TimesFound,
    /// Topics and their partitions are as the replies said.
    TopicsKept,
    /// No error, refused start or exit that the disk gave no cause for.
    NoFalseAlarm,
    /// Once the faults end, every client finishes.
    Converges,
    /// Segments and indexes are well-formed after a clean stop.
    FilesWellFormed,
}

#[derive(Debug, thiserror::Error)]
#[error("{invariant:?}: {what}")]
pub struct Violation {
    pub invariant: Invariant,
    what: String,
}

impl Invariant {
    pub fn broken(self, what: impl Display) -> Violation {
        Violation { invariant: self, what: what.to_string() }
    }
}

/// Returns a violation of the invariant unless the condition holds.
macro_rules! require {
    ($invariant:ident, $condition:expr, $($what:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::simulation::history::Invariant::$invariant.broken(format!($($what)+)));
        }
    };
}
pub(super) use require;

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: &'static str,
    pub partitions: i32,
    /// Its deletion has been asked for, so any request for it may fail.
    pub doomed: bool,
}

pub struct SentBatch {
    pub partition: PartitionId,
    /// Batches with the same writer are bound to keep their order.
    pub writer: u64,
    pub timestamps: Vec<i64>,
    pub bytes: Bytes,
}

struct TimeLookup {
    partition: PartitionId,
    target: i64,
    /// The offset and timestamp that were found, or else the log's known end before the look-up.
    found: Result<(i64, i64), i64>,
}

#[derive(Default)]
struct KnownLog {
    /// The serial number of the batch at each base offset.
    batches: BTreeMap<i64, usize>,
    /// The broker has vouched for everything before this.
    end: i64,
}

#[derive(Default)]
pub struct History {
    pub topics: BTreeMap<TopicId, Topic>,
    /// The partitions of the topics that are not the admin's, with their names. Their own clients
    /// check what they hold.
    pub guests: BTreeMap<PartitionId, String>,
    /// A bit has flipped on some disk, so a consumer may be sent a batch that fails its checksum.
    pub has_decayed: bool,
    sent: Vec<SentBatch>,
    /// For each of those, its base offset and leader epoch once they are known.
    places: Vec<(Option<i64>, Option<LeaderEpoch>)>,
    serials: BTreeMap<Bytes, usize>,
    logs: BTreeMap<PartitionId, KnownLog>,
    lookups: Vec<TimeLookup>,
    /// The leader of each epoch that has been heard of, and the end that it has last named.
    leaders: BTreeMap<PartitionId, BTreeMap<LeaderEpoch, (NodeId, i64)>>,
}

impl History {
    pub fn live_partitions(&self) -> Vec<PartitionId> {
        let live = self.topics.iter().filter(|(_, topic)| !topic.doomed);
        live.flat_map(|(&topic, Topic { partitions, .. })| {
            (0..*partitions).map(move |index| PartitionId { topic, index })
        })
        .collect()
    }

    /// Any that a fault may be aimed at, with the name of its topic.
    pub fn pick_partition(&self) -> (PartitionId, String) {
        let own = self.live_partitions().into_iter().map(|id| (id, self.topic(id).name.to_owned()));
        let (own, guests) = (Vec::from_iter(own), Vec::from_iter(self.guests.clone()));
        pick(if guests.is_empty() || one_in(2) { &own } else { &guests })
    }

    pub fn topic(&self, partition: PartitionId) -> &Topic {
        &self.topics[&partition.topic]
    }

    pub fn name(&self, partition: PartitionId) -> String {
        format!("{}-{}", self.topic(partition).name, partition.index)
    }

    pub fn known_end(&self, partition: PartitionId) -> i64 {
        self.logs.get(&partition).map_or(0, |log| log.end)
    }

    pub fn sent(&self) -> &[SentBatch] {
        &self.sent
    }

    /// Returns the batch's serial number. Its bytes must be like no other's.
    pub fn note_sent(&mut self, batch: SentBatch) -> usize {
        let serial = self.sent.len();
        assert!(self.serials.insert(batch.bytes.slice(CRC_START..), serial).is_none());
        self.sent.push(batch);
        self.places.push((None, None));
        serial
    }

    /// The broker says, to a producer or a consumer, that the batch is at this offset.
    pub fn note_place(&mut self, serial: usize, offset: i64) -> Result<(), Violation> {
        let partition = self.sent[serial].partition;
        if let Some(earlier) = self.places[serial].0.replace(offset) {
            require!(
                NothingDoubled,
                earlier == offset,
                "batch {serial} of {} is at {earlier} and at {offset}",
                self.name(partition)
            );
            return Ok(());
        }
        let end_of = |serial: usize, offset| offset + self.sent[serial].timestamps.len() as i64;
        let (end, log) = (end_of(serial, offset), self.logs.entry(partition).or_default());
        let below = log.batches.range(..end).next_back().map(|(&base, &other)| (base, other));
        log.batches.insert(offset, serial);
        log.end = log.end.max(end);
        require!(
            NothingLost,
            below.is_none_or(|(base, other)| end_of(other, base) <= offset),
            "in {}, batch {serial} at {offset} replaces (offset, batch) {below:?}",
            self.name(partition)
        );
        Ok(())
    }

    /// `floor` is the log's known end from before the broker was asked.
    pub fn note_end(
        &mut self,
        partition: PartitionId,
        end: i64,
        floor: i64,
    ) -> Result<(), Violation> {
        require!(NothingLost, end >= floor, "{} ends at {end}, not {floor}", self.name(partition));
        let log = self.logs.entry(partition).or_default();
        log.end = log.end.max(end);
        Ok(())
    }

    pub fn note_leader(
        &mut self,
        partition: PartitionId,
        epoch: LeaderEpoch,
        leader: NodeId,
    ) -> Result<(), Violation> {
        let (known, _) =
            *self.leaders.entry(partition).or_default().entry(epoch).or_insert((leader, 0));
        require!(
            OneLeaderPerEpoch,
            known == leader,
            "{known} and {leader} both lead {partition:?} in epoch {epoch}"
        );
        Ok(())
    }

    /// As in the Java client, news of an older epoch is ignored.
    pub fn leader(&self, partition: PartitionId) -> Option<(LeaderEpoch, NodeId)> {
        let (&epoch, &(leader, _)) = self.leaders.get(&partition)?.last_key_value()?;
        Some((epoch, leader))
    }

    /// The least end that the leader of this epoch may name from now on. One that has been deposed
    /// need not know of what its successors have committed.
    pub fn end_as_of(&self, partition: PartitionId, epoch: LeaderEpoch) -> i64 {
        let earlier = self.leaders[&partition].range(..=epoch);
        earlier.map(|(_, &(_, end))| end).max().unwrap_or_default()
    }

    pub fn note_end_in_epoch(&mut self, partition: PartitionId, epoch: LeaderEpoch, end: i64) {
        let epochs = self.leaders.entry(partition).or_default();
        epochs.entry(epoch).and_modify(|(_, known)| *known = end.max(*known));
    }

    /// Takes in batches that were read from `offset` on, and returns their headers. A cut batch at
    /// the end is ignored.
    pub fn note_read(
        &mut self,
        partition: PartitionId,
        mut offset: i64,
        mut bytes: &[u8],
    ) -> Result<Vec<BatchHeader>, Violation> {
        let (name, mut headers) = (self.name(partition), Vec::new());
        while bytes.len() >= crate::record::HEADER_BYTES {
            let invented = || Invariant::NothingInvented.broken(format!("{name} at {offset}"));
            let header = BatchHeader::parse(bytes).ok_or_else(invented)?;
            let Some((batch, rest)) = bytes.split_at_checked(header.size()) else { break };
            let serial = self.serials.get(&batch[CRC_START..]).copied();
            let serial = serial.filter(|&serial| self.sent[serial].partition == partition);
            let serial = serial.filter(|_| crc_is_valid(batch)).ok_or_else(invented)?;

            let (base, last) = (header.base_offset.0, header.last_offset().0);
            let follows = base == offset || (headers.is_empty() && (base..=last).contains(&offset));
            require!(NoGaps, follows, "{name} has offsets {base} to {last} where {offset} is due");
            self.note_place(serial, base)?;
            let epoch = *self.places[serial].1.get_or_insert(header.leader_epoch);
            require!(NothingLost, epoch == header.leader_epoch, "{name}: a new epoch at {base}");
            headers.push(header);
            (offset, bytes) = (last + 1, rest);
        }
        Ok(headers)
    }

    pub fn note_lookup(
        &mut self,
        partition: PartitionId,
        target: i64,
        found: Result<(i64, i64), i64>,
    ) {
        self.lookups.push(TimeLookup { partition, target, found });
    }

    /// The checks that are best made when most is known.
    pub fn review(&self) -> Result<(), Violation> {
        for (&partition, log) in &self.logs {
            let mut latest = BTreeMap::new();
            for (offset, &serial) in &log.batches {
                let earlier = latest.insert(self.sent[serial].writer, serial);
                require!(
                    InOrder,
                    earlier < Some(serial),
                    "in {}, batch {serial} at {offset} follows batch {earlier:?}",
                    self.name(partition)
                );
            }
        }
        self.lookups.iter().try_for_each(|lookup| self.review_lookup(lookup))
    }

    fn review_lookup(&self, lookup: &TimeLookup) -> Result<(), Violation> {
        let &TimeLookup { partition, target, found } = lookup;
        let batches = self.logs.get(&partition).into_iter().flat_map(|log| &log.batches);
        let mut records = batches.flat_map(|(&base, &serial)| {
            (base..).zip(self.sent[serial].timestamps.iter().copied())
        });
        let contradiction = records.find(|&(offset, timestamp)| match found {
            Ok(found) if offset == found.0 => timestamp != found.1 || timestamp < target,
            Ok((end, _)) | Err(end) => offset < end && timestamp >= target,
        });
        require!(
            TimesFound,
            contradiction.is_none(),
            "{} gave {found:?} for time {target}, but holds {contradiction:?}",
            self.name(partition)
        );
        Ok(())
    }
}

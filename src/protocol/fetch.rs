//! Fetch responses, as encoded bytes interleaved with the caller's pieces of the log.

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::hints::write_endpoints;
use super::wire::Writer;
use super::{BadRequest, CurrentLeader, LeaderEndpoint, Request, TopicKey};
use crate::types::{LeaderEpoch, NodeId, Offset, ProducerId};

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_SESSIONS: i16 = 7;
pub const FIRST_WITH_READ_REPLICA: i16 = 11;
const FIRST_WITH_DIVERGING_EPOCH: i16 = 12;
pub const FIRST_WITH_HINTS: i16 = 16;

/// `Records` is a collection of whatever stands for record bytes: chunks of memory, file ranges.
#[derive(Debug)]
pub struct FetchResponse<Records> {
    pub error: Option<ResponseError>,
    pub session_id: i32,
    /// Neighbours of one topic share an entry on the wire.
    pub partitions: Vec<FetchedPartition<Records>>,
}

#[derive(Clone, Debug)]
pub struct FetchedPartition<Records> {
    /// In the form that the request's version uses.
    pub topic: TopicKey,
    pub index: i32,
    pub error: Option<ResponseError>,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    pub compaction_bounds: Option<CompactionBounds>,
    /// The last epoch that the fetcher shares with this log, and where it ends here.
    pub diverging_epoch: Option<(LeaderEpoch, Offset)>,
    /// Set only from [`FIRST_WITH_HINTS`] on.
    pub current_leader: Option<CurrentLeader>,
    pub preferred_replica: Option<NodeId>,
    /// The producer and the first offset of each, oldest first. Only under `read_committed`.
    pub aborted_transactions: Option<Vec<(ProducerId, Offset)>>,
    /// The size of all of `records`.
    pub records_bytes: usize,
    pub records: Records,
}

/// What the followers of a compacted partition are told besides, in a tagged field of our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompactionBounds {
    /// Every assigned replica has all before this offset.
    pub on_every_replica: Offset,
    /// The leader may lack tombstones and markers before this offset.
    pub purged_offset: Offset,
}

impl CompactionBounds {
    /// Far from Kafka's tags.
    const TAG: u16 = 10_000;

    pub fn of(data: &PartitionData) -> Option<Self> {
        let mut field = &data.unknown_tagged_fields.get(&Self::TAG.into())?[..];
        let mut offset = || field.try_get_i64().ok().map(Offset);
        Some(Self { on_every_replica: offset()?, purged_offset: offset()? })
    }
}

/// A stretch of a response frame.
#[derive(Debug)]
pub enum Part<Piece> {
    Encoded(Bytes),
    Records(Piece),
}

impl<Records: IntoIterator> FetchResponse<Records> {
    /// Hands the whole frame to `send`, part by part. Nothing is handed over on an error.
    pub fn encode(
        self,
        request: &Request,
        leaders: &[LeaderEndpoint],
        send: impl FnMut(Part<Records::Item>),
    ) -> Result<(), BadRequest> {
        let mut writer = request.start_response(80 + 64 * self.partitions.len());
        writer.i32(request.throttle_time_ms);
        if request.version >= FIRST_WITH_SESSIONS {
            writer.error_code(self.error);
            writer.i32(self.session_id);
        }
        let mut records_positions = smallvec::SmallVec::<[usize; 16]>::new();
        records_positions.reserve(self.partitions.len());
        let topics = || self.partitions.chunk_by(|first, second| first.topic == second.topic);
        writer.length(topics().count());
        for partitions in topics() {
            writer.topic(&partitions[0].topic);
            writer.length(partitions.len());
            for partition in partitions {
                partition.write_before_records(request.version, &mut writer);
                records_positions.push(writer.buffer.len());
                partition.write_after_records(request.version, &mut writer);
            }
            writer.no_tagged_fields();
        }
        write_endpoints(leaders, &mut writer);

        let records_bytes = self.partitions.iter().map(|partition| partition.records_bytes).sum();
        let encoded = request.finish_response(writer, records_bytes)?;
        let placed = records_positions.into_iter().zip(self.partitions);
        let placed = placed.filter(|(_, partition)| partition.records_bytes > 0);
        interleave(encoded, placed.map(|(position, it)| (position, it.records)), send);
        Ok(())
    }
}

/// Puts each partition's records at their position among the encoded bytes.
pub(super) fn interleave<Records: IntoIterator>(
    mut encoded: Bytes,
    placed: impl Iterator<Item = (usize, Records)>,
    mut send: impl FnMut(Part<Records::Item>),
) {
    let mut sent_bytes = 0;
    for (position, records) in placed {
        send(Part::Encoded(encoded.split_to(position - sent_bytes)));
        sent_bytes = position;
        records.into_iter().for_each(|piece| send(Part::Records(piece)));
    }
    if !encoded.is_empty() {
        send(Part::Encoded(encoded));
    }
}

impl<Records> FetchedPartition<Records> {
    fn write_before_records(&self, version: i16, writer: &mut Writer) {
        writer.i32(self.index);
        writer.error_code(self.error);
        writer.i64(self.high_watermark.0);
        writer.i64(self.last_stable_offset.0);
        if version >= FIRST_WITH_LOG_START {
            writer.i64(self.log_start_offset.0);
        }
        match &self.aborted_transactions {
            Some(aborted) => writer.length(aborted.len()),
            None => writer.null_array(),
        }
        for (producer_id, first_offset) in self.aborted_transactions.iter().flatten() {
            writer.i64(producer_id.0);
            writer.i64(first_offset.0);
            writer.no_tagged_fields();
        }
        if version >= FIRST_WITH_READ_REPLICA {
            writer.i32(self.preferred_replica.unwrap_or(NodeId::NONE).0);
        }
        writer.length(self.records_bytes);
    }

    fn write_after_records(&self, version: i16, writer: &mut Writer) {
        if version < FIRST_WITH_DIVERGING_EPOCH {
            return;
        }
        writer.varint(
            usize::from(self.diverging_epoch.is_some())
                + usize::from(self.current_leader.is_some())
                + usize::from(self.compaction_bounds.is_some()),
        );
        if let Some((epoch, end_offset)) = self.diverging_epoch {
            writer.tagged_field(0, |writer| {
                writer.i32(epoch.0);
                writer.i64(end_offset.0);
                writer.no_tagged_fields();
            });
        }
        self.current_leader.into_iter().for_each(|leader| leader.write(1, writer));
        if let Some(CompactionBounds { on_every_replica, purged_offset }) = self.compaction_bounds {
            writer.tagged_field(CompactionBounds::TAG.into(), |writer| {
                writer.i64(on_every_replica.0);
                writer.i64(purged_offset.0);
            });
        }
    }
}

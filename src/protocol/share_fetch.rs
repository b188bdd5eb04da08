//! ShareFetch responses, interleaved with the caller's pieces of the log as those of Fetch are.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::ResponseError;
use smallvec::SmallVec;

use super::fetch::{Part, interleave};
use super::hints::write_endpoint;
use super::wire::Writer;
use super::{ApiError, BadRequest, CurrentLeader, LeaderEndpoint, Request};
use crate::types::{Offset, PartitionId};

#[derive(Default)]
pub struct ShareFetchResponse<Records> {
    pub error: Option<ResponseError>,
    pub lock_duration_ms: i32,
    pub partitions: BTreeMap<PartitionId, SharedPartition<Records>>,
}

#[derive(Default)]
pub struct SharedPartition<Records> {
    pub error: Option<ResponseError>,
    pub acknowledge_error: Option<ApiError>,
    pub current_leader: Option<CurrentLeader>,
    /// The size of all of `records`, which may hold more than was acquired.
    pub records_bytes: usize,
    pub records: Records,
    pub acquired: Vec<Acquired>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acquired {
    pub offsets: Range<Offset>,
    /// With this one.
    pub deliveries: i16,
}

impl<Records: IntoIterator> ShareFetchResponse<Records> {
    /// Hands the whole frame to `send`, part by part. Nothing is handed over on an error.
    pub fn encode(
        self,
        request: &Request,
        leaders: &[LeaderEndpoint],
        send: impl FnMut(Part<Records::Item>),
    ) -> Result<(), BadRequest> {
        let mut writer = request.start_response(64 + 96 * self.partitions.len());
        writer.i32(request.throttle_time_ms);
        writer.error_code(self.error);
        writer.string(None);
        writer.i32(self.lock_duration_ms);
        let partitions = SmallVec::<[_; 8]>::from_iter(&self.partitions);
        let mut positions = SmallVec::<[usize; 8]>::new();
        let topics = || partitions.chunk_by(|one, next| one.0.topic == next.0.topic);
        writer.length(topics().count());
        for partitions in topics() {
            writer.uuid(partitions[0].0.topic.0);
            writer.array(partitions, |writer, (id, partition)| {
                writer.i32(id.index);
                positions.push(partition.write(writer));
            });
            writer.no_tagged_fields();
        }
        writer.array(leaders, write_endpoint);
        writer.no_tagged_fields();
        drop(partitions);

        let records_bytes = self.partitions.values().map(|it| it.records_bytes).sum();
        let encoded = request.finish_response(writer, records_bytes)?;
        let placed = positions.into_iter().zip(self.partitions.into_values());
        let placed = placed.filter(|(_, partition)| partition.records_bytes > 0);
        interleave(encoded, placed.map(|(position, it)| (position, it.records)), send);
        Ok(())
    }
}

impl<Records> SharedPartition<Records> {
    /// Returns where the records belong.
    fn write(&self, writer: &mut Writer) -> usize {
        writer.error_code(self.error);
        writer.string(None);
        let refusal = self.acknowledge_error.as_ref();
        writer.error_code(refusal.map(|error| error.code));
        writer.string(refusal.and_then(|error| error.message.as_deref()));
        writer.i32(self.current_leader.map_or(0, |leader| leader.id.0));
        writer.i32(self.current_leader.map_or(0, |leader| leader.epoch.0));
        writer.no_tagged_fields();
        writer.length(self.records_bytes);
        let position = writer.buffer.len();
        writer.array(&self.acquired, |writer, acquired| {
            writer.i64(acquired.offsets.start.0);
            writer.i64(acquired.offsets.end.0 - 1);
            writer.i16(acquired.deliveries);
            writer.no_tagged_fields();
        });
        writer.no_tagged_fields();
        position
    }
}

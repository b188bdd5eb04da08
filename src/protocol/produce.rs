//! Produce requests, decoded without copying a record, and their responses.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use smallvec::SmallVec;
use uuid::Uuid;

use super::hints::write_endpoints;
use super::wire::{Malformed, Reader, Writer};
use super::{ApiError, BadRequest, CurrentLeader, LeaderEndpoint, Request, TopicKey};
use crate::types::limits::MAX_PRODUCE_PARTITIONS;
use crate::types::{Offset, TopicId};

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_MESSAGES: i16 = 8;
const FIRST_FLEXIBLE: i16 = 9;
pub const FIRST_WITH_HINTS: i16 = 10;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// A request for one partition is decoded without allocating.
#[derive(Debug)]
pub struct ProduceRequest {
    pub transactional_id: Option<StrBytes>,
    pub acks: i16,
    pub timeout_ms: i32,
    pub topics: SmallVec<[TopicData; 1]>,
    /// Those of the first topic, then those of the second, and so on. Repeats are kept.
    pub partitions: SmallVec<[PartitionData; 1]>,
}

#[derive(Debug)]
pub struct TopicData {
    pub topic: TopicKey,
    /// Its part of [`ProduceRequest::partitions`].
    pub partitions: std::ops::Range<usize>,
}

#[derive(Debug)]
pub struct PartitionData {
    pub index: i32,
    /// A slice of the frame; empty if the client sent null.
    pub records: Bytes,
}

/// Why a partition's batch was not appended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub error: ApiError,
    pub record_errors: Vec<RecordError>,
    /// Whether Kafka's reply to this refusal gives the partition's log start offset, and not -1.
    pub reports_log_start: bool,
    /// Set only from [`FIRST_WITH_HINTS`] on.
    pub current_leader: Option<CurrentLeader>,
}

/// A record that caused its batch to be rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    pub batch_index: i32,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionResponse {
    pub base_offset: Offset,
    /// -1 unless the topic has `LogAppendTime`.
    pub log_append_time_ms: i64,
    pub log_start_offset: Offset,
    pub rejection: Option<Box<Rejection>>,
}

impl From<ApiError> for Rejection {
    fn from(error: ApiError) -> Self {
        Self { error, record_errors: Vec::new(), reports_log_start: false, current_leader: None }
    }
}

impl From<ResponseError> for Rejection {
    fn from(code: ResponseError) -> Self {
        ApiError::from(code).into()
    }
}

impl PartitionResponse {
    pub fn rejected(rejection: impl Into<Rejection>) -> Self {
        Self {
            base_offset: Offset::NONE,
            log_append_time_ms: -1,
            log_start_offset: Offset::NONE,
            rejection: Some(Box::new(rejection.into())),
        }
    }

    fn write(&self, index: i32, version: i16, writer: &mut Writer) {
        let rejection = self.rejection.as_deref();
        writer.i32(index);
        writer.error_code(rejection.map(|rejection| rejection.error.code));
        writer.i64(self.base_offset.0);
        writer.i64(self.log_append_time_ms);
        if version >= FIRST_WITH_LOG_START {
            writer.i64(self.log_start_offset.0);
        }
        if version >= FIRST_WITH_MESSAGES {
            let record_errors = rejection.map_or(&[][..], |rejection| &rejection.record_errors);
            writer.length(record_errors.len());
            for record_error in record_errors {
                writer.i32(record_error.batch_index);
                writer.string(Some(&record_error.message));
                writer.no_tagged_fields();
            }
            writer.string(rejection.and_then(|rejection| rejection.error.message.as_deref()));
        }
        match rejection.and_then(|rejection| rejection.current_leader) {
            Some(leader) => {
                writer.varint(1);
                leader.write(0, writer);
            }
            None => writer.no_tagged_fields(),
        }
    }
}

enum Undecodable {
    Malformed(Malformed),
    TooManyPartitions,
}

impl From<Malformed> for Undecodable {
    fn from(reason: Malformed) -> Self {
        Self::Malformed(reason)
    }
}

impl ProduceRequest {
    pub fn decode(request: &Request) -> Result<Self, BadRequest> {
        Self::read(&request.body, request.version).map_err(|error| match error {
            Undecodable::Malformed(reason) => request.malformed(reason),
            Undecodable::TooManyPartitions => {
                request.too_many(MAX_PRODUCE_PARTITIONS, "topics or partitions")
            }
        })
    }

    fn read(body: &Bytes, version: i16) -> Result<Self, Undecodable> {
        let mut reader = Reader::new(body, version >= FIRST_FLEXIBLE);
        let mut produce = Self {
            transactional_id: reader.string()?,
            acks: reader.i16()?,
            timeout_ms: reader.i32()?,
            topics: SmallVec::new(),
            partitions: SmallVec::new(),
        };
        let topic_count = reader.array_length()?;
        if topic_count > MAX_PRODUCE_PARTITIONS {
            return Err(Undecodable::TooManyPartitions);
        }
        produce.topics.reserve(topic_count);
        for _ in 0..topic_count {
            let topic = if version >= FIRST_WITH_TOPIC_IDS {
                TopicKey::Id(TopicId(Uuid::from_bytes(reader.fixed()?)))
            } else {
                TopicKey::Name(reader.string()?.ok_or("a topic name is null")?)
            };
            let first = produce.partitions.len();
            let partitions = first..first + reader.array_length()?;
            if partitions.end > MAX_PRODUCE_PARTITIONS {
                return Err(Undecodable::TooManyPartitions);
            }
            produce.partitions.reserve(partitions.len());
            for _ in partitions.clone() {
                let partition = PartitionData { index: reader.i32()?, records: reader.bytes()? };
                produce.partitions.push(partition);
                reader.skip_tagged_fields()?;
            }
            produce.topics.push(TopicData { topic, partitions });
            reader.skip_tagged_fields()?;
        }
        reader.skip_tagged_fields()?;
        Ok(produce)
    }

    /// The whole frame of the reply, given a response for each of `self.partitions`. It reads
    /// neither their records nor the request's body, so both may have been taken.
    pub fn encode_response(
        &self,
        request: &Request,
        responses: &[PartitionResponse],
        leaders: &[LeaderEndpoint],
    ) -> Result<Bytes, BadRequest> {
        assert_eq!(responses.len(), self.partitions.len());
        let mut writer = request.start_response(8 + 64 * self.topics.len() + 36 * responses.len());
        // As in Kafka, a topic that came without partitions is left out.
        let topics = self.topics.iter().filter(|topic| !topic.partitions.is_empty());
        writer.length(topics.clone().count());
        for TopicData { topic, partitions } in topics {
            writer.topic(topic);
            writer.length(partitions.len());
            for position in partitions.clone() {
                let index = self.partitions[position].index;
                responses[position].write(index, request.version, &mut writer);
            }
            writer.no_tagged_fields();
        }
        writer.i32(request.throttle_time_ms);
        write_endpoints(leaders, &mut writer);
        request.finish_response(writer, 0)
    }
}

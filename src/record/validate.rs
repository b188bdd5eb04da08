//! What a client's batch must satisfy to be appended, checked in Kafka's order and refused with
//! Kafka's codes.
//!
//! Two kinds of batch that Kafka stores as they come would mislead consumers, and are not: a
//! compressed one whose record lengths lie is refused, and an uncompressed one whose offset deltas
//! are out of order is renumbered.

use std::fmt::Display;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError::{
    self, CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge, RecordListTooLarge,
    UnknownServerError, UnsupportedCompressionType,
};

use super::codec::{Codec, CodecError, Compressor, Decompressor};
use super::header::{
    CRC_END, DELETE_HORIZON_FLAG, KNOWN_ATTRIBUTES, LENGTH_END, LOG_APPEND_TIME_FLAG,
    MAGIC_POSITION,
};
use super::header::{NO_TIMESTAMP, TRANSACTIONAL_FLAG};
use super::records::{self, Record};
use super::{BatchHeader, HEADER_BYTES, MAGIC};
use crate::config::{TimestampType, TopicConfig};
use crate::protocol::ApiError;
use crate::protocol::produce::{RecordError, Rejection};
use crate::types::Offset;
use crate::types::limits::{MAX_EXPANDED_BATCH_BYTES, MAX_RECORD_ERRORS};

const FIRST_PRODUCE_WITH_ZSTD: i16 = 7;

/// Compaction counts timestamps from another base, which can lengthen the delta and the length.
const MAX_RECORD_GROWTH_BYTES: usize = 10;

/// The length field of the smallest message that any format has had.
const MIN_LENGTH_OF_ANY_FORMAT: i32 = 14;

/// A batch that may be appended once its base offset and leader epoch are set.
#[derive(Clone, Debug)]
pub struct ValidBatch {
    pub header: BatchHeader,
    /// All that follows the header: a slice of the request, unless the batch was written anew.
    pub body: Bytes,
}

/// What the batches of one request may still cost. Make one for each request.
#[derive(Debug)]
pub struct RequestBudget {
    batch_bytes: usize,
    pub(super) expanded_bytes: usize,
    record_errors: usize,
}

impl RequestBudget {
    /// What the request's batches expand to is bounded by twice what one may.
    pub fn new(batch_bytes: usize) -> Self {
        Self { batch_bytes, expanded_bytes: 2 * batch_bytes, record_errors: MAX_RECORD_ERRORS }
    }

    pub fn expanded_bytes_left(&self) -> usize {
        self.expanded_bytes
    }
}

impl Default for RequestBudget {
    fn default() -> Self {
        Self::new(MAX_EXPANDED_BATCH_BYTES)
    }
}

/// Holds the codecs' contexts and buffers, so that a shard reuses them from batch to batch.
#[derive(Default)]
pub struct Validator {
    pub(super) decompressor: Decompressor,
    compressor: Compressor,
}

impl Validator {
    /// Checks the `records` that a client sent for one partition, and gives them the timestamps
    /// and the codec that the topic asks for.
    #[inline]
    pub fn validate(
        &mut self,
        mut records: Bytes,
        topic: &TopicConfig,
        produce_version: i16,
        now_ms: i64,
        budget: &mut RequestBudget,
    ) -> Result<ValidBatch, Rejection> {
        let header = only_batch(&records, produce_version)?;
        check_header(&header, &records[..header.size()], topic)?;
        records.truncate(header.size());
        records.advance(HEADER_BYTES);
        let mut batch = ValidBatch { header, body: records };
        let outcome = self.check_body(&mut batch, topic, now_ms, budget);
        self.decompressor.give_back_memory();
        outcome?;
        if batch.header.size() as u64 > topic.segment_bytes {
            let size = batch.header.size();
            return Err(refuse(
                RecordListTooLarge,
                format_args!("{size} bytes exceed segment.bytes"),
            ));
        }
        Ok(batch)
    }

    fn check_body(
        &mut self,
        ValidBatch { header, body }: &mut ValidBatch,
        topic: &TopicConfig,
        now_ms: i64,
        budget: &mut RequestBudget,
    ) -> Result<(), Rejection> {
        let sent_codec = Codec::of(header)?;
        check_counts(header)?;
        let allowed_bytes = budget.expanded_bytes.min(budget.batch_bytes);
        let mut left_bytes = allowed_bytes;
        let plain = self.decompressor.expand(sent_codec, body, &mut left_bytes);
        budget.expanded_bytes -= allowed_bytes - left_bytes;
        let plain = plain?;

        let summary = check_records(header, plain, topic, now_ms, budget)?;
        if sent_codec != Codec::None && summary.largest_bytes > topic.max_decompressed_message_bytes
        {
            return Err(invalid("a record exceeds max.decompressed.message.bytes"));
        }

        let stored_codec = sent_codec.stored_under(topic.compression);
        let most_growth_bytes = header.record_count as usize * MAX_RECORD_GROWTH_BYTES;
        if stored_codec != Codec::None && plain.len() + most_growth_bytes > MAX_EXPANDED_BATCH_BYTES
        {
            return Err(refuse(MessageTooLarge, "once compacted, it could expand to too much"));
        }
        if !summary.in_order && stored_codec == sent_codec && sent_codec != Codec::None {
            return Err(refuse(UnknownServerError, "its records' offsets are out of order"));
        }
        let rewritten = stored_codec != sent_codec || !summary.in_order;
        if rewritten {
            let mut renumbered = Vec::with_capacity(plain.len());
            header.base_timestamp =
                records::renumber(header, plain, &mut renumbered).map_err(invalid)?;
            header.attributes = header.attributes & TRANSACTIONAL_FLAG | stored_codec as i16;
            let max_bytes = topic.max_message_bytes;
            *body = self.compressor.compress(stored_codec, renumbered, topic, max_bytes)?.into();
            check_size(HEADER_BYTES + body.len(), topic)?;
        }

        let (time_flag, max_timestamp) = match topic.timestamp_type {
            TimestampType::CreateTime => (0, summary.max_timestamp),
            TimestampType::LogAppendTime => (LOG_APPEND_TIME_FLAG, now_ms),
        };
        // A producer's own delete horizon would cut short the life of its tombstones.
        let brokers_flags =
            LOG_APPEND_TIME_FLAG | if topic.compacted { DELETE_HORIZON_FLAG } else { 0 };
        let sent_time = (header.attributes & brokers_flags, header.max_timestamp);
        if rewritten || sent_time != (time_flag, max_timestamp) {
            header.attributes = header.attributes & KNOWN_ATTRIBUTES & !brokers_flags | time_flag;
            header.max_timestamp = max_timestamp;
            header.seal(body);
        }
        Ok(())
    }
}

/// The checks that Kafka makes before it turns to the partition, so that no refusal reports the
/// log's start. Like Kafka, it drops an incomplete second batch.
#[inline]
pub fn only_batch(records: &[u8], produce_version: i16) -> Result<BatchHeader, Rejection> {
    let refuse = |code, reason| Rejection { reports_log_start: false, ..refuse(code, reason) };
    let Some(size) = whole_batch_size(records)? else {
        return Err(refuse(InvalidRecord, "it is missing or cut short"));
    };
    if records[MAGIC_POSITION] as i8 != MAGIC {
        return Err(refuse(InvalidRecord, "its format is older than version 2"));
    }
    let Some(header) = BatchHeader::parse(records) else {
        return Err(refuse(CorruptMessage, "it is shorter than a batch header"));
    };
    if produce_version < FIRST_PRODUCE_WITH_ZSTD && matches!(Codec::of(&header), Ok(Codec::Zstd)) {
        return Err(refuse(UnsupportedCompressionType, "zstd needs Produce v7 or later"));
    }
    if whole_batch_size(&records[size..])?.is_some() {
        return Err(refuse(InvalidRecord, "a request may hold only one batch for a partition"));
    }
    Ok(header)
}

/// The size of the batch, in any format, that `records` begin with, if all of it is there.
fn whole_batch_size(records: &[u8]) -> Result<Option<usize>, Rejection> {
    let Some(mut length_field) = records.get(LENGTH_END - 4..LENGTH_END) else { return Ok(None) };
    let length = length_field.get_i32();
    if length < MIN_LENGTH_OF_ANY_FORMAT {
        return Err(refuse(CorruptMessage, format_args!("a length of {length} is impossible")));
    }
    if let Some(magic) = records.get(MAGIC_POSITION).filter(|&&magic| magic > MAGIC as u8) {
        return Err(refuse(CorruptMessage, format_args!("there is no format {magic}")));
    }
    Ok(Some(LENGTH_END + length as usize).filter(|&size| size <= records.len()))
}

fn check_header(header: &BatchHeader, batch: &[u8], topic: &TopicConfig) -> Result<(), Rejection> {
    if header.base_offset != Offset(0) {
        return Err(invalid("its base offset is not 0"));
    }
    check_size(batch.len(), topic)?;
    if crc_fast::crc32_iscsi(&batch[CRC_END..]) != header.crc {
        return Err(refuse(CorruptMessage, "it fails its CRC"));
    }
    Ok(())
}

fn check_size(size: usize, topic: &TopicConfig) -> Result<(), Rejection> {
    let max_bytes = topic.max_message_bytes;
    if size > max_bytes {
        let reason = format_args!("{size} bytes exceed max.message.bytes ({max_bytes})");
        return Err(refuse(MessageTooLarge, reason));
    }
    Ok(())
}

fn check_counts(header: &BatchHeader) -> Result<(), Rejection> {
    if header.record_count <= 0 {
        Err(invalid("it has no records"))
    } else if header.last_offset_delta != header.record_count - 1 {
        Err(invalid("its count of records disagrees with its last offset"))
    } else if header.is_control() {
        Err(invalid("only a broker may write a control batch"))
    } else if header.has_producer_id() && header.base_sequence < 0 {
        Err(invalid("it has a producer id and a negative sequence"))
    } else {
        Ok(())
    }
}

struct Summary {
    max_timestamp: i64,
    largest_bytes: usize,
    /// Whether each record's offset delta is its index.
    in_order: bool,
}

#[derive(Clone, Copy)]
enum Fault {
    NoKey,
    TimestampOutOfRange(i64),
    ClaimsLogAppendTime,
}

fn check_records(
    header: &BatchHeader,
    plain: &[u8],
    topic: &TopicConfig,
    now_ms: i64,
    budget: &mut RequestBudget,
) -> Result<Summary, Rejection> {
    let mut summary = Summary { max_timestamp: NO_TIMESTAMP, largest_bytes: 0, in_order: true };
    let mut rejection = None;
    records::walk(header, plain, |index, record| {
        if let Some(fault) = fault_of(&record, header, topic, now_ms) {
            note_fault(&mut rejection, index, fault, budget);
        }
        summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
        summary.largest_bytes = summary.largest_bytes.max(record.size);
        summary.in_order &= record.offset_delta == index;
    })
    .map_err(invalid)?;
    rejection.map_or(Ok(summary), Err)
}

#[inline(always)]
fn fault_of(
    record: &Record,
    header: &BatchHeader,
    topic: &TopicConfig,
    now_ms: i64,
) -> Option<Fault> {
    if topic.compacted && record.key.is_none() {
        Some(Fault::NoKey)
    } else if topic.timestamp_type == TimestampType::CreateTime && record.timestamp != NO_TIMESTAMP
    {
        // Wraps as in Java, so that a time too far back to subtract is refused.
        let age_ms = now_ms.wrapping_sub(record.timestamp);
        let out_of_range = age_ms > topic.timestamp_before_max_ms
            || age_ms.wrapping_neg() > topic.timestamp_after_max_ms;
        out_of_range.then_some(Fault::TimestampOutOfRange(record.timestamp))
    } else {
        header.has_log_append_time().then_some(Fault::ClaimsLogAppendTime)
    }
}

/// The first faulty record begins the rejection. A bad timestamp outranks a missing key.
#[cold]
fn note_fault(
    rejection: &mut Option<Rejection>,
    index: i32,
    fault: Fault,
    budget: &mut RequestBudget,
) {
    let code = if matches!(fault, Fault::NoKey) { InvalidRecord } else { InvalidTimestamp };
    let describe = || refuse(code, format_args!("record {index} {fault}"));
    let rejection = rejection.get_or_insert_with(describe);
    if code == InvalidTimestamp && rejection.error.code != code {
        rejection.error = describe().error;
    }
    if budget.record_errors > 0 {
        budget.record_errors -= 1;
        let message = format!("The record {fault}.");
        rejection.record_errors.push(RecordError { batch_index: index, message });
    }
}

impl Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoKey => formatter.write_str("has no key, which a compacted topic requires"),
            Self::TimestampOutOfRange(timestamp) => write!(
                formatter,
                "has timestamp {timestamp}, further from the broker's time than \
                 message.timestamp.before.max.ms or message.timestamp.after.max.ms allows"
            ),
            Self::ClaimsLogAppendTime => {
                formatter.write_str("is marked LogAppendTime, which only a broker may set")
            }
        }
    }
}

impl From<CodecError> for Rejection {
    fn from(error: CodecError) -> Self {
        match error {
            // Kafka has no code of its own for these. Clients rightly do not retry this one.
            CodecError::Unknown(_) | CodecError::Broken(_) => refuse(UnknownServerError, error),
            _ => refuse(MessageTooLarge, error),
        }
    }
}

fn invalid(reason: impl Display) -> Rejection {
    refuse(InvalidRecord, reason)
}

#[cold]
fn refuse(code: ResponseError, reason: impl Display) -> Rejection {
    Rejection {
        error: ApiError::new(code, format!("The batch is refused: {reason}.")),
        record_errors: Vec::new(),
        current_leader: None,
        reports_log_start: !matches!(code, CorruptMessage | MessageTooLarge | RecordListTooLarge),
    }
}

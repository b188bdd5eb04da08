//! Reading the keys of a stored batch, and writing it anew with some of its records.

use super::codec::{Codec, CodecError, Compressor, Decompressor};
use super::header::{DELETE_HORIZON_FLAG, NO_TIMESTAMP};
use super::records::{self, Malformed};
use super::{BatchHeader, WholeRecord};
use crate::config::TopicConfig;
use crate::types::Offset;
use crate::types::limits::MAX_EXPANDED_BATCH_BYTES;

/// The batch passes its checksum, and yet its records cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("the batch at offset {offset} is unreadable: {reason}")]
pub struct UnreadableBatch {
    offset: Offset,
    reason: String,
}

#[cold]
fn unreadable(header: &BatchHeader, reason: impl ToString) -> UnreadableBatch {
    UnreadableBatch { offset: header.base_offset, reason: reason.to_string() }
}

#[derive(Clone, Copy)]
pub struct StoredRecord<'a> {
    pub offset: Offset,
    pub key: Option<&'a [u8]>,
    pub is_tombstone: bool,
}

/// Holds the codecs' contexts and the buffer, from batch to batch.
#[derive(Default)]
pub struct Expander(Decompressor);

impl Expander {
    #[inline]
    pub fn open<'a>(
        &'a mut self,
        header: &'a BatchHeader,
        body: &'a [u8],
    ) -> Result<OpenBatch<'a>, UnreadableBatch> {
        self.0.give_back_memory();
        let mut budget_bytes = MAX_EXPANDED_BATCH_BYTES;
        let failure = |error: CodecError| unreadable(header, error);
        let codec = Codec::of(header).map_err(failure)?;
        let plain = self.0.expand(codec, body, &mut budget_bytes).map_err(failure)?;
        Ok(OpenBatch { header, codec, plain, unread: plain, read_count: 0 })
    }
}

/// A batch whose records are read one by one, so that the reader can pause in a large one.
pub struct OpenBatch<'a> {
    header: &'a BatchHeader,
    codec: Codec,
    plain: &'a [u8],
    unread: &'a [u8],
    read_count: i32,
}

impl<'a> OpenBatch<'a> {
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<StoredRecord<'a>>, UnreadableBatch> {
        Ok(self.read()?.map(|record| StoredRecord {
            offset: self.header.base_offset + record.offset_delta.into(),
            key: record.key,
            is_tombstone: !record.has_value,
        }))
    }

    #[inline(always)]
    pub fn next_whole_record(&mut self) -> Result<Option<WholeRecord<'a>>, UnreadableBatch> {
        Ok(self.read()?.map(|record| WholeRecord::new(self.header, &record)))
    }

    #[inline(always)]
    fn read(&mut self) -> Result<Option<records::Record<'a>>, UnreadableBatch> {
        let header = self.header;
        if self.read_count >= header.record_count {
            return match self.unread {
                [] => Ok(None),
                _ => Err(unreadable(header, Malformed::Surplus(header.record_count))),
            };
        }
        let record = records::read_record(header, &mut self.unread)
            .filter(|record| (0..=header.last_offset_delta).contains(&record.offset_delta))
            .ok_or_else(|| unreadable(header, Malformed::Record(self.read_count)))?;
        self.read_count += 1;
        Ok(Some(record))
    }
}

/// Holds the codecs' contexts, from batch to batch.
#[derive(Default)]
pub struct Rebuilder(Compressor);

impl Rebuilder {
    /// The batch in its own codec, with the records that `is_kept` picks by their place. Its offsets and
    /// sequences span what they did. Timestamps count from the delete horizon, if there is one.
    pub fn rebuild(
        &mut self,
        batch: &OpenBatch,
        is_kept: impl Fn(usize) -> bool,
        delete_horizon_ms: Option<i64>,
        topic: &TopicConfig,
    ) -> Result<(BatchHeader, Vec<u8>), UnreadableBatch> {
        let original = batch.header;
        let mut header = BatchHeader { record_count: 0, max_timestamp: NO_TIMESTAMP, ..*original };
        let mut base_timestamp = delete_horizon_ms;
        let mut plain = Vec::with_capacity(batch.plain.len());
        records::walk(original, batch.plain, |index, record| {
            if is_kept(index as usize) {
                record.write(*base_timestamp.get_or_insert(record.timestamp), &mut plain);
                header.record_count += 1;
                header.max_timestamp = header.max_timestamp.max(record.timestamp);
            }
        })
        .map_err(|error| unreadable(original, error))?;
        header.base_timestamp = base_timestamp.unwrap_or(NO_TIMESTAMP);
        header.attributes |= delete_horizon_ms.map_or(0, |_| DELETE_HORIZON_FLAG);
        // As in Kafka, it may come to exceed max.message.bytes: a fetch returns its first batch whole.
        let body = match batch.codec {
            Codec::None => Ok(plain),
            codec => self.0.compress(codec, plain, topic, usize::MAX),
        };
        let body = body.map_err(|error| unreadable(original, error))?;
        header.seal(&body);
        Ok((header, body))
    }
}

//! Uncompressed batches of keys and values, as the coordinators and the command line write them.

use super::header::TRANSACTIONAL_FLAG;
use super::records::{self, read_field, varlong_bytes, write_varlong};
use super::{BatchHeader, HEADER_BYTES, ValidBatch};
use crate::types::{LeaderEpoch, Offset, ProducerId};

/// What a record takes beyond its key and value: four varints and three single bytes.
pub const MAX_PLAIN_RECORD_OVERHEAD_BYTES: usize = 23;

const HEADER_COUNT_BYTES: usize = 1;

/// Records that share one timestamp.
pub struct PlainBatch {
    body: Vec<u8>,
    record_count: i32,
}

impl PlainBatch {
    pub fn with_capacity(body_bytes: usize) -> Self {
        Self { body: Vec::with_capacity(body_bytes), record_count: 0 }
    }

    pub fn size(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>, header: Option<(&[u8], &[u8])>) {
        let header = header.map(|(name, value)| (name, Some(value)));
        self.push_any(Some(key), value, header.into_iter());
    }

    /// Like [`Self::push`], for all that a client may send.
    #[inline]
    pub fn push_any<'a>(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone,
    ) {
        const ATTRIBUTES_AND_TIMESTAMP_DELTA: [u8; 2] = [0, 0];
        let (offset_delta, header_count) = (self.record_count.into(), headers.len() as i64);
        let header_bytes =
            headers.clone().map(|(name, value)| field_bytes(Some(name)) + field_bytes(value));
        let size = ATTRIBUTES_AND_TIMESTAMP_DELTA.len()
            + varlong_bytes(offset_delta)
            + field_bytes(key)
            + field_bytes(value)
            + varlong_bytes(header_count)
            + header_bytes.sum::<usize>();
        let body = &mut self.body;
        write_varlong(size as i64, body);
        body.extend_from_slice(&ATTRIBUTES_AND_TIMESTAMP_DELTA);
        write_varlong(offset_delta, body);
        write_field(key, body);
        write_field(value, body);
        write_varlong(header_count, body);
        for (name, value) in headers {
            write_field(Some(name), body);
            write_field(value, body);
        }
        self.record_count += 1;
    }

    /// With a producer's id and epoch, the batch is part of its transaction.
    pub fn finish(self, timestamp: i64, producer: Option<(ProducerId, i16)>) -> ValidBatch {
        let (producer_id, producer_epoch) = producer.unwrap_or((ProducerId::NONE, -1));
        let mut header = BatchHeader {
            base_offset: Offset(0),
            length: 0,
            leader_epoch: LeaderEpoch::NONE,
            crc: 0,
            attributes: producer.map_or(0, |_| TRANSACTIONAL_FLAG),
            last_offset_delta: self.record_count - 1,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer_id,
            producer_epoch,
            base_sequence: producer.map_or(-1, |_| 0),
            record_count: self.record_count,
        };
        header.seal(&self.body);
        ValidBatch { header, body: self.body.into() }
    }
}

pub fn plain_header_bytes((name, value): (&[u8], &[u8])) -> usize {
    field_bytes(Some(name)) + field_bytes(Some(value))
}

#[inline]
fn field_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |field| varlong_bytes(field.len() as i64) + field.len())
}

#[inline]
fn write_field(field: Option<&[u8]>, body: &mut Vec<u8>) {
    write_varlong(field.map_or(-1, |field| field.len() as i64), body);
    body.extend_from_slice(field.unwrap_or_default());
}

pub struct PlainRecord<'a> {
    pub offset: Offset,
    /// Empty if it is null.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// The name and value of the first.
    pub header: Option<(&'a [u8], &'a [u8])>,
}

/// `None` if the body is not the uncompressed records that the header counts.
pub fn plain_records<'a>(header: &BatchHeader, body: &'a [u8]) -> Option<Vec<PlainRecord<'a>>> {
    let mut found = Vec::new();
    let walked = records::walk(header, body, |_, record| {
        let mut content = record.content;
        let key = read_field(&mut content).flatten().unwrap_or_default();
        let value = read_field(&mut content).flatten();
        let mut headers = content.get(HEADER_COUNT_BYTES..).unwrap_or_default();
        let mut field = || read_field(&mut headers).flatten();
        found.push(PlainRecord {
            offset: header.base_offset + record.offset_delta.into(),
            key,
            value,
            header: field().zip(field()),
        });
    });
    walked.ok().map(|()| found)
}

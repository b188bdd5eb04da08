//! Record batches, built and parsed with every field open, so that malformed ones can be made.

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BufMut, Bytes};

use crate::Codec;

const HEADER_BYTES: usize = 61;
/// The base offset and the length field, which the length does not count.
const PREFIX_BYTES: usize = 12;
const CRC_START: usize = 17;
const CRC_END: usize = 21;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub attributes: i8,
    /// Absolute, not a delta. In a LogAppendTime batch, consumers use the batch's instead.
    pub timestamp: i64,
    pub offset_delta: i32,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

impl Record {
    /// A fixed time in 2023, so that batches are the same in every run. A broker that deletes old
    /// records needs `retention.ms=-1` to keep them.
    pub const TIMESTAMP: i64 = 1_700_000_000_000;

    pub fn new(value: impl Into<Bytes>) -> Self {
        Self {
            attributes: 0,
            timestamp: Self::TIMESTAMP,
            offset_delta: 0,
            key: None,
            value: Some(value.into()),
            headers: vec![],
        }
    }

    pub fn key(self, key: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }

    pub fn header(mut self, key: impl Into<Bytes>, value: Option<Bytes>) -> Self {
        self.headers.push((key.into(), value));
        self
    }

    fn encode(&self, base_timestamp: i64, out: &mut Vec<u8>) {
        let mut body = vec![self.attributes as u8];
        put_varint(&mut body, self.timestamp.wrapping_sub(base_timestamp));
        put_varint(&mut body, self.offset_delta.into());
        put_field(&mut body, self.key.as_deref());
        put_field(&mut body, self.value.as_deref());
        put_varint(&mut body, self.headers.len() as i64);
        for (key, value) in &self.headers {
            put_field(&mut body, Some(key));
            put_field(&mut body, value.as_deref());
        }
        put_field(out, Some(&body));
    }

    fn parse(records: &mut Bytes, base_timestamp: i64) -> Result<Self> {
        let body = &mut take_field(records)?.context("a record of negative size")?;
        let record = Self {
            attributes: body.try_get_i8()?,
            timestamp: base_timestamp.wrapping_add(take_varint(body)?),
            offset_delta: take_varint(body)?.try_into()?,
            key: take_field(body)?,
            value: take_field(body)?,
            headers: (0..take_varint(body)?)
                .map(|_| Ok((take_field(body)?.context("a null header key")?, take_field(body)?)))
                .collect::<Result<_>>()?,
        };
        ensure!(body.is_empty(), "{} bytes follow a record's fields", body.len());
        Ok(record)
    }
}

/// Encoding writes each field as it stands; only the length and the CRC are computed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub magic: i8,
    pub codec: Codec,
    /// The attribute bits other than the codec's.
    pub flags: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
    pub records: Vec<Record>,
}

impl Batch {
    pub const LOG_APPEND_TIME: i16 = 1 << 3;
    pub const TRANSACTIONAL: i16 = 1 << 4;
    pub const CONTROL: i16 = 1 << 5;
    pub const DELETE_HORIZON: i16 = 1 << 6;

    /// A well-formed batch, which numbers the records in order.
    pub fn new(records: impl IntoIterator<Item = Record>) -> Self {
        let records: Vec<_> = records
            .into_iter()
            .zip(0..)
            .map(|(record, offset_delta)| Record { offset_delta, ..record })
            .collect();
        Self {
            base_offset: 0,
            leader_epoch: -1,
            magic: 2,
            codec: Codec::None,
            flags: 0,
            last_offset_delta: records.len() as i32 - 1,
            base_timestamp: records.first().map_or(-1, |record| record.timestamp),
            max_timestamp: records.iter().map(|record| record.timestamp).max().unwrap_or(-1),
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: records.len() as i32,
            records,
        }
    }

    /// A batch of keyless records with these values.
    pub fn of(values: impl IntoIterator<Item = impl Into<Bytes>>) -> Self {
        Self::new(values.into_iter().map(Record::new))
    }

    pub fn codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    pub fn producer(self, producer_id: i64, producer_epoch: i16, base_sequence: i32) -> Self {
        Self { producer_id, producer_epoch, base_sequence, ..self }
    }

    /// The offset that follows this batch.
    pub fn next_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    pub fn encode(&self) -> Bytes {
        self.encode_with_body(&self.codec.compress(&self.plain_body()))
    }

    /// The records, before compression.
    pub fn plain_body(&self) -> Vec<u8> {
        let mut body = Vec::new();
        self.records.iter().for_each(|record| record.encode(self.base_timestamp, &mut body));
        body
    }

    /// This header before any bytes at all, with the length and CRC that fit them.
    pub fn encode_with_body(&self, body: &[u8]) -> Bytes {
        let mut out = Vec::with_capacity(HEADER_BYTES + body.len());
        out.put_i64(self.base_offset);
        out.put_i32((HEADER_BYTES - PREFIX_BYTES + body.len()) as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(self.magic);
        out.put_u32(0);
        out.put_i16(self.flags | self.codec.id());
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        out.put_slice(body);
        reseal(&mut out);
        out.into()
    }

    /// Every whole batch, each checked against its CRC. A cut batch at the end is left out, as
    /// consumers leave it out of a fetch.
    pub fn parse_all(mut bytes: &[u8]) -> Result<Vec<Self>> {
        let mut batches = Vec::new();
        while let Some(mut length) = bytes.get(8..PREFIX_BYTES) {
            let size = PREFIX_BYTES + usize::try_from(length.get_i32())?;
            let Some((batch, rest)) = bytes.split_at_checked(size) else { break };
            batches.push(Self::parse(batch)?);
            bytes = rest;
        }
        Ok(batches)
    }

    /// Exactly one batch, checked against its CRC.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (mut header, body) = bytes.split_at_checked(HEADER_BYTES).context("a cut header")?;
        let (base_offset, length) = (header.get_i64(), header.get_i32());
        ensure!(usize::try_from(length)? + PREFIX_BYTES == bytes.len(), "a wrong batch length");
        let (leader_epoch, magic, crc) = (header.get_i32(), header.get_i8(), header.get_u32());
        ensure!(crc == crc32c::crc32c(&bytes[CRC_END..]), "a wrong CRC at offset {base_offset}");
        let attributes = header.get_i16();
        let mut batch = Self {
            base_offset,
            leader_epoch,
            magic,
            codec: Codec::of(attributes, body)?,
            flags: attributes & !7,
            last_offset_delta: header.get_i32(),
            base_timestamp: header.get_i64(),
            max_timestamp: header.get_i64(),
            producer_id: header.get_i64(),
            producer_epoch: header.get_i16(),
            base_sequence: header.get_i32(),
            record_count: header.get_i32(),
            records: vec![],
        };
        let mut records = Bytes::from(batch.codec.decompress(body)?);
        for _ in 0..batch.record_count {
            batch.records.push(Record::parse(&mut records, batch.base_timestamp)?);
        }
        ensure!(records.is_empty(), "{} bytes follow the last record", records.len());
        Ok(batch)
    }
}

/// Mends the CRC of one encoded batch after its bytes were changed.
pub fn reseal(batch: &mut [u8]) {
    let crc = crc32c::crc32c(&batch[CRC_END..]);
    batch[CRC_START..CRC_END].copy_from_slice(&crc.to_be_bytes());
}

/// The zigzag varint that records use for their numbers and lengths.
pub fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.put_slice(field.unwrap_or_default());
}

fn take_varint(bytes: &mut Bytes) -> Result<i64> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.try_get_u8()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    bail!("a varint longer than ten bytes")
}

fn take_field(bytes: &mut Bytes) -> Result<Option<Bytes>> {
    let Ok(size) = usize::try_from(take_varint(bytes)?) else { return Ok(None) };
    ensure!(size <= bytes.len(), "a field runs past its record");
    Ok(Some(bytes.split_to(size)))
}

/// The time of day, as a record's timestamp.
pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().expect("it is after 1970").as_millis() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_survives_encoding_in_every_codec() {
        let records = [
            Record::new(vec![7; 100_000]).key("key").header("empty", None),
            Record { value: None, ..Record::new("").at(Record::TIMESTAMP - 5) },
        ];
        for codec in Codec::ALL {
            let batch = Batch::new(records.clone()).codec(codec).producer(7, 1, 40);
            assert_eq!(Batch::parse(&batch.encode()).unwrap(), batch);
        }
    }

    #[test]
    fn a_cut_batch_is_left_out_and_a_damaged_one_refused() {
        let mut bytes = Batch::of(["value"]).encode().repeat(2);
        bytes.pop();
        assert_eq!(Batch::parse_all(&bytes).unwrap().len(), 1);
        bytes[HEADER_BYTES + 7] ^= 1;
        assert!(Batch::parse_all(&bytes).is_err());
    }
}

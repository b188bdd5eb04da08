//! The fixed part of a batch, and its checksum.

use bytes::{Buf, BufMut};

use crate::types::{LeaderEpoch, Offset, ProducerId};

pub const HEADER_BYTES: usize = 61;

/// The version of the batch format.
pub const MAGIC: i8 = 2;

/// The base offset and the length field, which the length does not count.
pub(super) const LENGTH_END: usize = 12;

/// The same in every format.
pub const MAGIC_POSITION: usize = 16;

/// The checksum covers all that follows it, so base offset and leader epoch can change freely.
pub(super) const CRC_END: usize = 21;

pub(super) const TRANSACTIONAL_FLAG: i16 = 1 << 4;
pub(super) const CONTROL_FLAG: i16 = 1 << 5;
pub(super) const LOG_APPEND_TIME_FLAG: i16 = 1 << 3;
pub(super) const DELETE_HORIZON_FLAG: i16 = 1 << 6;

/// The codec and the four flags above.
pub(super) const KNOWN_ATTRIBUTES: i16 = 0x7f;

pub(super) const NO_TIMESTAMP: i64 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// The bytes that follow this field; see [`Self::size`].
    pub length: i32,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    /// Reads the start of `bytes`. `None` if they are too few, if the magic is not [`MAGIC`] or if
    /// the length is less than a header's. The rest of the batch need not be there.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = bytes.get(..HEADER_BYTES)?;
        let base_offset = Offset(fields.get_i64());
        let length = fields.get_i32();
        let leader_epoch = LeaderEpoch(fields.get_i32());
        if fields.get_i8() != MAGIC || length < (HEADER_BYTES - LENGTH_END) as i32 {
            return None;
        }
        Some(Self {
            base_offset,
            length,
            leader_epoch,
            crc: fields.get_u32(),
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: ProducerId(fields.get_i64()),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        })
    }

    #[inline]
    pub fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut fields = &mut bytes[..];
        fields.put_i64(self.base_offset.0);
        fields.put_i32(self.length);
        fields.put_i32(self.leader_epoch.0);
        fields.put_i8(MAGIC);
        fields.put_u32(self.crc);
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id.0);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.record_count);
        bytes
    }

    /// Of the whole batch, header included.
    pub fn size(&self) -> usize {
        LENGTH_END + self.length as usize
    }

    /// Wraps rather than panics, since a header read from a damaged file can hold anything.
    pub fn last_offset(&self) -> Offset {
        Offset(self.base_offset.0.wrapping_add(self.last_offset_delta.into()))
    }

    /// Sequences wrap from `i32::MAX` to zero. -1 if the batch has none.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 {
            return -1;
        }
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }

    pub fn has_producer_id(&self) -> bool {
        self.producer_id > ProducerId::NONE
    }

    /// Whether `max_timestamp` stands for the timestamp of every record.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME_FLAG != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_FLAG != 0
    }

    /// Without a producer, the flag means nothing.
    #[inline]
    pub fn is_in_transaction(&self) -> bool {
        self.is_transactional() && self.has_producer_id()
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_FLAG != 0
    }

    /// When the batch's tombstones, or its marker, may be removed. Compaction sets it.
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON_FLAG != 0).then_some(self.base_timestamp)
    }

    /// The batch without its records. It still says which offsets and sequences were used.
    pub fn emptied(&self) -> Self {
        let mut header = Self {
            attributes: self.attributes
                & (LOG_APPEND_TIME_FLAG | TRANSACTIONAL_FLAG | CONTROL_FLAG),
            base_timestamp: NO_TIMESTAMP,
            record_count: 0,
            ..*self
        };
        header.seal(&[]);
        header
    }

    /// Sets the length and the checksum to fit `body`, which is all that follows the header.
    pub fn seal(&mut self, body: &[u8]) {
        self.length = (HEADER_BYTES - LENGTH_END + body.len()) as i32;
        let mut digest = self.digest_before_body();
        digest.update(body);
        self.crc = digest.finalize() as u32;
    }

    /// The checksum so far, of the part of the header that it covers.
    pub fn digest_before_body(&self) -> crc_fast::Digest {
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.to_bytes()[CRC_END..]);
        digest
    }
}

/// Whether `batch` begins with a whole batch whose checksum is right.
pub fn crc_is_valid(batch: &[u8]) -> bool {
    BatchHeader::parse(batch).is_some_and(|header| {
        batch.get(CRC_END..header.size()).map(crc_fast::crc32_iscsi) == Some(header.crc)
    })
}

//! The bytes of a journal file. Numbers are big-endian.
//!
//! ```text
//! first block  magic, version u32, salt u64, size of the file u64, CRC u32
//! frame        salt u64, number u64, length u32, flushed u32, CRC of entries u32, CRC of header u32,
//!              entries, zeros up to the next block
//! entry        topic id u128, partition i32, generation u32, segment i64, kind u8 and length u24,
//!              batch header, rest
//! ```
//!
//! The salt is drawn anew each time that a file is reused, so that neither its old frames nor a
//! record's value can pass as a frame.

use bytes::{Buf, BufMut};
use uuid::Uuid;

use crate::record::HEADER_BYTES;
use crate::types::{Offset, PartitionId, TopicId};

const MAGIC: &[u8; 16] = b"hotspool journal";
const VERSION: u32 = 1;
const FILE_HEADER_BYTES: usize = 40;
/// A flag in an entry's kind.
const FOLLOWS_GAP: u8 = 0x80;

pub const FRAME_HEADER_BYTES: usize = 32;
pub const ENTRY_HEAD_BYTES: usize = 36;

/// Ends `bytes` with the CRC of all before it.
fn seal<const N: usize>(mut bytes: [u8; N]) -> [u8; N] {
    let crc = crc_fast::crc32_iscsi(&bytes[..N - 4]);
    bytes[N - 4..].copy_from_slice(&crc.to_be_bytes());
    bytes
}

pub fn file_header(salt: u64, file_bytes: u64) -> [u8; FILE_HEADER_BYTES] {
    let mut bytes = [0; FILE_HEADER_BYTES];
    let mut fields = &mut bytes[..];
    fields.put_slice(MAGIC);
    fields.put_u32(VERSION);
    fields.put_u64(salt);
    fields.put_u64(file_bytes);
    seal(bytes)
}

/// The salt and the size that the file was given, or why the file cannot be read.
pub fn parse_file_header(block: &[u8]) -> Result<(u64, u64), String> {
    let bytes = block.first_chunk::<FILE_HEADER_BYTES>();
    let bytes = bytes.filter(|bytes| bytes.starts_with(MAGIC) && seal(**bytes) == **bytes);
    let mut fields = &bytes.ok_or("the file's header fails its checksum")?[MAGIC.len()..];
    match fields.get_u32() {
        VERSION => Ok((fields.get_u64(), fields.get_u64())),
        version => Err(format!("format version {version} needs a newer Hotspool")),
    }
}

/// A frame is one write.
pub struct FrameHeader {
    /// Counts the frames of one journal, across its files.
    pub number: u64,
    pub entries_bytes: u32,
    /// Whether all earlier frames had been flushed when this one was written.
    pub flushed: bool,
    pub entries_crc: u32,
}

impl FrameHeader {
    pub fn to_bytes(&self, salt: u64) -> [u8; FRAME_HEADER_BYTES] {
        let mut bytes = [0; FRAME_HEADER_BYTES];
        let mut fields = &mut bytes[..];
        fields.put_u64(salt);
        fields.put_u64(self.number);
        fields.put_u32(self.entries_bytes);
        fields.put_u32(self.flushed.into());
        fields.put_u32(self.entries_crc);
        seal(bytes)
    }

    pub fn parse(block: &[u8], salt: u64) -> Option<Self> {
        let bytes = block.first_chunk::<FRAME_HEADER_BYTES>()?;
        let mut fields = &bytes[..];
        (fields.get_u64() == salt && seal(*bytes) == *bytes).then(|| Self {
            number: fields.get_u64(),
            entries_bytes: fields.get_u32(),
            flushed: fields.get_u32() != 0,
            entries_crc: fields.get_u32(),
        })
    }
}

/// What follows an entry's batch header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The rest of the batch.
    Whole = 0,
    /// The segment's last partial block. All before that, to the end of this batch, is in its file.
    Stored = 1,
}

#[derive(Clone, Copy)]
pub struct EntryHead {
    pub partition: PartitionId,
    pub generation: u32,
    /// The base offset of the segment that holds the batch.
    pub segment: Offset,
    pub kind: Kind,
    /// Whether the batch begins past the log's end, as one of a compacted log may.
    pub follows_gap: bool,
}

impl EntryHead {
    #[inline]
    pub fn to_bytes(self, rest_bytes: usize) -> [u8; ENTRY_HEAD_BYTES] {
        let mut bytes = [0; ENTRY_HEAD_BYTES];
        let mut fields = &mut bytes[..];
        fields.put_slice(self.partition.topic.0.as_bytes());
        fields.put_i32(self.partition.index);
        fields.put_u32(self.generation);
        fields.put_i64(self.segment.0);
        let kind = self.kind as u8 | if self.follows_gap { FOLLOWS_GAP } else { 0 };
        fields.put_u32(u32::from(kind) << 24 | rest_bytes as u32);
        bytes
    }

    /// Also returns the size of the whole entry.
    pub fn parse(entry: &[u8]) -> Option<(Self, usize)> {
        let mut fields = entry.get(..ENTRY_HEAD_BYTES)?;
        let topic = TopicId(Uuid::from_u128(fields.get_u128()));
        let partition = PartitionId { topic, index: fields.get_i32() };
        let (generation, segment) = (fields.get_u32(), Offset(fields.get_i64()));
        let kind = fields.get_u8();
        let follows_gap = kind & FOLLOWS_GAP != 0;
        let kind = *[Kind::Whole, Kind::Stored].get(usize::from(kind & !FOLLOWS_GAP))?;
        let size = ENTRY_HEAD_BYTES + HEADER_BYTES + fields.get_uint(3) as usize;
        (size <= entry.len())
            .then_some((Self { partition, generation, segment, kind, follows_gap }, size))
    }
}

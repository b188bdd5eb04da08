//! Finds a record by its time inside one stored batch.

use kafka_protocol::ResponseError;

use super::codec::{Codec, Decompressor};
use super::{BatchHeader, HEADER_BYTES, crc_is_valid, records};
use crate::protocol::ApiError;
use crate::types::Offset;
use crate::types::limits::MAX_EXPANDED_BATCH_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoundRecord {
    pub offset: Offset,
    pub timestamp: i64,
}

/// The first record of a whole `batch`, in offset order, that is not before `first_offset` and
/// whose timestamp is at least `timestamp`. A damaged batch is CORRUPT_MESSAGE.
pub fn find_by_timestamp(
    batch: &[u8],
    timestamp: i64,
    first_offset: Offset,
) -> Result<Option<FoundRecord>, ApiError> {
    let header = BatchHeader::parse(batch)
        .filter(|_| crc_is_valid(batch))
        .ok_or_else(|| damaged("it is cut short or fails its CRC"))?;
    let codec = Codec::of(&header).map_err(damaged)?;
    let mut decompressor = Decompressor::default();
    let mut budget_bytes = MAX_EXPANDED_BATCH_BYTES;
    let body = &batch[HEADER_BYTES..header.size()];
    let plain = decompressor.expand(codec, body, &mut budget_bytes).map_err(damaged)?;
    let mut found = None;
    records::walk(&header, plain, |_, record| {
        let offset = Offset(header.base_offset.0.wrapping_add(record.offset_delta.into()));
        if found.is_none() && record.timestamp >= timestamp && offset >= first_offset {
            found = Some(FoundRecord { offset, timestamp: record.timestamp });
        }
    })
    .map_err(damaged)?;
    Ok(found)
}

fn damaged(reason: impl std::fmt::Display) -> ApiError {
    ApiError::new(ResponseError::CorruptMessage, format!("A stored batch is damaged: {reason}."))
}

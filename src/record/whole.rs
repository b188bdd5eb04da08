//! A record with all its parts, as a consumer sees it.

use super::BatchHeader;
use super::records::{Record, read_field, read_varint};
use crate::types::Offset;

pub struct WholeRecord<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// With their count.
    encoded_headers: &'a [u8],
}

impl<'a> WholeRecord<'a> {
    #[inline(always)]
    pub(super) fn new(header: &BatchHeader, record: &Record<'a>) -> Self {
        let mut rest = record.content;
        let (key, value) = (read_field(&mut rest).flatten(), read_field(&mut rest).flatten());
        let offset = header.base_offset + record.offset_delta.into();
        Self { offset, timestamp: record.timestamp, key, value, encoded_headers: rest }
    }

    /// The name and value of each.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone {
        let mut rest = self.encoded_headers;
        (0..read_varint(&mut rest).unwrap_or_default()).map(move |_| {
            let mut field = || read_field(&mut rest).flatten();
            (field().unwrap_or_default(), field())
        })
    }
}

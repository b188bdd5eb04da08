//! Bounds the memory that `kafka-protocol` takes to decode a request.
//!
//! It reserves a struct for each element that an array claims, provided that the count is within
//! `remaining()`, and a struct can be a hundred times its size on the wire. So this buffer
//! understates what remains: never more than the longest array, and nothing once too many fields
//! have been read.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use crate::types::limits::{MAX_REQUEST_ARRAY_ELEMENTS, MAX_REQUEST_FIELDS};

/// What a string or an unknown tagged field counts for: the latter costs a node of a map.
const FIELDS_PER_STRING: usize = 6;

pub(super) struct BoundedBody {
    bytes: Bytes,
    fields_left: usize,
}

impl BoundedBody {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, fields_left: MAX_REQUEST_FIELDS }
    }

    pub fn has_too_many_fields(&self) -> bool {
        self.fields_left == 0
    }

    /// Whether a count that the body could hold may have been refused as too large.
    pub fn hides_bytes(&self) -> bool {
        self.remaining() < self.bytes.len()
    }
}

impl Buf for BoundedBody {
    fn remaining(&self) -> usize {
        if self.has_too_many_fields() {
            0
        } else {
            self.bytes.len().min(MAX_REQUEST_ARRAY_ELEMENTS)
        }
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.fields_left = self.fields_left.saturating_sub(1);
        self.bytes.advance(count);
    }
}

impl ByteBuf for BoundedBody {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.fields_left = self.fields_left.saturating_sub(FIELDS_PER_STRING);
        self.bytes.split_to(size)
    }

    /// A field of bytes costs no memory, so it may be longer than any array.
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        let is_there = !self.has_too_many_fields() && size <= self.bytes.len();
        is_there.then(|| self.get_bytes(size)).ok_or(NotEnoughBytesError)
    }
}

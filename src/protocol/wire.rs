//! The protocol's primitive types. A flexible version writes lengths as varints, one too high so
//! that zero can mean null, and ends each struct with tagged fields.

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{SIZE_PREFIX_BYTES, TopicKey};

/// Why bytes cannot be read.
pub type Malformed = &'static str;

const CUT_SHORT: Malformed = "it ends in the middle of a field";

pub struct Reader<'a> {
    source: &'a Bytes,
    rest: &'a [u8],
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Bytes, flexible: bool) -> Self {
        Self { source, rest: source, flexible }
    }

    /// Reads only `part`, which lies in `source`.
    pub fn within(source: &'a Bytes, part: &'a [u8]) -> Self {
        Self { source, rest: part, flexible: false }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn fixed<const BYTES: usize>(&mut self) -> Result<[u8; BYTES], Malformed> {
        let (field, rest) = self.rest.split_first_chunk().ok_or(CUT_SHORT)?;
        self.rest = rest;
        Ok(*field)
    }

    pub fn i8(&mut self) -> Result<i8, Malformed> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Result<Uuid, Malformed> {
        self.fixed().map(Uuid::from_bytes)
    }

    #[inline]
    fn varint(&mut self) -> Result<usize, Malformed> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err("a varint is longer than five bytes")
    }

    fn take(&mut self, bytes: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..bytes).ok_or(CUT_SHORT)
    }

    fn length(&mut self) -> Result<Option<usize>, Malformed> {
        Ok(if self.flexible { self.varint()?.checked_sub(1) } else { self.i32()?.try_into().ok() })
    }

    pub fn array_length(&mut self) -> Result<usize, Malformed> {
        match self.length()? {
            Some(length) if length <= self.remaining() => Ok(length),
            Some(_) => Err("an array claims more elements than there are bytes"),
            None => Err("an array is null"),
        }
    }

    /// Null reads as empty.
    pub fn array<T, Items: FromIterator<T>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Items, Malformed> {
        (0..self.length()?.unwrap_or(0)).map(|_| item(self)).collect()
    }

    /// Null reads as empty.
    pub fn bytes(&mut self) -> Result<Bytes, Malformed> {
        let length = self.length()?.unwrap_or(0);
        Ok(self.source.slice_ref(self.take(length)?))
    }

    /// As in Kafka, bytes that are not UTF-8 become replacement characters.
    pub fn string(&mut self) -> Result<Option<StrBytes>, Malformed> {
        let length = if self.flexible { self.length()? } else { self.i16()?.try_into().ok() };
        let Some(length) = length else { return Ok(None) };
        let bytes = self.take(length)?;
        let text = StrBytes::from_utf8(self.source.slice_ref(bytes))
            .unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned().into());
        if text.len() > i16::MAX as usize {
            return Err("a string is longer than 32767 bytes");
        }
        Ok(Some(text))
    }

    /// A copy of a string that is not null.
    pub fn owned_string<Text: for<'b> From<&'b str>>(&mut self) -> Result<Text, Malformed> {
        Ok(self.string()?.ok_or("a string is null")?.as_str().into())
    }

    pub fn skip_tagged_fields(&mut self) -> Result<(), Malformed> {
        self.tagged_fields(|_, _| Ok(()))
    }

    /// Calls `field` with each tag and a reader of its content.
    pub fn tagged_fields(
        &mut self,
        mut field: impl FnMut(usize, &mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let (tag, bytes) = (self.varint()?, self.varint()?);
                field(tag, &mut Self { rest: self.take(bytes)?, ..*self })?;
            }
        }
        Ok(())
    }
}

#[inline]
pub fn write_unsigned_varint(mut value: u64, output: &mut Vec<u8>) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

/// Writes one response frame, or a coordinator's records.
#[derive(Default)]
pub struct Writer {
    pub buffer: Vec<u8>,
    pub flexible: bool,
}

impl Writer {
    /// Begins with the size prefix, still blank, and the response header.
    pub fn new(correlation_id: i32, flexible: bool, body_capacity: usize) -> Self {
        let buffer = Vec::with_capacity(SIZE_PREFIX_BYTES + 5 + body_capacity);
        let mut writer = Self { buffer, flexible };
        writer.i32(0);
        writer.i32(correlation_id);
        writer.no_tagged_fields();
        writer
    }

    /// Fills in the size prefix. `spliced_bytes` belong to the frame but not to this buffer.
    pub fn finish(mut self, spliced_bytes: usize) -> Option<Bytes> {
        let size = i32::try_from(self.buffer.len() - SIZE_PREFIX_BYTES + spliced_bytes).ok()?;
        self.buffer[..SIZE_PREFIX_BYTES].copy_from_slice(&size.to_be_bytes());
        Some(self.buffer.into())
    }

    pub fn i8(&mut self, value: i8) {
        self.buffer.put_i8(value);
    }

    pub fn i16(&mut self, value: i16) {
        self.buffer.extend_from_slice(&value.to_be_bytes());
    }

    pub fn i32(&mut self, value: i32) {
        self.buffer.extend_from_slice(&value.to_be_bytes());
    }

    pub fn i64(&mut self, value: i64) {
        self.buffer.extend_from_slice(&value.to_be_bytes());
    }

    pub fn uuid(&mut self, id: Uuid) {
        self.buffer.extend_from_slice(id.as_bytes());
    }

    pub fn error_code(&mut self, error: Option<ResponseError>) {
        self.i16(error.map_or(0, |error| error.code()));
    }

    pub fn varint(&mut self, value: usize) {
        write_unsigned_varint(value as u64, &mut self.buffer);
    }

    /// Of an array or of bytes.
    pub fn length(&mut self, length: usize) {
        if self.flexible { self.varint(length + 1) } else { self.i32(length as i32) }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.buffer.extend_from_slice(bytes);
    }

    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let items = items.into_iter();
        self.length(items.len());
        items.for_each(|item| write(self, item));
    }

    pub fn null_array(&mut self) {
        if self.flexible { self.varint(0) } else { self.i32(-1) }
    }

    /// Cuts text that is too long for the protocol, which only an error message can be.
    pub fn string(&mut self, text: Option<&str>) {
        let text = text.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        if self.flexible {
            self.varint(text.map_or(0, |text| text.len() + 1));
        } else {
            self.buffer.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        if let Some(text) = text {
            self.buffer.extend_from_slice(text.as_bytes());
        }
    }

    pub fn topic(&mut self, topic: &TopicKey) {
        match topic {
            TopicKey::Name(name) => self.string(Some(name)),
            TopicKey::Id(id) => self.uuid(id.0),
        }
    }

    /// A tag, a size and what `content` writes. The count of fields is the caller's.
    pub fn tagged_field(&mut self, tag: usize, content: impl FnOnce(&mut Self)) {
        let start = self.buffer.len();
        content(self);
        let content = self.buffer.split_off(start);
        self.varint(tag);
        self.varint(content.len());
        self.buffer.extend(content);
    }

    pub fn no_tagged_fields(&mut self) {
        if self.flexible {
            self.buffer.push(0);
        }
    }
}

//! The walk over a batch's uncompressed records. Every produced record passes through here.

use super::BatchHeader;

const NO_HEADERS: u8 = 0;

/// One record, all of whose lengths agree.
pub(super) struct Record<'a> {
    /// As a consumer would see it.
    pub timestamp: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    pub has_value: bool,
    /// All but its length field.
    pub size: usize,
    /// Key, value and headers, as they were encoded.
    pub content: &'a [u8],
}

impl Record<'_> {
    #[inline]
    pub fn write(&self, base_timestamp: i64, output: &mut Vec<u8>) {
        const UNUSED_ATTRIBUTES: u8 = 0;
        let deltas = [self.timestamp.wrapping_sub(base_timestamp), self.offset_delta.into()];
        let size = 1 + deltas.map(varlong_bytes).iter().sum::<usize>() + self.content.len();
        write_varlong(size as i64, output);
        output.push(UNUSED_ATTRIBUTES);
        deltas.into_iter().for_each(|delta| write_varlong(delta, output));
        output.extend_from_slice(self.content);
    }
}

/// The bytes are not the records that the header counts.
#[derive(Debug, thiserror::Error)]
pub(super) enum Malformed {
    #[error("record {0} is missing, or its lengths disagree with its bytes")]
    Record(i32),
    #[error("bytes follow the last of the {0} records that the batch counts")]
    Surplus(i32),
}

/// Calls `visit` with each record and its index. A count that lies costs nothing: the walk ends
/// with the bytes.
#[inline(always)]
pub(super) fn walk<'a>(
    header: &BatchHeader,
    mut bytes: &'a [u8],
    mut visit: impl FnMut(i32, Record<'a>),
) -> Result<(), Malformed> {
    for index in 0..header.record_count {
        visit(index, read_record(header, &mut bytes).ok_or(Malformed::Record(index))?);
    }
    if bytes.is_empty() { Ok(()) } else { Err(Malformed::Surplus(header.record_count)) }
}

#[inline(always)]
pub(super) fn read_record<'a>(header: &BatchHeader, bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let whole = read_field(bytes)??;
    let (_unused_attributes, mut rest) = whole.split_first()?;
    let timestamp_delta = read_varlong(&mut rest)?;
    let offset_delta = read_varint(&mut rest)?;
    let content = rest;
    let key = read_field(&mut rest)?;
    let has_value = read_field(&mut rest)?.is_some();
    if !matches!(rest, [NO_HEADERS]) {
        check_headers(rest)?;
    }
    let timestamp = if header.has_log_append_time() {
        header.max_timestamp
    } else {
        header.base_timestamp.wrapping_add(timestamp_delta)
    };
    Some(Record { timestamp, offset_delta, key, has_value, size: whole.len(), content })
}

/// Out of line, which leaves the walk more registers.
#[inline(never)]
fn check_headers(mut rest: &[u8]) -> Option<()> {
    for _ in 0..u32::try_from(read_varint(&mut rest)?).ok()? {
        let _key = read_field(&mut rest)??;
        let _value = read_field(&mut rest)?;
    }
    rest.is_empty().then_some(())
}

/// A length and that many bytes. The inner `None` is null, which any negative length means.
#[inline(always)]
pub(super) fn read_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let zigzag = read_zigzag::<5>(bytes)? as u32;
    if zigzag & 1 == 1 {
        return Some(None);
    }
    let (field, rest) = bytes.split_at_checked(zigzag as usize >> 1)?;
    *bytes = rest;
    Some(Some(field))
}

#[inline(always)]
pub(super) fn read_varint(bytes: &mut &[u8]) -> Option<i32> {
    // Java drops the bits of a fifth byte that do not fit.
    Some(unzigzag(u64::from(read_zigzag::<5>(bytes)? as u32)) as i32)
}

#[inline(always)]
fn read_varlong(bytes: &mut &[u8]) -> Option<i64> {
    read_zigzag::<10>(bytes).map(unzigzag)
}

#[inline(always)]
fn unzigzag(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// Nearly all take one or two bytes.
#[inline(always)]
fn read_zigzag<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = match **bytes {
        [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => {
            (u64::from(low) - 0x80 + (u64::from(high) << 7), rest)
        }
        _ => return read_long_zigzag::<MAX_BYTES>(bytes),
    };
    *bytes = rest;
    Some(value)
}

/// The bound is a constant so that the loop unrolls.
#[inline(always)]
fn read_long_zigzag<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
    std::hint::cold_path();
    let mut value = 0;
    for position in 0..MAX_BYTES {
        let byte = *bytes.get(position)?;
        value |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            *bytes = &bytes[position + 1..];
            return Some(value);
        }
    }
    None
}

/// Writes the records anew, with offsets in order and timestamps counted from the first record's,
/// which it returns.
pub(super) fn renumber(
    header: &BatchHeader,
    bytes: &[u8],
    output: &mut Vec<u8>,
) -> Result<i64, Malformed> {
    let mut base_timestamp = -1;
    walk(header, bytes, |index, record| {
        if index == 0 {
            base_timestamp = record.timestamp;
        }
        Record { offset_delta: index, ..record }.write(base_timestamp, output);
    })?;
    Ok(base_timestamp)
}

#[inline]
pub(super) fn write_varlong(value: i64, output: &mut Vec<u8>) {
    crate::protocol::write_unsigned_varint(zigzag(value), output);
}

#[inline]
pub(super) fn varlong_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

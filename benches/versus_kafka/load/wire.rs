//! The few pieces of Kafka's flexible encoding that the generator writes and reads in place.

use anyhow::{Context, Result, bail};
use bytes::{Buf, BufMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

const CLIENT_ID: &[u8] = b"versus-kafka";

/// Where the correlation id lies in a request frame.
pub const CORRELATION_ID_AT: usize = 8;

/// Starts a request frame, which `finish_frame` completes.
pub fn start_frame(api: ApiKey, version: i16) -> Vec<u8> {
    let mut frame = vec![0; 4];
    frame.put_i16(api as i16);
    frame.put_i16(version);
    frame.put_i32(0);
    frame.put_i16(CLIENT_ID.len() as i16);
    frame.put_slice(CLIENT_ID);
    put_no_tags(&mut frame);
    frame
}

pub fn finish_frame(frame: &mut [u8]) {
    let size = frame.len() as i32 - 4;
    patch(frame, 0, size.to_be_bytes());
}

pub fn patch<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&value);
}

pub fn put_no_tags(frame: &mut Vec<u8>) {
    frame.put_u8(0);
}

/// Writes the length of a compact array, string or byte field.
pub fn put_length(frame: &mut Vec<u8>, length: usize) {
    let mut rest = length + 1;
    while rest >= 0x80 {
        frame.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    frame.put_u8(rest as u8);
}

fn get_unsigned_varint(reply: &mut &[u8]) -> Result<usize> {
    let mut value = 0;
    for shift in (0..35).step_by(7) {
        let byte = reply.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("a varint in a reply has no end")
}

/// Reads the length of a compact array, string or byte field. Null counts as empty.
pub fn get_length(reply: &mut &[u8]) -> Result<usize> {
    Ok(get_unsigned_varint(reply)?.saturating_sub(1))
}

pub fn take<'a>(reply: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    reply.split_off(..count).context("a reply is cut short")
}

pub fn get_bytes<'a>(reply: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = get_length(reply)?;
    take(reply, length)
}

pub fn skip_tags(reply: &mut &[u8]) -> Result<()> {
    for _ in 0..get_unsigned_varint(reply)? {
        get_unsigned_varint(reply)?;
        let length = get_unsigned_varint(reply)?;
        take(reply, length)?;
    }
    Ok(())
}

/// Reads a reply's header, which must answer the request `correlation_id`.
pub fn check_header(reply: &mut &[u8], correlation_id: i32) -> Result<()> {
    let found = reply.try_get_i32()?;
    if found != correlation_id {
        bail!("reply {found} came where {correlation_id} was due");
    }
    skip_tags(reply)
}

pub fn check_error_code(reply: &mut &[u8]) -> Result<()> {
    match ResponseError::try_from_code(reply.try_get_i16()?) {
        None => Ok(()),
        Some(error) => bail!("the broker answered {error:?}"),
    }
}

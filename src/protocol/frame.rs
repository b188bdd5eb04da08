//! What can be told from a frame's first bytes, before memory is reserved for the rest.

use super::{Api, BadRequest};

pub const SIZE_PREFIX_BYTES: usize = 4;

/// The size prefix and the API key: all that [`check_frame_start`] looks at.
pub const FRAME_START_BYTES: usize = SIZE_PREFIX_BYTES + 2;

/// API key, version, correlation id and the length of the client id.
const MIN_HEADER_BYTES: i32 = 10;

/// Checks as much of a frame as has arrived. `max_bytes` is `socket.request.max.bytes`.
pub fn check_frame_start(first_bytes: &[u8], max_bytes: usize) -> Result<(), BadRequest> {
    let Some((prefix, rest)) = first_bytes.split_first_chunk() else { return Ok(()) };
    check_size(i32::from_be_bytes(*prefix), rest, max_bytes).map_err(|refusal| match prefix {
        b"GET " | b"HEAD" | b"POST" | b"PUT " | b"DELE" | b"OPTI" | b"PATC" | b"CONN" | b"PRI " => {
            BadRequest::Http
        }
        [0x16, 0x03, 0..=4, _] => BadRequest::Tls,
        _ => refusal,
    })
}

fn check_size(claimed_bytes: i32, rest: &[u8], max_bytes: usize) -> Result<(), BadRequest> {
    if claimed_bytes < MIN_HEADER_BYTES {
        return Err(BadRequest::FrameTooShort { bytes: claimed_bytes });
    }
    let bytes = claimed_bytes as usize;
    if bytes > max_bytes {
        return Err(BadRequest::FrameTooLarge { bytes, max_bytes });
    }
    let Some(key) = rest.first_chunk() else { return Ok(()) };
    let api = Api::find(i16::from_be_bytes(*key))?;
    if bytes > api.max_frame_bytes {
        let max_bytes = api.max_frame_bytes;
        return Err(BadRequest::FrameTooLargeForApi { api: api.key, bytes, max_bytes });
    }
    Ok(())
}

//! The layout of a log file: a run of frames, each on whole blocks of its own.
//!
//! ```text
//! magic (8) | version (4) | CRC-32C of the rest (4) | salt (8) | position (8) | length (8) | payload
//! ```
//!
//! A frame is written only when the one before it is durable. So a bad frame is a torn tail if it is
//! the last, and damage if a good one follows. The first frame was durable before the file got its
//! name. Its salt is drawn anew at each reuse of a file, and all later frames repeat it, so that
//! neither old bytes nor a client's text can pass for a frame.

use bytes::{Buf, BufMut};

use crate::runtime::BLOCK_BYTES;

const MAGIC: [u8; 8] = *b"HSPLRAFT";
const VERSION: u32 = 1;
const CHECKED_FROM: usize = 16;
const HEADER_BYTES: usize = 40;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is damaged at position {position}")]
    Damaged { position: usize },
    #[error("its format is version {0}, and this Hotspool reads version {VERSION}")]
    Version(u32),
}

pub fn frame_bytes(payload_bytes: usize) -> u64 {
    (HEADER_BYTES + payload_bytes).next_multiple_of(BLOCK_BYTES) as u64
}

pub fn encode(salt: u64, position: u64, payload: &[u8]) -> Vec<u8> {
    let size = frame_bytes(payload.len()) as usize;
    let mut frame = Vec::with_capacity(size);
    frame.put_slice(&MAGIC);
    frame.put_u32(VERSION);
    frame.put_u32(0);
    frame.put_u64(salt);
    frame.put_u64(position);
    frame.put_u64(payload.len() as u64);
    frame.put_slice(payload);
    let crc = crc_fast::crc32_iscsi(&frame[CHECKED_FROM..]);
    frame[CHECKED_FROM - 4..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
    frame.resize(size, 0);
    frame
}

/// The position and payload of each frame, without a torn tail.
pub fn decode_file(file: &[u8]) -> Result<Vec<(usize, &[u8])>, Unreadable> {
    let salt = decode(file, 0)?.0;
    let payload_at = |position| decode(file, position).ok().filter(|frame| frame.0 == salt);
    let mut frames = Vec::new();
    let mut position = 0;
    while let Some((_, payload)) = payload_at(position) {
        frames.push((position, payload));
        position += frame_bytes(payload.len()) as usize;
    }
    if (position..file.len()).step_by(BLOCK_BYTES).any(|later| payload_at(later).is_some()) {
        return Err(Unreadable::Damaged { position });
    }
    Ok(frames)
}

/// The salt and payload of the frame at `position`.
fn decode(file: &[u8], position: usize) -> Result<(u64, &[u8]), Unreadable> {
    let damaged = || Unreadable::Damaged { position };
    let frame = file.get(position..).filter(|rest| rest.len() >= HEADER_BYTES);
    let frame = frame.ok_or_else(damaged)?;
    let mut rest = frame.strip_prefix(&MAGIC).ok_or_else(damaged)?;
    let version = rest.get_u32();
    if version != VERSION {
        return Err(Unreadable::Version(version));
    }
    let (crc, salt, written_at) = (rest.get_u32(), rest.get_u64(), rest.get_u64());
    let length = rest.get_u64() as usize;
    let payload = rest.get(..length).ok_or_else(damaged)?;
    let intact = crc == crc_fast::crc32_iscsi(&frame[CHECKED_FROM..HEADER_BYTES + length]);
    (intact && written_at == position as u64).then_some((salt, payload)).ok_or_else(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(salt: u64, payloads: &[&[u8]]) -> Vec<u8> {
        let mut file = Vec::new();
        for payload in payloads {
            file.extend(encode(salt, file.len() as u64, payload));
        }
        file
    }

    #[test]
    fn a_flipped_byte_is_damage_unless_it_is_in_the_last_frame() {
        let good = file(1, &[b"first", &[7; 5000], b"last"]);
        let flipped = |at: usize| {
            let mut file = good.clone();
            file[at] ^= 0x10;
            decode_file(&file).map(|frames| frames.len())
        };
        assert_eq!(flipped(HEADER_BYTES), Err(Unreadable::Damaged { position: 0 }));
        for at in BLOCK_BYTES..BLOCK_BYTES + HEADER_BYTES + 5000 {
            assert_eq!(flipped(at), Err(Unreadable::Damaged { position: BLOCK_BYTES }));
        }
        for at in 3 * BLOCK_BYTES..3 * BLOCK_BYTES + HEADER_BYTES + 4 {
            assert_eq!(flipped(at), Ok(2));
        }
    }

    #[test]
    fn frames_from_an_earlier_use_of_the_file_are_ignored() {
        let mut reused = file(1, &[b"old", b"old", b"old"]);
        reused[..BLOCK_BYTES].copy_from_slice(&encode(2, 0, b"new"));
        assert_eq!(decode_file(&reused), Ok(vec![(0, &b"new"[..])]));
    }

    #[test]
    fn an_empty_or_newer_file_is_refused() {
        assert_eq!(decode_file(&[]), Err(Unreadable::Damaged { position: 0 }));
        let mut newer = file(1, &[b"first"]);
        newer[11] = 2;
        assert_eq!(decode_file(&newer), Err(Unreadable::Version(2)));
    }
}

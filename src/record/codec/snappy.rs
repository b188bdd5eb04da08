//! Snappy: one bare block from librdkafka, or blocks in xerial's framing from Java.

use bytes::{Buf, BufMut};
use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

use super::{CodecError, Output, broken, take};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// The version and the oldest compatible one. Some clients get them wrong, so they are not read.
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];

const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// At best, three bytes stand for a copy of 64.
const MAX_RATIO: usize = 22;

pub(super) fn expand(mut input: &[u8], output: &mut Output) -> Result<(), CodecError> {
    if !input.starts_with(XERIAL_MAGIC) {
        return expand_block(input, output);
    }
    // As in Java, a stream may follow another, and stray bytes too few for a length are ignored.
    while input.len() >= 4 {
        if input.starts_with(XERIAL_MAGIC) {
            take(&mut input, XERIAL_MAGIC.len() + XERIAL_VERSIONS.len())?;
        } else {
            let block_bytes = input.get_u32() as usize;
            expand_block(take(&mut input, block_bytes)?, output)?;
        }
    }
    Ok(())
}

fn expand_block(block: &[u8], output: &mut Output) -> Result<(), CodecError> {
    let claimed_bytes = decompress_len(block).map_err(broken)?;
    if claimed_bytes > block.len() * MAX_RATIO {
        return Err(broken("a snappy block claims more bytes than it can hold"));
    }
    Decoder::new().decompress(block, output.claim(claimed_bytes)?).map_err(broken)?;
    Ok(())
}

pub(super) fn compress(encoder: &mut Encoder, plain: &[u8]) -> Result<Vec<u8>, CodecError> {
    let mut framed = [XERIAL_MAGIC, XERIAL_VERSIONS].concat();
    let mut block = vec![0; max_compress_len(plain.len().min(XERIAL_BLOCK_BYTES))];
    for chunk in plain.chunks(XERIAL_BLOCK_BYTES) {
        let block_bytes = encoder.compress(chunk, &mut block).map_err(broken)?;
        framed.put_u32(block_bytes as u32);
        framed.put_slice(&block[..block_bytes]);
    }
    Ok(framed)
}

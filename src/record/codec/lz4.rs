//! The LZ4 frame format. Frames are read here so that blocks expand straight into the output:
//! `lz4_flex`'s reader allocates what the header claims and copies each block twice.

use std::io::Write;

use bytes::Buf;
use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{CodecError, Output, broken, take};

const MAGIC: u32 = 0x184d_2204;

/// Version 1, independent blocks and no dictionary: all that Java's consumer can read.
const REQUIRED_FLAGS: u8 = 0b0110_0000;
const HAS_BLOCK_CHECKSUMS: u8 = 1 << 4;
const HAS_CONTENT_SIZE: u8 = 1 << 3;
const HAS_CONTENT_CHECKSUM: u8 = 1 << 2;
const OPTIONAL_FLAGS: u8 = HAS_BLOCK_CHECKSUMS | HAS_CONTENT_SIZE | HAS_CONTENT_CHECKSUM;

const BLOCK_IS_PLAIN: u32 = 1 << 31;

/// Like Kafka, reads one frame and checks neither the size nor the checksum of its whole content,
/// which the batch's CRC and the walk over its records already cover.
pub(super) fn expand(mut input: &[u8], output: &mut Output) -> Result<(), CodecError> {
    let (flags, max_block_bytes) = read_header(&mut input)?;
    loop {
        let word = take(&mut input, 4)?.get_u32_le();
        let block = take(&mut input, (word & !BLOCK_IS_PLAIN) as usize)?;
        if block.is_empty() {
            return take(&mut input, if flags & HAS_CONTENT_CHECKSUM != 0 { 4 } else { 0 })
                .map(drop);
        }
        if flags & HAS_BLOCK_CHECKSUMS != 0
            && take(&mut input, 4)?.get_u32_le() != XxHash32::oneshot(0, block)
        {
            return Err(broken("an LZ4 block's checksum is wrong"));
        }
        let start = output.filled;
        if word & BLOCK_IS_PLAIN != 0 {
            output.claim(block.len())?.copy_from_slice(block);
        } else {
            expand_block(block, max_block_bytes, output)?;
        }
        if block.len().max(output.filled - start) > max_block_bytes {
            return Err(broken("an LZ4 block is larger than its frame allows"));
        }
    }
}

/// The flags and the largest size of a block.
fn read_header(input: &mut &[u8]) -> Result<(u8, usize), CodecError> {
    if take(input, 4)?.get_u32_le() != MAGIC {
        return Err(broken("the bytes are not an LZ4 frame"));
    }
    let has_content_size = input.first().is_some_and(|flags| flags & HAS_CONTENT_SIZE != 0);
    let descriptor = take(input, if has_content_size { 10 } else { 2 })?;
    let (flags, block_size_code) = (descriptor[0], descriptor[1]);
    if flags & !OPTIONAL_FLAGS != REQUIRED_FLAGS {
        return Err(broken(
            "an LZ4 frame must have version 1, independent blocks and no dictionary",
        ));
    }
    if !matches!(block_size_code, 0x40 | 0x50 | 0x60 | 0x70) {
        return Err(broken("the LZ4 frame has no valid block size"));
    }
    if take(input, 1)? != [(XxHash32::oneshot(0, descriptor) >> 8) as u8] {
        return Err(broken("the LZ4 header's checksum is wrong"));
    }
    Ok((flags, 1 << (8 + 2 * (block_size_code >> 4))))
}

fn expand_block(
    block: &[u8],
    max_block_bytes: usize,
    output: &mut Output,
) -> Result<(), CodecError> {
    loop {
        match decompress_into(block, output.room()) {
            Ok(bytes) => {
                output.filled += bytes;
                return Ok(());
            }
            Err(DecompressError::OutputTooSmall { .. })
                if output.room().len() < max_block_bytes =>
            {
                output.grow()?;
            }
            Err(error) => return Err(broken(error)),
        }
    }
}

/// `lz4_flex` has one level, the fast one that Kafka uses by default.
pub(super) fn compress(plain: &[u8]) -> Result<Vec<u8>, CodecError> {
    let frame = FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain).map_err(broken)?;
    encoder.finish().map_err(broken)
}

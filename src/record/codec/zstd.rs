//! Zstandard (RFC 8878). Frames are expanded in one call, where the output is the window: that
//! is faster than streaming, and a window of any claimed size allocates nothing.

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, ErrorCode, ResetDirective};

use super::{CodecError, Output, broken, take};

const SINGLE_SEGMENT: u8 = 1 << 5;

/// A window of 128 MiB, the largest that consumers' decoders accept by default.
const MAX_WINDOW_DESCRIPTOR: u8 = (27 - 10) << 3;

/// 4 MiB. The highest levels would otherwise take most of a gigabyte for a large batch.
const COMPRESSION_WINDOW_LOG: u32 = 22;

pub(super) fn expand(
    context: &mut DCtx,
    mut input: &[u8],
    output: &mut Output,
) -> Result<(), CodecError> {
    while !input.is_empty() {
        check_frame_header(input)?;
        let frame_bytes = zstd_safe::find_frame_compressed_size(input).map_err(failure)?;
        let frame = take(&mut input, frame_bytes)?;
        // Java's frames do not state their size. Doubling keeps the retries within twice the work.
        output.filled += loop {
            match context.decompress(output.room(), frame) {
                Err(code) if lacks_room(code) => output.grow()?,
                outcome => break outcome.map_err(failure)?,
            }
        };
    }
    Ok(())
}

/// Refuses what the library would read here and a consumer's could not.
fn check_frame_header(frame: &[u8]) -> Result<(), CodecError> {
    match *frame {
        [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] => {
            if flags & SINGLE_SEGMENT == 0 && window > MAX_WINDOW_DESCRIPTOR {
                return Err(broken("the zstd window exceeds 128 MiB"));
            }
            Ok(())
        }
        // A skippable frame.
        [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(()),
        _ => Err(broken("the bytes are not a zstd frame")),
    }
}

pub(super) fn compress(
    context: &mut CCtx,
    plain: &[u8],
    level: i32,
    max_bytes: usize,
) -> Result<Vec<u8>, CodecError> {
    context.reset(ResetDirective::SessionOnly).map_err(failure)?;
    context.set_parameter(CParameter::CompressionLevel(level)).map_err(failure)?;
    context.set_parameter(CParameter::WindowLog(COMPRESSION_WINDOW_LOG)).map_err(failure)?;
    let mut compressed = Vec::with_capacity(max_bytes);
    match context.compress2(&mut compressed, plain) {
        Ok(_) => Ok(compressed),
        Err(code) if lacks_room(code) => Err(CodecError::TooLargeForTopic),
        Err(code) => Err(failure(code)),
    }
}

/// The library returns an error as the negative of its number.
fn lacks_room(code: ErrorCode) -> bool {
    code.wrapping_neg() == ZSTD_error_dstSize_tooSmall as usize
}

fn failure(code: ErrorCode) -> CodecError {
    broken(zstd_safe::get_error_name(code))
}

//! gzip (RFC 1952). The wrapper is read here because `flate2` can reuse only a raw context.

use bytes::Buf;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::{CodecError, Output, broken, take};

/// The two magic bytes and the method, deflate.
const MAGIC: &[u8] = &[0x1f, 0x8b, 8];

const HAS_HEADER_CRC: u8 = 1 << 1;
const HAS_EXTRA: u8 = 1 << 2;
const HAS_NAME: u8 = 1 << 3;
const HAS_COMMENT: u8 = 1 << 4;

const WINDOW_BITS: u8 = 15;

/// As Java does, reads member after member and ignores whatever else follows one.
pub(super) fn expand(
    context: &mut Decompress,
    mut input: &[u8],
    output: &mut Output,
) -> Result<(), CodecError> {
    loop {
        skip_header(&mut input)?;
        let start = output.filled;
        inflate(context, &mut input, output)?;
        let mut trailer = take(&mut input, 8)?;
        if (trailer.get_u32_le(), trailer.get_u32_le()) != crc(&output.buffer[start..output.filled])
        {
            return Err(broken("the gzip checksum is wrong"));
        }
        if !input.starts_with(MAGIC) {
            return Ok(());
        }
    }
}

/// The CRC-32 and the length.
fn crc(bytes: &[u8]) -> (u32, u32) {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    (crc.sum(), crc.amount())
}

fn skip_header(input: &mut &[u8]) -> Result<(), CodecError> {
    let whole = *input;
    let Some(&[flags, ..]) = take(input, 10)?.strip_prefix(MAGIC) else {
        return Err(broken("the bytes are not gzip"));
    };
    if flags & HAS_EXTRA != 0 {
        let extra_bytes = take(input, 2)?.get_u16_le();
        take(input, extra_bytes.into())?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        while flags & text != 0 && take(input, 1)? != [0] {}
    }
    if flags & HAS_HEADER_CRC != 0 {
        let (expected, _) = crc(&whole[..whole.len() - input.len()]);
        if take(input, 2)?.get_u16_le() != expected as u16 {
            return Err(broken("the gzip header's checksum is wrong"));
        }
    }
    Ok(())
}

fn inflate(
    context: &mut Decompress,
    input: &mut &[u8],
    output: &mut Output,
) -> Result<(), CodecError> {
    context.reset(false);
    loop {
        let (read_before, written_before) = (context.total_in(), context.total_out());
        let status = context.decompress(input, output.room(), FlushDecompress::Finish);
        input.advance((context.total_in() - read_before) as usize);
        output.filled += (context.total_out() - written_before) as usize;
        match status.map_err(broken)? {
            Status::StreamEnd => return Ok(()),
            _ if output.room().is_empty() => output.grow()?,
            _ => return Err(broken("the gzip stream is cut short")),
        }
    }
}

/// Keeps the context of the level that was used last.
#[derive(Default)]
pub(super) struct Compressor(Option<(Compression, Compress)>);

impl Compressor {
    /// Level -1 is the default.
    pub fn compress(
        &mut self,
        plain: &[u8],
        level: i32,
        max_bytes: usize,
    ) -> Result<Vec<u8>, CodecError> {
        let level = u32::try_from(level).map_or(Compression::default(), Compression::new);
        let kept = self.0.take().filter(|(last_level, _)| *last_level == level);
        let (_, mut context) =
            kept.unwrap_or_else(|| (level, Compress::new_gzip(level, WINDOW_BITS)));
        let mut compressed = Vec::with_capacity(max_bytes);
        let status = context.compress_vec(plain, &mut compressed, FlushCompress::Finish);
        if status.map_err(broken)? != Status::StreamEnd {
            // The context is dropped: reset in mid-stream, it writes a corrupt stream next.
            return Err(CodecError::TooLargeForTopic);
        }
        context.reset();
        self.0 = Some((level, context));
        Ok(compressed)
    }
}

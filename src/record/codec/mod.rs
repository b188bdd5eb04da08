//! The four codecs, framed as Kafka's clients frame them.
//!
//! A batch is expanded whole into one reused buffer. The buffer grows with what the input can
//! really yield, never with a size or a window that the input claims.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use super::BatchHeader;
use crate::config::{CompressionType, TopicConfig};
use crate::types::limits::MAX_EXPANDED_BATCH_BYTES;

/// A buffer or context that has grown beyond this is freed after its batch.
pub(super) const RETAINED_BYTES: usize = 8 << 20;

const FIRST_BUFFER_BYTES: usize = 64 << 10;

/// Numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CodecError {
    #[error("there is no codec {0}")]
    Unknown(i16),
    #[error("its codec fails: {0}")]
    Broken(String),
    #[error("it, or its request, expands to more than the broker has memory for")]
    ExpandsTooFar,
    #[error("in the topic's compression.type it exceeds max.message.bytes")]
    TooLargeForTopic,
}

impl Codec {
    pub fn of(header: &BatchHeader) -> Result<Self, CodecError> {
        match header.attributes & 7 {
            0 => Ok(Self::None),
            1 => Ok(Self::Gzip),
            2 => Ok(Self::Snappy),
            3 => Ok(Self::Lz4),
            4 => Ok(Self::Zstd),
            id => Err(CodecError::Unknown(id)),
        }
    }

    pub fn stored_under(self, compression: CompressionType) -> Self {
        match compression {
            CompressionType::Producer => self,
            CompressionType::Uncompressed => Self::None,
            CompressionType::Gzip => Self::Gzip,
            CompressionType::Snappy => Self::Snappy,
            CompressionType::Lz4 => Self::Lz4,
            CompressionType::Zstd => Self::Zstd,
        }
    }
}

/// Each context is made when its codec is first met.
#[derive(Default)]
pub(super) struct Decompressor {
    pub(super) buffer: Vec<u8>,
    gzip: Option<flate2::Decompress>,
    zstd: Option<::zstd::zstd_safe::DCtx<'static>>,
}

impl Decompressor {
    /// The records in `body`. What was expanded, even in vain, is taken from `budget_bytes`.
    #[inline]
    pub fn expand<'a>(
        &'a mut self,
        codec: Codec,
        body: &'a [u8],
        budget_bytes: &mut usize,
    ) -> Result<&'a [u8], CodecError> {
        let limit = MAX_EXPANDED_BATCH_BYTES.min(*budget_bytes);
        let mut output = Output { buffer: &mut self.buffer, filled: 0, limit };
        let outcome = match codec {
            Codec::None => return Ok(body),
            Codec::Gzip => {
                let context = self.gzip.get_or_insert_with(|| flate2::Decompress::new(false));
                gzip::expand(context, body, &mut output)
            }
            Codec::Snappy => snappy::expand(body, &mut output),
            Codec::Lz4 => lz4::expand(body, &mut output),
            Codec::Zstd => zstd::expand(self.zstd.get_or_insert_default(), body, &mut output),
        };
        // A codec that fails does not say how far it got, so all its room counts.
        let spent_bytes = if outcome.is_ok() { output.filled } else { output.end() };
        *budget_bytes -= spent_bytes;
        outcome.map(|()| &self.buffer[..spent_bytes])
    }

    pub fn give_back_memory(&mut self) {
        if self.buffer.len() > RETAINED_BYTES {
            self.buffer = Vec::new();
        }
    }
}

/// The buffer while one batch is expanded into it. It stays initialized from batch to batch.
struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    filled: usize,
    limit: usize,
}

impl Output<'_> {
    fn end(&self) -> usize {
        self.buffer.len().min(self.limit)
    }

    fn room(&mut self) -> &mut [u8] {
        let end = self.end();
        &mut self.buffer[self.filled..end]
    }

    /// Doubles the buffer, unless it has reached the limit.
    fn grow(&mut self) -> Result<(), CodecError> {
        if self.end() == self.limit {
            return Err(CodecError::ExpandsTooFar);
        }
        // Zeroed afresh rather than resized, so that pages stay untouched until they are filled.
        let mut larger = vec![0; (2 * self.buffer.len()).max(FIRST_BUFFER_BYTES).min(self.limit)];
        larger[..self.filled].copy_from_slice(&self.buffer[..self.filled]);
        *self.buffer = larger;
        Ok(())
    }

    /// The next `bytes`, for the caller to fill.
    fn claim(&mut self, bytes: usize) -> Result<&mut [u8], CodecError> {
        if bytes > self.limit - self.filled {
            return Err(CodecError::ExpandsTooFar);
        }
        while self.room().len() < bytes {
            self.grow()?;
        }
        self.filled += bytes;
        Ok(&mut self.buffer[self.filled - bytes..self.filled])
    }
}

#[derive(Default)]
pub(super) struct Compressor {
    gzip: gzip::Compressor,
    snappy: Option<Box<snap::raw::Encoder>>,
    zstd: Option<::zstd::zstd_safe::CCtx<'static>>,
}

impl Compressor {
    /// The slow codecs stop as soon as the result exceeds `max_bytes`.
    pub fn compress(
        &mut self,
        codec: Codec,
        plain: Vec<u8>,
        topic: &TopicConfig,
        max_bytes: usize,
    ) -> Result<Vec<u8>, CodecError> {
        // No codec adds this much to bytes that do not compress.
        let max_bytes = max_bytes.min(plain.len() + plain.len() / 4 + 128);
        let mut compressed = match codec {
            Codec::None => plain,
            Codec::Gzip => self.gzip.compress(&plain, topic.gzip_level, max_bytes)?,
            Codec::Snappy => {
                let new_encoder = || Box::new(snap::raw::Encoder::new());
                snappy::compress(self.snappy.get_or_insert_with(new_encoder), &plain)?
            }
            Codec::Lz4 => lz4::compress(&plain)?,
            Codec::Zstd => {
                let context = self.zstd.get_or_insert_default();
                let outcome = zstd::compress(context, &plain, topic.zstd_level, max_bytes);
                self.zstd.take_if(|context| context.sizeof() > RETAINED_BYTES);
                outcome?
            }
        };
        compressed.shrink_to_fit();
        Ok(compressed)
    }
}

#[cold]
fn broken(reason: impl ToString) -> CodecError {
    CodecError::Broken(reason.to_string())
}

/// Splits `bytes` off the start of `input`.
fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], CodecError> {
    input.split_off(..bytes).ok_or_else(|| broken("the stream is cut short"))
}

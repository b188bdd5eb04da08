//! Compression as clients do it, written apart from the broker's so that each checks the other.

use std::io::{Read, Write};

use anyhow::{Context, Result, bail};
use bytes::BufMut;

/// The magic bytes, then version 1 and oldest compatible version 1, both big-endian.
const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None,
    Gzip,
    /// In xerial framing, as the Java client sends it.
    Snappy,
    /// One block with no framing, as librdkafka sends it.
    BareSnappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub const ALL: [Self; 6] =
        [Self::None, Self::Gzip, Self::Snappy, Self::BareSnappy, Self::Lz4, Self::Zstd];

    /// The low three bits of a batch's attributes.
    pub fn id(self) -> i16 {
        match self {
            Self::None => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::BareSnappy => 2,
            Self::Lz4 => 3,
            Self::Zstd => 4,
        }
    }

    pub(crate) fn of(attributes: i16, body: &[u8]) -> Result<Self> {
        let id = attributes & 7;
        match Self::ALL.into_iter().find(|codec| codec.id() == id) {
            Some(Self::Snappy) if !body.starts_with(XERIAL_HEADER) => Ok(Self::BareSnappy),
            Some(codec) => Ok(codec),
            None => bail!("unknown codec {id}"),
        }
    }

    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        self.try_compress(plain).expect("compressing into memory cannot fail")
    }

    fn try_compress(self, plain: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::None => plain.to_vec(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(vec![], Default::default());
                encoder.write_all(plain)?;
                encoder.finish()?
            }
            Self::Snappy => {
                let mut framed = XERIAL_HEADER.to_vec();
                for block in plain.chunks(XERIAL_BLOCK_BYTES) {
                    framed.put_slice(&crate::frame(&Self::BareSnappy.try_compress(block)?));
                }
                framed
            }
            Self::BareSnappy => snap::raw::Encoder::new().compress_vec(plain)?,
            Self::Lz4 => {
                use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, vec![]);
                encoder.write_all(plain)?;
                encoder.finish()?
            }
            Self::Zstd => zstd::encode_all(plain, 3)?,
        })
    }

    pub fn decompress(self, body: &[u8]) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        match self {
            Self::None => plain.extend_from_slice(body),
            Self::Gzip => _ = flate2::read::GzDecoder::new(body).read_to_end(&mut plain)?,
            Self::Snappy => {
                let mut blocks = body.strip_prefix(XERIAL_HEADER).context("no xerial header")?;
                while let Some((size, rest)) = blocks.split_first_chunk() {
                    let size = u32::from_be_bytes(*size) as usize;
                    let (block, rest) = rest.split_at_checked(size).context("a cut block")?;
                    plain.extend(Self::BareSnappy.decompress(block)?);
                    blocks = rest;
                }
            }
            Self::BareSnappy => plain = snap::raw::Decoder::new().decompress_vec(body)?,
            Self::Lz4 => _ = lz4_flex::frame::FrameDecoder::new(body).read_to_end(&mut plain)?,
            Self::Zstd => plain = zstd::decode_all(body)?,
        }
        Ok(plain)
    }
}

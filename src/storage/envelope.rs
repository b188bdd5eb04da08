//! What surrounds the contents of a file: a magic and a version before, and a CRC after.

use std::io;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};

pub struct Envelope {
    pub magic: &'static [u8],
    pub version: u32,
}

impl Envelope {
    /// The contents are to be appended to this.
    pub fn begin(&self) -> Vec<u8> {
        [self.magic, &self.version.to_le_bytes()].concat()
    }

    pub fn seal(mut bytes: Vec<u8>) -> Bytes {
        bytes.extend(Seal::of(&bytes));

        bytes.into()
    }

    pub fn open<'a>(&self, bytes: &'a [u8]) -> io::Result<&'a [u8]> {
        let checked = bytes.split_last_chunk().filter(|(body, crc)| Seal::of(body) == **crc);
        let body = checked.and_then(|(body, _)| body.strip_prefix(self.magic)?.split_first_chunk());
        let (version, contents) =
            body.ok_or_else(|| io::Error::other("the file fails its checksum"))?;
        match u32::from_le_bytes(*version) {
            version if version == self.version => Ok(contents),
            version => Err(io::Error::other(format!(
                "it has format version {version}, and this Hotspool reads only version {}",
                self.version
            ))),
        }
    }
}

/// The CRC, for contents that come in pieces.
pub struct Seal(Digest);

impl Default for Seal {
    fn default() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc32Iscsi))
    }
}

impl Seal {
    fn of(bytes: &[u8]) -> [u8; 4] {
        let mut seal = Self::default();
        seal.add(bytes);
        seal.to_bytes()
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn to_bytes(&self) -> [u8; 4] {
        (self.0.finalize() as u32).to_le_bytes()
    }
}

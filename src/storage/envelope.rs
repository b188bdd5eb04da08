//! What surrounds the contents of a small file: a magic and a version before, and a CRC after.

use std::io;

use bytes::Bytes;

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
        bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
        bytes.into()
    }

    pub fn open<'a>(&self, bytes: &'a [u8]) -> io::Result<&'a [u8]> {
        let checked = bytes
            .split_last_chunk()
            .filter(|(body, crc)| crc_fast::crc32_iscsi(body).to_le_bytes() == **crc);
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

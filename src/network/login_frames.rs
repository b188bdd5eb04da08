//! Reading the frames of a client that has not logged in, in little memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;

use super::{Closing, Stream};
use crate::protocol::{FRAME_START_BYTES, Request, SIZE_PREFIX_BYTES, check_frame_start};
use crate::types::limits::{MAX_LARGE_LOGIN_FRAMES_BYTES, UNRESERVED_LOGIN_FRAME_BYTES};

const FIRST_READ_BYTES: usize = 512;

/// The bytes that one listener's large frames hold, on all threads.
#[derive(Default)]
pub struct LargeFrames(AtomicUsize);

pub struct LoginFrames<'a> {
    stream: &'a Stream,
    buffer: &'a mut BytesMut,
    max_bytes: usize,
    large_frames: &'a LargeFrames,
    /// Kept until the login ends, since what was read may be too.
    reserved_bytes: usize,
}

impl Drop for LoginFrames<'_> {
    fn drop(&mut self) {
        self.large_frames.0.fetch_sub(self.reserved_bytes, Ordering::Relaxed);
    }
}

impl<'a> LoginFrames<'a> {
    pub fn new(
        stream: &'a Stream,
        buffer: &'a mut BytesMut,
        max_bytes: usize,
        large_frames: &'a LargeFrames,
    ) -> Self {
        Self { stream, buffer, max_bytes, large_frames, reserved_bytes: 0 }
    }

    /// A request that has no part in a login is refused by its first bytes.
    pub async fn request(&mut self) -> Result<Request, Closing> {
        for length in [SIZE_PREFIX_BYTES, FRAME_START_BYTES] {
            self.fill(length).await?;
            // Below what "GET " and the start of a TLS handshake look like.
            check_frame_start(self.buffer, 1 << 28)?;
        }
        match ApiKey::try_from((&self.buffer[SIZE_PREFIX_BYTES..]).get_i16()) {
            Ok(ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate) | Err(_) => {
                Ok(Request::parse(self.bare().await?)?)
            }
            Ok(api) => Err(Closing::NotLoggedIn(api)),
        }
    }

    /// A frame without its size prefix.
    pub async fn bare(&mut self) -> Result<Bytes, Closing> {
        self.fill(SIZE_PREFIX_BYTES).await?;
        let size = (&self.buffer[..]).get_u32() as usize;
        if size > self.max_bytes {
            return Err(Closing::LoginFailed(format!(
                "a message of {size} bytes exceeds sasl.server.max.receive.size"
            )));
        }
        if size > UNRESERVED_LOGIN_FRAME_BYTES {
            let add =
                |held: usize| Some(held + size).filter(|&it| it <= MAX_LARGE_LOGIN_FRAMES_BYTES);
            (self.large_frames.0.try_update(Ordering::Relaxed, Ordering::Relaxed, add))
                .map_err(|_| Closing::LoginsCrowded)?;
            self.reserved_bytes += size;
        }
        self.fill(SIZE_PREFIX_BYTES + size).await?;
        let rest = BytesMut::from(&self.buffer[SIZE_PREFIX_BYTES + size..]);
        let frame = std::mem::replace(self.buffer, rest).freeze();
        Ok(frame.slice(SIZE_PREFIX_BYTES..SIZE_PREFIX_BYTES + size))
    }

    pub async fn send(&self, frame: Bytes) -> Result<(), Closing> {
        self.stream.send(vec![frame]).await.map_err(|_| Closing::HungUp)
    }

    async fn fill(&mut self, length: usize) -> Result<(), Closing> {
        if self.buffer.capacity() < length {
            self.buffer.reserve(length.max(FIRST_READ_BYTES) - self.buffer.len());
        }
        while self.buffer.len() < length {
            let closing = if self.buffer.is_empty() { Closing::HungUp } else { Closing::CutFrame };
            self.stream.expect_bytes(1);
            *self.buffer =
                self.stream.receive(std::mem::take(self.buffer)).await.map_err(|_| closing)?;
        }
        Ok(())
    }
}

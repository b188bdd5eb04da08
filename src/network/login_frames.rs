//! Reading the frames of a client that has not logged in, in little memory.

use std::collections::VecDeque;
use std::sync::Mutex;

use bytes::{Buf, Bytes, BytesMut};
use futures::channel::mpsc::UnboundedSender;
use kafka_protocol::messages::ApiKey;

use super::{Closing, Stream};
use crate::protocol::{FRAME_START_BYTES, Request, SIZE_PREFIX_BYTES, check_frame_start};
use crate::types::limits::{MAX_LARGE_LOGIN_FRAMES_BYTES, UNRESERVED_LOGIN_FRAME_BYTES};

const FIRST_READ_BYTES: usize = 512;

/// Tells a login to end, and closes when that has ended.
type Ouster = UnboundedSender<()>;

/// The sizes of one listener's large frames, on all threads, oldest first. Each counts until its
/// login ends, since what was read may be kept.
#[derive(Default)]
pub struct LargeFrames(Mutex<VecDeque<(usize, Ouster)>>);

impl LargeFrames {
    /// The oldest make way, so that those who stall keep nobody out.
    fn reserve(&self, size: usize, ouster: Ouster) -> Result<(), Closing> {
        let room = MAX_LARGE_LOGIN_FRAMES_BYTES.checked_sub(size).ok_or(Closing::LoginsCrowded)?;
        let mut frames = self.0.lock().expect("nothing panics under this lock");
        frames.retain(|(_, ouster)| !ouster.is_closed());
        let mut held: usize = frames.iter().map(|(size, _)| size).sum();
        while let Some((size, oldest)) = frames.pop_front_if(|_| held > room) {
            _ = oldest.unbounded_send(());
            held -= size;
        }
        frames.push_back((size, ouster));
        Ok(())
    }
}

pub struct LoginFrames<'a> {
    stream: &'a Stream,
    buffer: &'a mut BytesMut,
    max_bytes: usize,
    large_frames: &'a LargeFrames,
    ouster: Ouster,
}

impl<'a> LoginFrames<'a> {
    pub fn new(
        stream: &'a Stream,
        buffer: &'a mut BytesMut,
        max_bytes: usize,
        large_frames: &'a LargeFrames,
        ouster: Ouster,
    ) -> Self {
        Self { stream, buffer, max_bytes, large_frames, ouster }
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
            self.large_frames.reserve(size, self.ouster.clone())?;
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

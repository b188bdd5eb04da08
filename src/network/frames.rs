//! Cutting a connection's bytes into frames.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::future::{Either, select};

use super::admission::Lane;
use super::{Closing, Permit, Stream};
use crate::protocol::{FRAME_START_BYTES, SIZE_PREFIX_BYTES, check_frame_start};
use crate::runtime::{self};
use crate::types::limits::{MIN_CONTENDED_BYTES_PER_SECOND, MIN_SUSTAINED_BYTES_PER_SECOND};

/// An idle connection's buffer, and how far a read may go past the frame in hand.
const READ_AHEAD_BYTES: usize = 4096;
const LEAST_READ_BYTES: usize = 1024;

const PROGRESS_CHECK: Duration = Duration::from_secs(2);
const PROGRESS_BYTES: usize = MIN_CONTENDED_BYTES_PER_SECOND * PROGRESS_CHECK.as_secs() as usize;

/// The rest of a frame is waited for as a whole if it spans several of the kernel's packets.
const LEAST_BYTES_PER_WAKE: usize = 64 << 10;

pub struct Frames<'a> {
    socket: &'a Stream,
    /// Each receive sets it to zero, which tells that the connection is not idle.
    quiet_sweeps: &'a Cell<u32>,
    buffer: BytesMut,
    /// Of the frames that have arrived whole.
    largest_bytes: usize,
}

impl<'a> Frames<'a> {
    pub fn new(socket: &'a Stream, quiet_sweeps: &'a Cell<u32>, received: BytesMut) -> Self {
        Self { socket, quiet_sweeps, buffer: received, largest_bytes: 0 }
    }

    /// Waits for the start of the next frame, and returns its API key.
    pub async fn begin(&mut self, max_bytes: usize) -> Result<i16, Closing> {
        while self.buffer.len() < FRAME_START_BYTES {
            check_frame_start(&self.buffer, max_bytes)?;
            // Once the last frame has been dropped, its memory is the likeliest to be in a cache.
            if !self.buffer.try_reclaim(READ_AHEAD_BYTES - self.buffer.len())
                && self.buffer.capacity() < LEAST_READ_BYTES
            {
                self.move_to_buffer_of(READ_AHEAD_BYTES);
            }
            self.socket.expect_bytes(1);
            self.receive().await?;
        }
        check_frame_start(&self.buffer, max_bytes)?;
        Ok((&self.buffer[SIZE_PREFIX_BYTES..]).get_i16())
    }

    /// For a login, which reads its frames itself.
    pub fn received(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// Follows [`Self::begin`]. The frame comes without its size prefix.
    pub async fn finish(&mut self, admission: &Lane) -> Result<(Bytes, Permit), Closing> {
        let size = (&self.buffer[..]).get_u32() as usize;
        let end = SIZE_PREFIX_BYTES + size;

        let pool = admission.pool_for(size);
        let permit = if end <= self.buffer.capacity().max(READ_AHEAD_BYTES) {
            self.fill(end, &Cell::new(0)).await?;
            pool.admit(size).await
        } else if size <= 2 * self.largest_bytes {
            self.fill_under(pool.admit(size).await, end).await?
        } else {
            // Announcing a size is not enough to take memory.
            self.fill(LEAST_READ_BYTES, &Cell::new(0)).await?;
            let _on_trial = self.fill_under(admission.trial.admit(size).await, end).await?;
            pool.admit(size).await
        };
        // A client could begin a request within its session, and choose the rest long after.
        if let Some(admitted) = self.socket.admitted() {
            admitted.check_session()?;
        }
        self.largest_bytes = self.largest_bytes.max(size);
        let mut frame = self.buffer.split_to(end).freeze();
        frame.advance(SIZE_PREFIX_BYTES);
        if end > READ_AHEAD_BYTES {
            // Otherwise an idle connection would keep its last frame alive.
            self.move_to_buffer_of(READ_AHEAD_BYTES.max(self.buffer.len()));
        }
        Ok((frame, permit))
    }

    async fn fill_under(&mut self, permit: Permit, end: usize) -> Result<Permit, Closing> {
        let received = Cell::new(0);
        match select(pin!(self.fill(end, &received)), pin!(too_slow(&permit, &received, end))).await
        {
            Either::Left((filled, _)) => filled?,
            Either::Right(_) => return Err(Closing::TooSlow),
        }
        Ok(permit)
    }

    async fn fill(&mut self, end: usize, received: &Cell<usize>) -> Result<(), Closing> {
        if self.buffer.capacity() < end {
            let is_small = end <= READ_AHEAD_BYTES;
            self.move_to_buffer_of(if is_small { 0 } else { end } + READ_AHEAD_BYTES);
        }
        while self.buffer.len() < end {
            let missing = end - self.buffer.len();
            self.socket.expect_bytes(if missing > LEAST_BYTES_PER_WAKE {
                missing.min(PROGRESS_BYTES)
            } else {
                1
            });
            self.receive().await?;
            received.set(self.buffer.len());
        }
        Ok(())
    }

    fn move_to_buffer_of(&mut self, capacity: usize) {
        let mut buffer = BytesMut::with_capacity(capacity);
        buffer.extend_from_slice(&self.buffer);
        self.buffer = buffer;
    }

    async fn receive(&mut self) -> Result<(), Closing> {
        let closing = if self.buffer.is_empty() { Closing::HungUp } else { Closing::CutFrame };
        self.buffer =
            self.socket.receive(std::mem::take(&mut self.buffer)).await.map_err(|_| closing)?;
        self.quiet_sweeps.set(0);
        Ok(())
    }
}

/// Resolves when a frame stalls or trickles in while others wait for the memory that it holds.
async fn too_slow(permit: &Permit, received: &Cell<usize>, frame_bytes: usize) {
    let mut checks_left =
        1 + frame_bytes / MIN_SUSTAINED_BYTES_PER_SECOND / PROGRESS_CHECK.as_secs() as usize;
    loop {
        let before = received.get();
        runtime::sleep(PROGRESS_CHECK).await;
        if permit.keeps_others_waiting() {
            if checks_left == 0 || received.get() - before < PROGRESS_BYTES / 2 {
                return;
            }
            checks_left -= 1;
        }
    }
}

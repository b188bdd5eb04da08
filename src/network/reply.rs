//! A reply's bytes, and sending them.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;

use super::admission::Pool;
use super::{Closing, Permit, Stream};
use crate::protocol::fetch::Part;
use crate::runtime::{self, first};
use crate::storage::Piece;
use crate::types::ShardMemory;
use crate::types::limits::{
    CROWDED_REPLY_GRACE_MS, MIN_CROWDED_REPLY_BYTES_PER_SECOND, OVERFLOWING_REPLY_GRACE_MS,
};

/// No more than a connection's own buffer, so such a reply is spared the count and the timer.
pub(super) const UNCOUNTED_REPLY_BYTES: usize = 4096;

const BUILT_AT_ONCE: usize = 16;
/// A reply that takes longer is waiting for the controller or for followers.
const LONGEST_TURN: Duration = Duration::from_millis(20);

const STEP_BYTES: usize = 64 << 10;
/// With more waiting for room, a step must leave within a turn.
const MOST_WAITING_AT_EASE: usize = 256;

const CROWDED_GRACE: Duration = Duration::from_millis(CROWDED_REPLY_GRACE_MS);
const OVERFLOWING_GRACE: Duration = Duration::from_millis(OVERFLOWING_REPLY_GRACE_MS);

/// Pieces of memory and of files, in the order in which they are sent.
#[derive(Default)]
pub struct Reply {
    pub pieces: Vec<Piece>,
    /// Consumers that do not read must not get a follower cut off.
    pub is_for_follower: bool,
}

impl From<Bytes> for Reply {
    fn from(frame: Bytes) -> Self {
        Self { pieces: vec![Piece::Memory(frame)], is_for_follower: false }
    }
}

impl Reply {
    #[inline]
    pub fn push(&mut self, part: Part<Piece>) {
        self.pieces.push(match part {
            Part::Encoded(bytes) => Piece::Memory(bytes),
            Part::Records(piece) => piece,
        });
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.pieces.iter().map(Piece::size_bytes).sum()
    }

    async fn send(self, socket: &Stream) -> io::Result<()> {
        let mut memory = Vec::with_capacity(self.pieces.len());
        for piece in self.pieces {
            match piece {
                Piece::Memory(bytes) => memory.push(bytes),
                Piece::File(part) => {
                    socket.send(std::mem::take(&mut memory)).await?;
                    socket.send_file(&part.open().await?, part.range.clone()).await?;
                    // A reply that stays unfinished is one that its reader discards.
                    part.check_unchanged()?;
                }
            }
        }
        socket.send(memory).await
    }
}

/// A shard's count of the memory that replies hold while they are sent, since clients that stop
/// reading would otherwise take any amount.
pub struct Replies {
    /// Replies that were built for their client.
    frames: Rc<Pool>,
    /// What is kept free there for the next, whose size is not known before it is built.
    next_frame_bytes: usize,
    /// Fetch replies, whose chunks of the cache cannot be reused. Many may share a chunk.
    records: Rc<Pool>,
    /// They are crowded when they leave less than this of the cache.
    free_cache_bytes: usize,
}

impl Replies {
    pub fn new(memory: ShardMemory) -> Self {
        Self {
            frames: Pool::new(memory.reply_bytes()),
            next_frame_bytes: memory.reply_bytes() / BUILT_AT_ONCE,
            records: Pool::new(memory.unread_record_bytes()),
            free_cache_bytes: memory.unread_record_bytes() / 2,
        }
    }

    fn are_crowded(&self) -> bool {
        !self.records.has_room_for(self.free_cache_bytes)
    }

    /// Then a reply that does not wait in [`Self::build`] should leave out what can come later.
    pub fn frames_overflow(&self) -> bool {
        !self.frames.has_room_for(0)
    }

    /// The most that another consumer's fetch should get.
    pub fn fetch_room_bytes(&self) -> usize {
        self.records.free_bytes().saturating_sub(self.free_cache_bytes) / 2
    }

    /// For a reply of any size: it waits until there is room, and few are built at once.
    pub(super) async fn build<T>(&self, mut answer: impl Future<Output = T> + Unpin) -> T {
        let turn = self.frames.admit(self.next_frame_bytes).await;
        if let Some(reply) = runtime::timeout(LONGEST_TURN, &mut answer).await {
            return reply;
        }
        drop(turn);
        answer.await
    }

    pub(super) fn hold_frame(&self, bytes: usize) -> Permit {
        self.frames.take(bytes)
    }

    /// Resolves when a send has been held up for a while, and others need the room.
    pub(super) async fn frame_overstays(&self) -> Closing {
        let is_besieged = self.frames.waiting_count() > MOST_WAITING_AT_EASE;
        runtime::sleep(if is_besieged { LONGEST_TURN } else { OVERFLOWING_GRACE }).await;
        while self.frames.has_room_for(self.next_frame_bytes) {
            runtime::sleep(OVERFLOWING_GRACE).await;
        }
        Closing::NotReading
    }

    /// In steps, so that a reader is judged by its progress.
    async fn send_frame(&self, frame: &Bytes, socket: &Stream) -> Result<io::Result<()>, Closing> {
        let _held = self.hold_frame(frame.len() + socket.sending_bytes().min(STEP_BYTES));
        for step in frame.chunks(STEP_BYTES) {
            let sending = socket.send(vec![frame.slice_ref(step)]).map(Ok);
            if let Err(error) = first(sending, self.frame_overstays().map(Err)).await? {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    }

    async fn records_overstay(&self, bytes: usize, is_for_follower: bool) -> Closing {
        let time_to_read = Duration::from_secs((bytes / MIN_CROWDED_REPLY_BYTES_PER_SECOND) as u64);
        let late_at = runtime::now() + CROWDED_GRACE + time_to_read;
        loop {
            runtime::sleep(OVERFLOWING_GRACE).await;
            let overflows = !self.records.has_room_for(0) && !is_for_follower;
            if overflows || self.are_crowded() && runtime::now() >= late_at {
                return Closing::NotReading;
            }
        }
    }

    pub(super) async fn send(
        &self,
        mut reply: Reply,
        socket: &Stream,
    ) -> Result<io::Result<()>, Closing> {
        if let [Piece::Memory(frame)] = &mut reply.pieces[..] {
            return match frame.len() <= UNCOUNTED_REPLY_BYTES {
                true => Ok(socket.send(vec![std::mem::take(frame)]).await),
                false => Box::pin(self.send_frame(frame, socket)).await,
            };
        }
        let sizes = reply
            .pieces
            .iter()
            .map(|piece| if let Piece::Memory(bytes) = piece { bytes.len() } else { 0 });
        let bytes: usize = sizes.sum();
        let _held = self.records.take(bytes + socket.sending_bytes());
        let overstay = self.records_overstay(bytes, reply.is_for_follower);
        first(reply.send(socket).map(Ok), overstay.map(Err)).await
    }
}

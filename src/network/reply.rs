//! A reply's bytes, and sending them.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use bytes::Bytes;

use super::{Closing, Stream};
use crate::runtime::{self, first};
use crate::storage::Piece;
use crate::types::limits::{CROWDED_REPLY_GRACE_MS, MIN_CROWDED_REPLY_BYTES_PER_SECOND};

/// No more than a connection's own buffer, so such a reply is spared the count and the timer.
const UNCOUNTED_REPLY_BYTES: usize = 4096;

/// Pieces of memory and of files, in the order in which they are sent.
#[derive(Default)]
pub struct Reply(pub Vec<Piece>);

impl From<Bytes> for Reply {
    fn from(frame: Bytes) -> Self {
        Self(vec![Piece::Memory(frame)])
    }
}

impl Reply {
    async fn send(self, socket: &Stream) -> io::Result<()> {
        let mut memory = Vec::with_capacity(self.0.len());
        for piece in self.0 {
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

/// A shard's count of the memory that replies hold while they are sent. Chunks that a reply refers
/// to cannot be reused, so clients that stop reading would otherwise take any amount.
pub struct Replies {
    budget_bytes: usize,
    held_bytes: Cell<usize>,
}

struct Held<'a>(&'a Cell<usize>, usize);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.update(|held| held - self.1);
    }
}

impl Replies {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, held_bytes: Cell::new(0) }
    }

    /// While this holds, a fetch gets one batch, and slow readers are cut off.
    pub fn are_crowded(&self) -> bool {
        self.held_bytes.get() > self.budget_bytes
    }

    pub(super) async fn send(
        &self,
        reply: Reply,
        socket: &Stream,
    ) -> Result<io::Result<()>, Closing> {
        if let [Piece::Memory(frame)] = &reply.0[..]
            && frame.len() <= UNCOUNTED_REPLY_BYTES
        {
            return Ok(socket.send(vec![frame.clone()]).await);
        }
        let sizes = reply
            .0
            .iter()
            .map(|piece| if let Piece::Memory(bytes) = piece { bytes.len() } else { 0 });
        let sending_bytes = socket.sending_bytes();
        let held = Held(&self.held_bytes, sizes.sum::<usize>() + sending_bytes);
        self.held_bytes.update(|bytes| bytes + held.1);
        let overstay = async {
            let grace = Duration::from_millis(CROWDED_REPLY_GRACE_MS);
            runtime::sleep(
                grace + Duration::from_secs((held.1 / MIN_CROWDED_REPLY_BYTES_PER_SECOND) as u64),
            )
            .await;
            while !self.are_crowded() {
                runtime::sleep(grace).await;
            }
            Err(Closing::NotReading)
        };
        first(async { Ok(reply.send(socket).await) }, overstay).await
    }
}

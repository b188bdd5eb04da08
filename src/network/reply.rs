//! A reply's bytes, and sending them.

use std::io;

use bytes::Bytes;

use crate::runtime::Socket;
use crate::storage::Piece;

/// Pieces of memory and of files, in the order in which they are sent.
#[derive(Default)]
pub struct Reply(pub Vec<Piece>);

impl From<Bytes> for Reply {
    fn from(frame: Bytes) -> Self {
        Self(vec![Piece::Memory(frame)])
    }
}

impl Reply {
    pub(super) async fn send(self, socket: &Socket) -> io::Result<()> {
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

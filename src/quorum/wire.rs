//! What nodes say to each other on a controller listener.
//!
//! Each side begins with a mark, the oldest and newest versions that it speaks, and a [`Greeting`].
//! Then come [`Frame`]s. The greeting and each frame follow their length. Read as a Kafka request's
//! size the mark is negative, so tools can share the port.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{Buf, Bytes, BytesMut};

use super::calls::{Call, Reply};
use super::renewal::LoginStep;
use crate::network::{Connector, Stream};
use crate::raft::{Address, Charter, Identity, Message, encode};
use crate::runtime;
use crate::types::limits::MAX_GREETING_BYTES;

pub const MARK: [u8; 4] = *b"\xffHSQ";
const VERSION: u8 = 1;
const LENGTH_BYTES: usize = 4;
const READ_BYTES: usize = 16 << 10;

pub const GREETING_PATIENCE: Duration = Duration::from_secs(2);

/// A later version may add fields at its end.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Greeting {
    pub identity: Identity,
    /// Drawn at each start.
    pub run: u64,
    /// How many controllers the sender's settings name.
    pub configured_controllers: u32,
    /// `None` from an empty node, which then hangs up.
    pub charter: Option<Charter>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Frame {
    Raft(Message),
    /// Keeps a link open, and shows the way to a leader that the receiver has not heard of.
    Ping {
        leader: Option<Address>,
    },
    Call {
        number: u64,
        call: Call,
    },
    Reply {
        number: u64,
        reply: Reply,
    },
    /// Another process that is running has the receiver's `node.id`.
    Duplicate,
    Login(LoginStep),
}

pub fn with_length(value: &impl BorshSerialize) -> [Bytes; 2] {
    let bytes = encode(value);
    [Bytes::copy_from_slice(&(bytes.len() as u32).to_be_bytes()), bytes.into()]
}

pub struct Line {
    pub socket: Rc<Stream>,
    buffer: BytesMut,
}

impl Line {
    /// `received` has been read from the socket already.
    pub fn new(socket: Stream, received: BytesMut) -> Self {
        Self { socket: Rc::new(socket), buffer: received }
    }

    pub async fn dial(
        connector: &Connector,
        address: &Address,
        own: &Greeting,
    ) -> io::Result<(Self, Greeting)> {
        let mut line =
            Self::new(connector.connect(&address.host, address.port).await?, BytesMut::new());
        let peer = runtime::timeout(GREETING_PATIENCE, line.greet(own)).await;
        Ok((line, peer.ok_or(ErrorKind::TimedOut)??))
    }

    pub async fn greet(&mut self, own: &Greeting) -> io::Result<Greeting> {
        let start = Bytes::from([&MARK[..], &[VERSION, VERSION]].concat());
        self.socket.send([start].into_iter().chain(with_length(own)).collect()).await?;
        let stranger = || io::Error::other("it does not answer as a Hotspool controller does");
        // Under TLS 1.3, only now does a caller learn that its certificate was refused.
        let explain = |error: io::Error| {
            if error.kind() == ErrorKind::InvalidData { error } else { stranger() }
        };
        let start = self.take(MARK.len() + 2, &|| ()).await.map_err(explain)?;
        let oldest = start.strip_prefix(&MARK).ok_or_else(stranger)?[0];
        if oldest > VERSION {
            return Err(io::Error::other("it speaks only to a newer Hotspool"));
        }
        Greeting::deserialize(&mut &self.read(MAX_GREETING_BYTES, &|| ()).await?[..])
    }

    /// `on_progress` is told of each arrival, since a snapshot can take long.
    pub async fn read(&mut self, max_bytes: usize, on_progress: &impl Fn()) -> io::Result<Bytes> {
        let length = self.take(LENGTH_BYTES, on_progress).await?.get_u32() as usize;
        if length > max_bytes {
            return Err(io::Error::other(format!("it sent a frame of {length} bytes")));
        }
        let frame = self.take(length, on_progress).await?;
        if length > READ_BYTES {
            // Otherwise the link would keep its largest frame alive.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(frame)
    }

    /// The buffer grows with what arrives, not with what is claimed.
    async fn take(&mut self, length: usize, on_progress: &impl Fn()) -> io::Result<Bytes> {
        while self.buffer.len() < length {
            if self.buffer.len() == self.buffer.capacity() {
                self.buffer.reserve(READ_BYTES.max(self.buffer.len()));
            }
            self.buffer = self.socket.receive(std::mem::take(&mut self.buffer)).await?;
            on_progress();
        }
        Ok(self.buffer.split_to(length).freeze())
    }
}

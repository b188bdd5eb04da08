//! One TLS connection, as bytes in and bytes out.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};

use bytes::{Buf, Bytes, BytesMut};
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::CertificateDer;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncryptError, InsufficientSizeError, UnbufferedStatus,
};
use rustls::{CommonState, ContentType};

use crate::types::limits::{MAX_TLS_CLIENT_MESSAGE_BYTES, MAX_TLS_SERVER_MESSAGE_BYTES};

/// The most plaintext in one record.
pub const RECORD_BYTES: usize = 16 << 10;
const HEADER_BYTES: usize = 5;
/// The header, nonce and tag of TLS 1.2 with GCM, which are the longest.
const RECORD_OVERHEAD_BYTES: usize = HEADER_BYTES + 8 + 16;

pub(super) enum Side {
    Server(UnbufferedServerConnection),
    Client(UnbufferedClientConnection),
}

pub struct Engine {
    side: Side,
    /// The start of a record or of a handshake message. It never holds a record that is still to
    /// be opened, so encrypting leaves it as it is.
    unfinished: BytesMut,
    queues: Queues,
    has_ended: bool,
}

#[derive(Default)]
struct Queues {
    /// Plaintext for which the reader's buffer had no room.
    surplus: BytesMut,
    outgoing: BytesMut,
    peer_has_closed: bool,
}

enum Task<'a> {
    Decrypt(&'a mut BytesMut),
    Encrypt(&'a [u8]),
    Close,
}

impl Engine {
    pub(super) fn new(side: Side) -> Self {
        Self { side, unfinished: BytesMut::new(), queues: Queues::default(), has_ended: false }
    }

    /// Room for the records that carry so much plaintext, if nearly all of them are full.
    fn encrypted_bytes(plaintext_bytes: usize) -> usize {
        plaintext_bytes + (plaintext_bytes / RECORD_BYTES + 2) * RECORD_OVERHEAD_BYTES
    }

    fn state(&self) -> &CommonState {
        match &self.side {
            Side::Server(connection) => connection,
            Side::Client(connection) => connection,
        }
    }

    pub fn is_handshaking(&self) -> bool {
        self.state().is_handshaking()
    }

    pub fn peer_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.state().peer_certificates()?.first()
    }

    /// A buffer for [`Self::decrypt`] that begins with what is unfinished. It has room for the rest of
    /// a record, and for about so much plaintext in all. It fails if nothing more will be accepted.
    pub fn incoming_buffer(&mut self, plaintext_bytes: usize) -> io::Result<BytesMut> {
        if self.queues.peer_has_closed || self.has_ended {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let unfinished = std::mem::take(&mut self.unfinished);
        let bytes = Self::encrypted_bytes(plaintext_bytes)
            .max(first_record_bytes(&unfinished).unwrap_or(0))
            .max(unfinished.len() + if self.is_handshaking() { plaintext_bytes } else { 1 });
        let mut buffer = BytesMut::with_capacity(bytes);
        buffer.extend_from_slice(&unfinished);
        Ok(buffer)
    }

    /// `plaintext` is filled within its capacity.
    pub fn decrypt(&mut self, records: BytesMut, plaintext: &mut BytesMut) -> io::Result<()> {
        let is_not_tls = self.is_handshaking()
            && records.first().is_some_and(|&it| matches!(it.into(), ContentType::Unknown(_)));
        self.unfinished = records;
        let outcome = self.run(Task::Decrypt(plaintext)).and_then(|()| self.check_unfinished());
        self.has_ended |= outcome.is_err();
        // Frees the large buffer.
        self.unfinished = BytesMut::from(if self.has_ended { &[] } else { &self.unfinished[..] });
        outcome.map_err(|error| match is_not_tls {
            true => breach("the peer does not speak TLS; check its security protocol"),
            false => error,
        })
    }

    /// rustls leaves whole records in the buffer while a handshake message is unfinished, and must
    /// then be shown them at every call. Once writers may call it without, that is refused.
    fn check_unfinished(&self) -> io::Result<()> {
        let most_bytes = match self.side {
            _ if self.queues.peer_has_closed => return Ok(()),
            _ if !self.is_handshaking() => {
                first_record_bytes(&self.unfinished).map_or(HEADER_BYTES, |it| it - 1)
            }
            Side::Server(_) => MAX_TLS_CLIENT_MESSAGE_BYTES,
            Side::Client(_) => MAX_TLS_SERVER_MESSAGE_BYTES,
        };
        match self.unfinished.len() <= most_bytes {
            true => Ok(()),
            false => {
                Err(breach("a handshake message is too large, or was split after the handshake"))
            }
        }
    }

    /// Moves plaintext that is waiting into the buffer, within its capacity.
    pub fn take_surplus(&mut self, buffer: &mut BytesMut) {
        let surplus = &mut self.queues.surplus;
        let taken = surplus.len() - fill(buffer, surplus).len();
        surplus.advance(taken);
        if taken > 0 && surplus.is_empty() {
            *surplus = BytesMut::new();
        }
    }

    /// Takes so many bytes off the front of the pieces. Small pieces share a record.
    pub fn encrypt(&mut self, pieces: &mut VecDeque<Bytes>, mut bytes: usize) -> io::Result<()> {
        self.queues.outgoing.reserve(Self::encrypted_bytes(bytes));
        let mut gathered = Vec::new();
        while bytes > 0 {
            let piece = pieces.front_mut().expect("the pieces have so many bytes");
            let record_bytes = RECORD_BYTES.min(gathered.len() + bytes);
            let length = if gathered.is_empty() && piece.len() >= record_bytes {
                let whole_records = piece.len() - piece.len() % RECORD_BYTES;
                let length = if piece.len() >= bytes { bytes } else { whole_records };
                self.run(Task::Encrypt(&piece[..length]))?;
                length
            } else {
                let length = piece.len().min(record_bytes - gathered.len());
                gathered.reserve_exact(record_bytes - gathered.len());
                gathered.extend_from_slice(&piece[..length]);
                if gathered.len() == record_bytes {
                    self.run(Task::Encrypt(&gathered))?;
                    gathered.clear();
                }
                length
            };
            bytes -= length;
            piece.advance(length);
            if piece.is_empty() {
                pieces.pop_front();
            }
        }
        Ok(())
    }

    /// Queues the alert that ends a connection in good order.
    pub fn close(&mut self) -> io::Result<()> {
        let outcome = self.run(Task::Close);
        self.has_ended = true;
        outcome
    }

    /// The records that are to be sent next.
    pub fn take_outgoing(&mut self) -> Bytes {
        std::mem::take(&mut self.queues.outgoing).freeze()
    }

    fn run(&mut self, mut task: Task<'_>) -> io::Result<()> {
        if self.has_ended {
            return Err(ErrorKind::BrokenPipe.into());
        }
        loop {
            match self.step(&mut task) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) => {
                    self.has_ended = true;
                    // Only for the alert: rustls must not be given the bad record again.
                    while self.state().wants_write() && self.step(&mut task).is_ok() {}
                    return Err(error);
                }
            }
        }
    }

    /// Whether the task is done.
    fn step(&mut self, task: &mut Task<'_>) -> io::Result<bool> {
        let (queues, records) = (&mut self.queues, &mut self.unfinished);
        let (used_bytes, outcome) = match &mut self.side {
            Side::Server(connection) => queues.serve(connection.process_tls_records(records), task),
            Side::Client(connection) => queues.serve(connection.process_tls_records(records), task),
        };
        records.advance(used_bytes);
        outcome
    }
}

impl Queues {
    fn serve<Data>(
        &mut self,
        status: UnbufferedStatus<'_, '_, Data>,
        task: &mut Task<'_>,
    ) -> (usize, io::Result<bool>) {
        let mut used_bytes = status.discard;
        let serving = || {
            match (status.state.map_err(breach)?, task) {
                (ConnectionState::ReadTraffic(mut traffic), Task::Decrypt(plaintext)) => {
                    while let Some(record) = traffic.next_record() {
                        let record = record.map_err(breach)?;
                        used_bytes += record.discard;
                        self.surplus.extend_from_slice(fill(plaintext, record.payload));
                    }
                }
                (ConnectionState::EncodeTlsData(mut data), _) => self.queue(0, |room| {
                    data.encode(room).map_err(|error| match error {
                        EncodeError::InsufficientSize(size) => Some(size),
                        EncodeError::AlreadyEncoded => None,
                    })
                })?,
                (ConnectionState::TransmitTlsData(data), _) => data.done(),
                (ConnectionState::PeerClosed, _) => self.peer_has_closed = true,
                (ConnectionState::WriteTraffic(mut traffic), Task::Encrypt(plaintext)) => {
                    let records = plaintext.len().div_ceil(RECORD_BYTES);
                    let bytes = plaintext.len() + records * RECORD_OVERHEAD_BYTES;
                    self.queue(bytes, |room| traffic.encrypt(plaintext, room).map_err(shortage))?;
                    return Ok(true);
                }
                (ConnectionState::WriteTraffic(mut traffic), Task::Close) => {
                    self.queue(2 * RECORD_OVERHEAD_BYTES, |room| {
                        traffic.queue_close_notify(room).map_err(shortage)
                    })?;
                    return Ok(true);
                }
                (
                    ConnectionState::WriteTraffic(_) | ConnectionState::BlockedHandshake,
                    Task::Decrypt(_),
                ) => return Ok(true),
                _ => return Err(ErrorKind::BrokenPipe.into()),
            }
            Ok(false)
        };
        let outcome = serving();
        (used_bytes, outcome)
    }

    /// `write` returns how much it wrote, or else how much room it needs, if that is its trouble.
    fn queue(
        &mut self,
        mut room_bytes: usize,
        mut write: impl FnMut(&mut [u8]) -> Result<usize, Option<InsufficientSizeError>>,
    ) -> io::Result<()> {
        let start = self.outgoing.len();
        loop {
            self.outgoing.resize(start + room_bytes, 0);
            let written = write(&mut self.outgoing[start..]);
            self.outgoing.truncate(start + written.unwrap_or(0));
            match written {
                Ok(_) => return Ok(()),
                Err(Some(shortage)) => room_bytes = shortage.required_size,
                Err(None) => return Err(io::Error::other("its TLS keys are used up")),
            }
        }
    }
}

/// With its header, once that is there.
fn first_record_bytes(records: &[u8]) -> Option<usize> {
    let &[.., high, low] = records.first_chunk::<HEADER_BYTES>()?;
    Some(HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])))
}

/// Returns what there was no room for.
fn fill<'a>(buffer: &mut BytesMut, bytes: &'a [u8]) -> &'a [u8] {
    let (fitting, rest) = bytes.split_at(bytes.len().min(buffer.capacity() - buffer.len()));
    buffer.extend_from_slice(fitting);
    rest
}

fn shortage(error: EncryptError) -> Option<InsufficientSizeError> {
    match error {
        EncryptError::InsufficientSize(size) => Some(size),
        EncryptError::EncryptExhausted => None,
    }
}

pub(super) fn breach(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}

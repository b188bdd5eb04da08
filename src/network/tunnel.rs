//! Carries a TLS engine's records over a socket. No large buffer outlives the call that needs it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rustls::pki_types::CertificateDer;

use crate::runtime::{self, Socket};
use crate::security::tls::{Engine, RECORD_BYTES};
use crate::types::limits::TLS_HANDSHAKE_TIMEOUT_MS;

/// How much is encrypted for one send, and so all that a reader who stalls makes it hold.
pub const SEND_PIECE_BYTES: usize = 8 * RECORD_BYTES;
/// Small enough to stay in the core's cache while it is decrypted.
const RECEIVE_PIECE_BYTES: usize = 16 * RECORD_BYTES;
const LEAST_RECEIVE_BYTES: usize = 2048;

/// How long a last alert may take.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Tunnel {
    engine: RefCell<Engine>,
    expected_bytes: Cell<usize>,
    /// Stays set after a send that failed or was dropped, when half a record may be out.
    is_sending: Cell<bool>,
}

impl Tunnel {
    /// Does the handshake.
    pub async fn open(socket: &Socket, engine: Engine) -> io::Result<Box<Self>> {
        let (engine, expected_bytes, is_sending) = (engine.into(), 1.into(), false.into());
        let tunnel = Box::new(Self { engine, expected_bytes, is_sending });
        let patience = Duration::from_millis(TLS_HANDSHAKE_TIMEOUT_MS);
        let outcome = runtime::timeout(patience, tunnel.shake_hands(socket)).await;
        let outcome =
            outcome.ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "it took too long"))?;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidData) {
            runtime::timeout(FAREWELL, tunnel.deliver_alert(socket)).await;
        }
        outcome.map(|()| tunnel)
    }

    async fn shake_hands(&self, socket: &Socket) -> io::Result<()> {
        self.engine.borrow_mut().decrypt(BytesMut::new(), &mut BytesMut::new())?;
        loop {
            self.flush(socket).await?;
            if !self.engine.borrow().is_handshaking() {
                return Ok(());
            }
            self.receive_records(socket, &mut BytesMut::new()).await?;
        }
    }

    /// Waits for the peer to hang up: a reset could overtake the alert that tells it why.
    async fn deliver_alert(&self, socket: &Socket) -> io::Result<()> {
        self.flush(socket).await?;
        loop {
            socket.receive(BytesMut::with_capacity(LEAST_RECEIVE_BYTES)).await?;
        }
    }

    pub fn peer_certificate(&self) -> Option<CertificateDer<'static>> {
        self.engine.borrow().peer_certificate().cloned()
    }

    pub fn expect_bytes(&self, bytes: usize) {
        self.expected_bytes.set(bytes);
    }

    pub async fn receive(&self, socket: &Socket, mut buffer: BytesMut) -> io::Result<BytesMut> {
        let before = buffer.len();
        self.engine.borrow_mut().take_surplus(&mut buffer);
        while buffer.len() == before {
            self.receive_records(socket, &mut buffer).await?;
        }
        Ok(buffer)
    }

    /// Reads about as much as `plaintext` has room for.
    async fn receive_records(&self, socket: &Socket, plaintext: &mut BytesMut) -> io::Result<()> {
        let room = plaintext.capacity() - plaintext.len();
        let room = room.clamp(LEAST_RECEIVE_BYTES, RECEIVE_PIECE_BYTES);
        let records = self.engine.borrow_mut().incoming_buffer(room)?;
        // Records are longer than what they carry, so at least this much is still to come.
        let due = self.expected_bytes.get().min(room).saturating_sub(records.len());
        socket.expect_bytes(due.max(1));
        let records = socket.receive(records).await?;
        self.engine.borrow_mut().decrypt(records, plaintext)
    }

    pub async fn send(&self, socket: &Socket, pieces: Vec<Bytes>) -> io::Result<()> {
        let mut unsent_bytes: usize = pieces.iter().map(Bytes::len).sum();
        let mut pieces = VecDeque::from(pieces);
        while unsent_bytes > 0 {
            let bytes = unsent_bytes.min(SEND_PIECE_BYTES);
            self.engine.borrow_mut().encrypt(&mut pieces, bytes)?;
            unsent_bytes -= bytes;
            self.flush(socket).await?;
        }
        Ok(())
    }

    pub async fn close(&self, socket: &Socket) {
        if self.engine.borrow_mut().close().is_ok() {
            runtime::timeout(FAREWELL, self.flush(socket)).await;
        }
    }

    async fn flush(&self, socket: &Socket) -> io::Result<()> {
        if self.is_sending.replace(true) {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let records = self.engine.borrow_mut().take_outgoing();
        if !records.is_empty() {
            socket.send(vec![records]).await?;
        }
        self.is_sending.set(false);
        Ok(())
    }
}

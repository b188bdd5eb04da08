//! TLS over a non-blocking socket.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use anyhow::Result;
use rustls::{ClientConfig, ClientConnection};

/// For one call of the socket. rustls by itself reads 4 KiB at a time.
const BUFFER_BYTES: usize = 256 << 10;

pub struct Tunnel {
    tls: ClientConnection,
    socket: BufReader<TcpStream>,
    /// Encrypted, but not yet reported as sent: the caller calls again only while it has more.
    queued_bytes: usize,
}

impl Tunnel {
    /// The socket must still block.
    pub fn open(socket: &TcpStream, config: &Arc<ClientConfig>) -> Result<Self> {
        let mut socket = socket.try_clone()?;
        let mut tls = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
        tls.complete_io(&mut socket)?;
        tls.set_buffer_limit(Some(BUFFER_BYTES));
        Ok(Self { tls, socket: BufReader::with_capacity(BUFFER_BYTES, socket), queued_bytes: 0 })
    }

    /// Goes on until all is sent or the socket is full.
    pub fn write(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        let mut pieces = pieces.to_vec();
        let (mut rest, mut sent_bytes) = (&mut pieces[..], 0);
        loop {
            while self.tls.wants_write() {
                match self.tls.write_tls(self.socket.get_mut()) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(sent_bytes),
                    outcome => outcome?,
                };
            }
            sent_bytes += self.queued_bytes;
            IoSlice::advance_slices(&mut rest, std::mem::take(&mut self.queued_bytes));
            if rest.is_empty() {
                return Ok(sent_bytes);
            }
            self.queued_bytes = self.tls.writer().write_vectored(rest)?;
        }
    }

    /// Goes on until the buffer is full or the socket empty.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.tls.reader().read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) => match self.tls.read_tls(&mut self.socket) {
                    Err(_) if filled > 0 => break,
                    outcome => {
                        outcome?;
                        self.tls.process_new_packets().map_err(io::Error::other)?;
                    }
                },
            }
        }
        Ok(filled)
    }
}

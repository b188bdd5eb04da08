//! A non-blocking socket that hands out whole replies from one reused buffer.

use std::io::{ErrorKind, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::{Result, bail};
use rustls::ClientConfig;

use super::tunnel::Tunnel;

const FIRST_BUFFER_BYTES: usize = 32 * 1024;

pub struct Connection {
    socket: TcpStream,
    tunnel: Option<Box<Tunnel>>,
    buffer: Vec<u8>,
    /// `buffer[start..end]` was received and not yet handed out.
    start: usize,
    end: usize,
    /// Readiness is edge-triggered: it holds until a read leaves room in the buffer.
    readable: bool,
}

impl Connection {
    pub fn open(address: SocketAddr, tls: Option<&Arc<ClientConfig>>) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let tunnel = tls.map(|config| Tunnel::open(&socket, config).map(Box::new)).transpose()?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            tunnel,
            buffer: vec![0; FIRST_BUFFER_BYTES],
            start: 0,
            end: 0,
            readable: false,
        })
    }

    /// Sends what the socket takes now, and returns how many bytes that was.
    pub fn send(&mut self, pieces: &[IoSlice]) -> Result<usize> {
        let outcome = match pieces {
            _ if let Some(tunnel) = &mut self.tunnel => tunnel.write(pieces),
            // `send` skips the file layer that `writev` passes through.
            [piece] => self.socket.write(piece),
            _ => self.socket.write_vectored(pieces),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            outcome => Ok(outcome?),
        }
    }

    pub fn mark_readable(&mut self) {
        self.readable = true;
    }

    /// The next whole reply, without its size, if it has arrived.
    pub fn next_reply(&mut self) -> Result<Option<&[u8]>> {
        loop {
            let size = self.buffer[self.start..self.end].first_chunk().copied();
            let frame_bytes = 4 + size.map_or(0, u32::from_be_bytes) as usize;
            if self.end - self.start >= frame_bytes {
                let reply = self.start + 4..self.start + frame_bytes;
                self.start = reply.end;
                return Ok(Some(&self.buffer[reply]));
            }
            if !self.readable {
                return Ok(None);
            }
            self.receive(frame_bytes)?;
        }
    }

    fn receive(&mut self, frame_bytes: usize) -> Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() <= frame_bytes {
            self.buffer.resize(frame_bytes + FIRST_BUFFER_BYTES, 0);
        }
        let room = &mut self.buffer[self.end..];
        let outcome = match &mut self.tunnel {
            Some(tunnel) => tunnel.read(room),
            None => self.socket.read(room),
        };
        match outcome {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(count) => self.end += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        self.readable = self.end == self.buffer.len();
        Ok(())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

//! A connection's bytes, in the clear or through TLS.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;

use bytes::{Bytes, BytesMut};

use super::tunnel::{SEND_PIECE_BYTES, Tunnel};
use super::{Admitted, ClosingLog, Presented};
use crate::runtime::Socket;
use crate::runtime::fs::File;
use crate::security::tls::Tls;
use crate::security::{Principal, Session};

/// One task may receive while another sends. It can be moved to another shard.
pub struct Stream {
    socket: Socket,
    tunnel: Option<Box<Tunnel>>,
    certificate_name: Option<Box<str>>,
    pub(super) admitted: Option<Box<Admitted>>,
    pub(super) presented: Option<Box<Presented>>,
}

impl Stream {
    pub fn plain(socket: Socket) -> Self {
        Self { socket, tunnel: None, certificate_name: None, admitted: None, presented: None }
    }

    /// Does the server's side of the handshake, if the listener has TLS. A failure is logged.
    pub async fn accept(socket: Socket, tls: Option<&Tls>, log: &ClosingLog) -> Option<Self> {
        let Some(tls) = tls else { return Some(Self::plain(socket)) };
        let peer = socket.peer_address().ok()?;
        let accepting = async {
            let context = tls.context()?;
            let tunnel = Tunnel::open(&socket, context.accept()?).await?;
            let name =
                tunnel.peer_certificate().map(|it| context.principal_name(&it)).transpose()?;
            io::Result::Ok((Some(tunnel), name.map(Into::into)))
        };
        match Box::pin(accepting).await {
            Ok((tunnel, certificate_name)) => {
                return Some(Self { tunnel, certificate_name, ..Self::plain(socket) });
            }
            // Health checks connect and hang up.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                tracing::debug!("{peer} hung up during the TLS handshake")
            }
            Err(error) => {
                log.warn(Some(peer), format_args!("the TLS handshake with {peer} failed: {error}"))
            }
        }
        None
    }

    /// Does the client's side of the handshake with `host`.
    pub(super) async fn connect(socket: Socket, tls: &Tls, host: &str) -> io::Result<Self> {
        let tunnel = Some(Tunnel::open(&socket, tls.context()?.connect(host)?).await?);
        Ok(Self { tunnel, ..Self::plain(socket) })
    }

    /// The name that `ssl.principal.mapping.rules` give to the client's certificate, if it showed one.
    fn certificate_name(&self) -> Option<&str> {
        self.certificate_name.as_deref()
    }

    /// Of a connection that was accepted. `None` if the peer has gone, since ACLs may name its address.
    pub fn session(&self) -> Option<Session> {
        let principal = self.certificate_name().map_or(Principal::ANONYMOUS, Principal::user);
        let mut session = Session::new(principal, self.peer_address().ok()?.ip());
        if let Some(Admitted { identity, .. }) = self.admitted() {
            session.principal = identity.principal.clone();
            session.by_token = identity.by_delegation_token;
        }
        Some(session)
    }

    /// The peer's SASL login, on a connection that was accepted.
    #[inline]
    pub fn admitted(&self) -> Option<&Admitted> {
        self.admitted.as_deref()
    }

    /// This side's SASL login, on a connection that it has opened.
    pub fn presented(&self) -> Option<&Presented> {
        self.presented.as_deref()
    }

    pub fn peer_address(&self) -> io::Result<SocketAddr> {
        self.socket.peer_address()
    }

    /// As [`Socket::expect_bytes`].
    #[inline]
    pub fn expect_bytes(&self, bytes: usize) {
        match &self.tunnel {
            None => self.socket.expect_bytes(bytes),
            Some(tunnel) => tunnel.expect_bytes(bytes),
        }
    }

    /// As [`Socket::receive`]. A breach of TLS is the error `InvalidData`.
    pub async fn receive(&self, buffer: BytesMut) -> io::Result<BytesMut> {
        match &self.tunnel {
            None => self.socket.receive(buffer).await,
            Some(tunnel) => tunnel.receive(&self.socket, buffer).await,
        }
    }

    /// As [`Socket::hung_up`].
    pub async fn hung_up(&self) {
        self.socket.hung_up().await;
    }

    /// Sends all the pieces, one after another.
    pub async fn send(&self, pieces: Vec<Bytes>) -> io::Result<()> {
        match &self.tunnel {
            None => self.socket.send(pieces).await,
            Some(tunnel) => tunnel.send(&self.socket, pieces).await,
        }
    }

    pub async fn send_file(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        let Some(tunnel) = &self.tunnel else { return self.socket.send_file(file, range).await };
        for position in range.clone().step_by(SEND_PIECE_BYTES) {
            let length = (range.end - position).min(SEND_PIECE_BYTES as u64);
            let piece = file.read_at(position, length as usize).await?;
            tunnel.send(&self.socket, vec![piece]).await?;
        }
        Ok(())
    }

    /// The memory that it takes itself while it sends, at most.
    pub fn sending_bytes(&self) -> usize {
        if self.tunnel.is_some() { SEND_PIECE_BYTES } else { 0 }
    }

    /// Tells a TLS peer that nothing was cut off, and shuts down.
    pub async fn close(&self) {
        if let Some(tunnel) = &self.tunnel {
            Box::pin(tunnel.close(&self.socket)).await;
        }
        self.shut_down();
    }

    /// Ends both directions, so that whatever waits on the stream fails.
    pub fn shut_down(&self) {
        self.socket.shut_down();
    }
}

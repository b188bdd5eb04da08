//! A blocking client that sends exactly the requests that it is given.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use rustls::{ClientConfig, ClientConnection};

use crate::process::PATIENCE;
use crate::tls::{Authority, Identity};

const CLIENT_ID: &str = "harness";

/// Puts the size prefix before a payload.
pub fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as i32).to_be_bytes(), payload].concat()
}

/// A request's header and body, without the size prefix.
pub fn encode_request<R: Request>(version: i16, correlation_id: i32, body: &R) -> Result<Vec<u8>> {
    encode_request_of(CLIENT_ID, version, correlation_id, body)
}

fn encode_request_of<R: Request>(
    client_id: &str,
    version: i16,
    correlation_id: i32,
    body: &R,
) -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(StrBytes::from_string(client_id.into())))
        .encode(&mut payload, R::header_version(version))?;
    body.encode(&mut payload, version)?;
    Ok(payload)
}

/// The correlation id and body of the reply to an `R`, which must fill `payload` exactly.
pub fn decode_response<R: Request>(version: i16, mut payload: Bytes) -> Result<(i32, R::Response)> {
    let header = ResponseHeader::decode(&mut payload, R::Response::header_version(version))?;
    let body = R::Response::decode(&mut payload, version)?;
    ensure!(payload.is_empty(), "{} bytes follow the reply", payload.len());
    Ok((header.correlation_id, body))
}

/// One connection. Reads and writes fail rather than hang.
pub struct Client {
    stream: TcpStream,
    client_id: String,
    tls: Option<Box<ClientConnection>>,
    last_correlation_id: i32,
    awaited: VecDeque<i32>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        Self::over(TcpStream::connect(address)?)
    }

    pub fn over(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        let client = Self {
            stream,
            client_id: CLIENT_ID.into(),
            tls: None,
            last_correlation_id: 0,
            awaited: VecDeque::new(),
        };
        client.set_timeout(PATIENCE)?;
        Ok(client)
    }

    /// Trusts `authority`, and shows `identity`. Under TLS 1.3 a refusal of that comes with the
    /// first reply.
    pub fn connect_tls(
        address: SocketAddr,
        authority: &Authority,
        identity: Option<&Identity>,
    ) -> Result<Self> {
        Self::connect(address)?.secured(authority.client_config(identity, rustls::ALL_VERSIONS)?)
    }

    /// Does a TLS handshake with `localhost`.
    pub fn secured(mut self, config: Arc<ClientConfig>) -> Result<Self> {
        let mut tls = ClientConnection::new(config, "localhost".try_into()?)?;
        tls.complete_io(&mut self.stream)?;
        Ok(Self { tls: Some(Box::new(tls)), ..self })
    }

    /// Panics on a connection in the clear.
    pub fn tls(&mut self) -> &mut ClientConnection {
        self.tls.as_mut().expect("it was secured")
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> std::io::Result<()> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.stream).read_exact(buffer),
            None => self.stream.read_exact(buffer),
        }
    }

    /// Sends this client id from now on.
    pub fn named(self, client_id: &str) -> Self {
        Self { client_id: client_id.into(), ..self }
    }

    pub fn set_timeout(&self, timeout: Duration) -> Result<()> {
        self.stream.set_read_timeout(Some(timeout))?;
        Ok(self.stream.set_write_timeout(Some(timeout))?)
    }

    /// The socket, to learn its address or shut down a direction.
    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// Sends a request and waits for its reply.
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.send(version, request)?;
        self.receive::<R>(version)
    }

    /// Sends a request whose reply a later [`Self::receive`] reads.
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        self.send_unanswered(version, request)?;
        self.awaited.push_back(self.last_correlation_id);
        Ok(())
    }

    /// Sends a request that gets no reply: a Produce with `acks=0`.
    pub fn send_unanswered<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        self.send_raw(&frame(&encode_request_of(
            &self.client_id,
            version,
            self.last_correlation_id,
            request,
        )?))
    }

    /// The next reply, which must answer the oldest request that awaits one.
    pub fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        self.receive_unless_closed::<R>(version)?.context("the broker closed the connection")
    }

    /// As [`Self::receive`], with `None` if the broker closes the connection instead.
    pub fn receive_unless_closed<R: Request>(
        &mut self,
        version: i16,
    ) -> Result<Option<R::Response>> {
        let Some(payload) = self.receive_raw()? else { return Ok(None) };
        let (correlation_id, body) = decode_response::<R>(version, payload)?;
        let awaited = self.awaited.pop_front();
        ensure!(awaited == Some(correlation_id), "reply {correlation_id} came, not {awaited:?}");
        Ok(Some(body))
    }

    /// Writes bytes as they are, with no size prefix added.
    pub fn send_raw(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(tls) = &mut self.tls else { return Ok(self.stream.write_all(bytes)?) };
        let mut stream = rustls::Stream::new(&mut **tls, &mut self.stream);
        stream.write_all(bytes)?;
        Ok(stream.flush()?)
    }

    /// The next frame without its size prefix, or `None` if the broker closes the connection.
    pub fn receive_raw(&mut self) -> Result<Option<Bytes>> {
        let mut size = [0; 4];
        match self.read_exact(&mut size).map_err(|error| (error.kind(), error)) {
            Err((ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _)) => return Ok(None),
            Err((_, error)) => return Err(error).context("no reply came"),
            Ok(()) => {}
        }
        let mut payload = vec![0; usize::try_from(i32::from_be_bytes(size))?];
        self.read_exact(&mut payload).context("the reply was cut short")?;
        Ok(Some(payload.into()))
    }
}

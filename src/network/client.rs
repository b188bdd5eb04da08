//! A connection to another broker, which answers its requests in order.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use super::{Connector, Stream};
use crate::protocol::SIZE_PREFIX_BYTES;
use crate::runtime;

/// How long a broker may be silent, beyond what its request lets it wait.
const SILENCE: Duration = Duration::from_secs(10);

/// The most that a request lets a broker wait, if another is sent before its reply.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

const FIRST_READ_BYTES: usize = 4096;
/// Above any reply that the largest batch and `fetch.max.bytes` allow by default.
const MAX_REPLY_BYTES: usize = 1 << 30;

/// After an error or a dropped future it must not be used again.
pub struct Client {
    pub(super) stream: Stream,
    correlation_id: i32,
    answered_id: i32,
    received: BytesMut,
}

impl Client {
    pub async fn connect(connector: &Connector, host: &str, port: u16) -> Result<Self> {
        Ok(Self::over(connector.connect(host, port).await?))
    }

    pub(super) fn over(stream: Stream) -> Self {
        Self { stream, correlation_id: 0, answered_id: 0, received: BytesMut::new() }
    }

    pub async fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        if self.must_log_in_again() {
            Box::pin(self.log_in_between_replies()).await?;
        }
        self.write(version, request).await
    }

    /// The replies that are due come first, and are put aside for their reader.
    async fn log_in_between_replies(&mut self) -> Result<()> {
        let (ids, mut end) = ((self.correlation_id, self.answered_id), 0);
        for _ in 0..self.correlation_id.wrapping_sub(self.answered_id) {
            self.received.reserve(FIRST_READ_BYTES);
            self.fill(end + SIZE_PREFIX_BYTES, LONGEST_WAIT + SILENCE).await?;
            let size = (&self.received[end..]).get_u32() as usize;
            ensure!(size <= MAX_REPLY_BYTES, "it does not speak the Kafka protocol");
            end += SIZE_PREFIX_BYTES + size;
            self.received.reserve(size);
            self.fill(end, SILENCE).await?;
        }
        let put_aside = std::mem::take(&mut self.received);
        self.answered_id = self.correlation_id;
        self.log_in().await?;
        ((self.correlation_id, self.answered_id), self.received) = (ids, put_aside);
        Ok(())
    }

    pub(super) async fn write<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(StrBytes::from_static_str("hotspool")));
        let mut frame = BytesMut::with_capacity(FIRST_READ_BYTES);
        frame.put_u32(0);
        header.encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let size = (frame.len() - SIZE_PREFIX_BYTES) as u32;
        frame[..SIZE_PREFIX_BYTES].copy_from_slice(&size.to_be_bytes());
        Ok(runtime::timeout(SILENCE, self.stream.send(vec![frame.freeze()]))
            .await
            .context("it does not read")??)
    }

    /// Waits for the first bytes of a reply that may be held back for `wait`.
    pub async fn reply_begins(&mut self, wait: Duration) -> Result<()> {
        self.received.reserve(FIRST_READ_BYTES);
        self.fill(SIZE_PREFIX_BYTES, wait + SILENCE).await
    }

    /// Follows [`Self::reply_begins`]. Record bytes are slices of the frame.
    pub async fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let size = self.received.get_u32() as usize;
        ensure!(size <= MAX_REPLY_BYTES, "it does not speak the Kafka protocol");
        let start = std::mem::replace(&mut self.received, BytesMut::with_capacity(size));
        self.received.extend_from_slice(&start);
        self.fill(size, SILENCE).await?;
        let next_replies = BytesMut::from(&self.received[size..]);
        let mut frame = std::mem::replace(&mut self.received, next_replies).freeze().split_to(size);
        self.answered_id = self.answered_id.wrapping_add(1);
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version))?;
        ensure!(header.correlation_id == self.answered_id, "it answered another request");
        R::Response::decode(&mut frame, version)
    }

    async fn fill(&mut self, bytes: usize, silence: Duration) -> Result<()> {
        while self.received.len() < bytes {
            let receiving = self.stream.receive(std::mem::take(&mut self.received));
            self.received =
                runtime::timeout(silence, receiving).await.context("it has gone silent")??;
        }
        Ok(())
    }
}

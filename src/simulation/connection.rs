//! A client's connection to the broker.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use bytes::{Buf, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::Request;

use super::history::{Invariant, Violation};
use super::plan::{PORT, up_to_ms};
use super::stage::{Stage, Trouble};
use crate::runtime::{Socket, sleep};

const SIZE_BYTES: usize = 4;

/// Why a client gives up a connection.
pub enum Break {
    Reconnect,
    Violation(Violation),
}

impl From<io::Error> for Break {
    fn from(_: io::Error) -> Self {
        Self::Reconnect
    }
}

impl From<Violation> for Break {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

pub struct Connection {
    socket: Socket,
    received: BytesMut,
    last_correlation_id: i32,
    trouble: Rc<Cell<Trouble>>,
}

impl Connection {
    /// Tries until the broker listens.
    pub async fn open(stage: &Stage) -> Self {
        loop {
            if let Ok(socket) = Socket::connect(SocketAddr::new(stage.broker.address(), PORT)).await
            {
                let trouble = stage.trouble.borrow().clone();
                return Self { socket, received: BytesMut::new(), last_correlation_id: 0, trouble };
            }
            sleep(up_to_ms(20)).await;
        }
    }

    /// Has a client use one connection after another, until it returns or sees a violation.
    pub async fn keep_using(
        stage: &Stage,
        mut client: impl AsyncFnMut(&mut Self) -> Result<(), Break>,
    ) {
        loop {
            let outcome = client(&mut Self::open(stage).await).await;
            match outcome {
                Ok(()) => return,
                Err(Break::Reconnect) => sleep(up_to_ms(20)).await,
                Err(Break::Violation(violation)) => return stage.report(Err(violation)),
            }
        }
    }

    /// Returns the request's correlation id.
    pub async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<i32> {
        self.last_correlation_id += 1;
        let payload = harness::encode_request(version, self.last_correlation_id, request).unwrap();
        self.socket.send(vec![harness::frame(&payload).into()]).await?;
        Ok(self.last_correlation_id)
    }

    pub async fn receive<R: Request>(&mut self, version: i16, id: i32) -> io::Result<R::Response> {
        self.fill(SIZE_BYTES).await?;
        let size = self.received.get_u32() as usize;
        self.fill(size).await?;
        let payload = self.received.split_to(size).freeze();
        let (answered, response) = harness::decode_response::<R>(version, payload).unwrap();
        assert_eq!(answered, id, "replies come in the order of their requests");
        Ok(response)
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let id = self.send(version, request).await?;
        self.receive::<R>(version, id).await
    }

    async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        while self.received.len() < bytes {
            self.received.reserve(bytes.max(1024) - self.received.len());
            self.received = self.socket.receive(std::mem::take(&mut self.received)).await?;
        }
        Ok(())
    }

    /// A storage error is excused if the disk has been at least as bad as `excuse`.
    pub fn check(&self, error_code: i16, excuse: Trouble, what: impl Display) -> Result<(), Break> {
        let invariant = match ResponseError::try_from_code(error_code) {
            None => return Ok(()),
            Some(ResponseError::KafkaStorageError) if self.trouble.get() >= excuse => {
                return Err(Break::Reconnect);
            }
            // The controller has stopped, and cannot say whether its last write counts.
            Some(ResponseError::RequestTimedOut | ResponseError::CoordinatorLoadInProgress)
                if self.trouble.get() == Trouble::Failing =>
            {
                return Err(Break::Reconnect);
            }
            Some(ResponseError::OffsetOutOfRange | ResponseError::OutOfOrderSequenceNumber) => {
                Invariant::NothingLost
            }
            Some(_) => Invariant::NoFalseAlarm,
        };
        let (error, trouble) = (ResponseError::try_from_code(error_code), self.trouble.get());
        Err(invariant
            .broken(format!("{what} got {error:?}; the disk's trouble: {trouble:?}"))
            .into())
    }
}

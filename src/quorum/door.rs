//! The controller listener, which other nodes and Kafka's tools share.

use std::rc::Rc;
use std::sync::Arc;

use bytes::BytesMut;
use futures::future::pending;

use super::wire::{GREETING_PATIENCE, Greeting, Line, MARK};
use crate::network::{self, Connector, Stream};
use crate::runtime::{self, Listener};
use crate::security::tls::Tls;

pub struct Door {
    pub listener: Option<Listener>,
    pub tls: Option<Arc<Tls>>,
    /// For the way out, to the other controllers' doors.
    pub connector: Connector,
    /// Takes a connection that speaks Kafka's protocol, and what has been read from it.
    pub on_client: Rc<dyn Fn(Stream, BytesMut)>,
}

/// What is done with the nodes that call.
pub trait Host: 'static {
    fn greeting(&self) -> Greeting;
    fn receive(self: Rc<Self>, line: Line, peer: Greeting) -> impl Future<Output = ()>;
}

impl Door {
    /// Accepts until it is dropped.
    pub async fn serve<T>(&self, host: &Rc<impl Host>) -> T {
        let Some(listener) = &self.listener else { return pending().await };
        loop {
            let socket = network::accept(listener).await;
            let (host, on_client, tls) = (host.clone(), self.on_client.clone(), self.tls.clone());
            runtime::spawn(async move {
                let Some(socket) = Stream::accept(socket, tls.as_deref()).await else { return };
                let buffer = BytesMut::with_capacity(MARK.len());
                let first_bytes = runtime::timeout(GREETING_PATIENCE, socket.receive(buffer)).await;
                let Some(Ok(received)) = first_bytes else { return };
                if received[0] != MARK[0] {
                    return on_client(socket, received);
                }
                let mut line = Line::new(socket, received);
                let greeted =
                    runtime::timeout(GREETING_PATIENCE, line.greet(&host.greeting())).await;
                if let Some(Ok(peer)) = greeted {
                    host.receive(line, peer).await;
                }
            });
        }
    }
}

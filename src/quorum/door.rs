//! The controller listener, which other nodes and Kafka's tools share.

use std::rc::Rc;
use std::sync::Arc;

use bytes::BytesMut;
use futures::future::pending;

use super::Doorman;
use super::wire::{GREETING_PATIENCE, Greeting, Line, MARK};
use crate::metadata::Image;
use crate::network::{self, Connector, Stream, Turnstile, Versions};
use crate::runtime::{self, Listener, first};
use crate::security::tls::Tls;

pub struct Door {
    pub listener: Option<Listener>,
    pub tls: Option<Arc<Tls>>,
    pub sasl: Option<(Arc<Turnstile>, Versions)>,
    pub doorman: Rc<Doorman>,
    /// For the way out, to the other controllers' doors.
    pub connector: Connector,
    /// Takes a connection that speaks Kafka's protocol, and what has been read from it.
    pub on_client: Rc<dyn Fn(Stream, BytesMut)>,
}

/// What is done with the nodes that call.
pub trait Host: 'static {
    fn greeting(&self) -> Greeting;
    /// What logins are checked against.
    fn image(&self) -> Arc<Image>;
    /// Whether the image has caught up with the leader's since this node started.
    fn has_caught_up(&self) -> bool;
    fn receive(self: Rc<Self>, line: Line, peer: Greeting) -> impl Future<Output = ()>;
}

impl Door {
    /// Accepts until it is dropped.
    pub async fn serve<T>(&self, host: &Rc<impl Host>) -> T {
        let Some(listener) = &self.listener else { return pending().await };
        loop {
            let socket = network::accept(listener).await;
            let (host, on_client, tls) = (host.clone(), self.on_client.clone(), self.tls.clone());
            let (sasl, doorman) = (self.sasl.clone(), self.doorman.clone());
            runtime::spawn(async move {
                let Some(socket) = Stream::accept(socket, tls.as_deref()).await else { return };
                let admitted = match sasl {
                    Some((turnstile, versions)) => {
                        Box::pin(turnstile.admit(socket, || host.image(), versions)).await
                    }
                    None => Ok((socket, BytesMut::new())),
                };
                let Ok((socket, received)) = admitted else { return };
                let Some(received) = first_bytes(&socket, received).await else { return };
                if received[0] != MARK[0] {
                    return on_client(socket, received);
                }
                let trusted_image = || host.has_caught_up().then(|| host.image());
                if !doorman.admits(&socket, trusted_image()) {
                    return;
                }
                let mut line = Line::new(socket, received);
                let greeted =
                    runtime::timeout(GREETING_PATIENCE, line.greet(&host.greeting())).await;
                if let Some(Ok(peer)) = greeted {
                    let caller = line.socket.clone();
                    let watching = doorman.watch(&caller, trusted_image);
                    first(Box::pin(host.clone().receive(line, peer)), watching).await;
                }
            });
        }
    }
}

async fn first_bytes(stream: &Stream, received: BytesMut) -> Option<BytesMut> {
    if !received.is_empty() {
        return Some(received);
    }
    let buffer = BytesMut::with_capacity(MARK.len());
    runtime::timeout(GREETING_PATIENCE, stream.receive(buffer)).await?.ok()
}

//! The controller listener, which other nodes and Kafka's tools share.

use std::rc::Rc;
use std::sync::Arc;

use bytes::BytesMut;
use futures::FutureExt;
use futures::future::pending;

use super::Doorman;
use super::doorman::REVIEW_INTERVAL;
use super::lobby::Lobby;
use super::wire::{GREETING_PATIENCE, Greeting, Line, MARK};
use crate::metadata::Image;
use crate::network::{self, Admitted, ClosingLog, Connector, Stream, Turnstile, Versions};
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
        let (lobby, log) = (Lobby::default(), Rc::new(ClosingLog::default()));
        loop {
            let socket = network::accept(listener).await;
            let Ok(peer) = socket.peer_address() else { continue };
            let (host, on_client, tls) = (host.clone(), self.on_client.clone(), self.tls.clone());
            let (sasl, doorman, log) = (self.sasl.clone(), self.doorman.clone(), log.clone());
            let crowded_out = lobby.enter(peer.ip());
            runtime::spawn(async move {
                let trusted_image = || host.has_caught_up().then(|| host.image());
                let identifying = async {
                    let mut socket = Stream::accept(socket, tls.as_deref(), &log).await?;
                    let mut received = BytesMut::new();
                    // A password that was changed or deleted may still pass until then.
                    let is_login_in_doubt = sasl.is_some() && !host.has_caught_up();
                    if let Some((turnstile, versions)) = &sasl {
                        let admitting = turnstile.admit(socket, || host.image(), *versions, &log);
                        (socket, received) = Box::pin(admitting).await.ok()?;
                    }
                    let received = first_bytes(&socket, received).await?;
                    if received[0] != MARK[0] {
                        if !is_login_in_doubt {
                            on_client(socket, received);
                        }
                        return None;
                    }
                    if !doorman.admits(&socket, trusted_image()) {
                        return None;
                    }
                    let mut line = Line::new(socket, received);
                    let greeted =
                        runtime::timeout(GREETING_PATIENCE, line.greet(&host.greeting())).await;
                    Some((line, greeted?.ok()?, is_login_in_doubt))
                };
                let node = first(Box::pin(identifying), crowded_out.map(|()| None)).await;
                let Some((line, peer, is_login_in_doubt)) = node else { return };
                let caller = line.socket.clone();
                let watching = async {
                    if is_login_in_doubt && caller.admitted().is_some_and(Admitted::is_by_scram) {
                        end_when_caught_up(&caller, &*host).await;
                    }
                    doorman.watch(&caller, trusted_image).await
                };
                first(Box::pin(host.clone().receive(line, peer)), watching).await;
            });
        }
    }
}

/// So that the caller logs in again, against the present credentials.
async fn end_when_caught_up(caller: &Stream, host: &impl Host) {
    while !host.has_caught_up() {
        runtime::sleep(REVIEW_INTERVAL).await;
    }
    tracing::info!("A node that logged in before this controller had caught up must log in again");
    caller.shut_down();
}

async fn first_bytes(stream: &Stream, received: BytesMut) -> Option<BytesMut> {
    if !received.is_empty() {
        return Some(received);
    }
    let buffer = BytesMut::with_capacity(MARK.len());
    runtime::timeout(GREETING_PATIENCE, stream.receive(buffer)).await?.ok()
}

//! Listening, and dealing connections out to the shards.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use bytes::BytesMut;
use futures::future::join_all;

use super::entrance::{Porter, Seat};
use crate::api::{Context, ShardState, versions_before_login};
use crate::config::{self, BrokerConfig};
use crate::metadata::Endpoint;
use crate::network::{self, Stream};
use crate::runtime::{self, Listener, Socket, first};
use crate::shard::Shard;
use crate::types::ShardId;

pub struct Bound {
    pub listener: Listener,
    pub address: SocketAddr,
    pub endpoint: Endpoint,
}

pub async fn bind(config: &BrokerConfig, setting: &config::Listener) -> Result<Bound> {
    let host = if setting.host.is_empty() { "0.0.0.0" } else { &setting.host };
    let binding = async {
        let address = runtime::resolve(host, setting.port).await?;
        let listener = Listener::bind(
            address,
            config.socket_send_buffer_bytes,
            config.socket_receive_buffer_bytes,
        )?;
        std::io::Result::Ok((listener.local_address()?, listener))
    };
    let (address, listener) = binding.await.with_context(|| {
        format!("cannot listen on {host}:{}; free that address or change `listeners`", setting.port)
    })?;
    let endpoint = Endpoint {
        listener: setting.name.clone(),
        host: setting.advertised_host.clone().unwrap_or_else(runtime::host_name),
        port: if setting.advertised_port == 0 { address.port() } else { setting.advertised_port },
    };
    Ok(Bound { listener, address, endpoint })
}

/// Accepts until it is dropped.
pub async fn accept(listeners: Vec<Bound>, shard: &Rc<Shard>, most_connections: usize) {
    let accepted = Cell::new(0);
    let accept_on = async |porter: &Porter, listener, bound: &Bound| {
        loop {
            let socket = network::accept(&bound.listener).await;
            let Ok(peer) = socket.peer_address() else { continue };
            let admitted = porter.admit(listener, peer.ip().to_canonical(), socket).await;
            let Some((socket, seat)) = admitted else { continue };
            let turn = accepted.replace(accepted.get() + 1);
            shard.post(ShardId(turn % shard.count()), move |shard| {
                runtime::spawn(serve(shard.clone(), listener, socket, seat));
            });
        }
    };
    Porter::attend(shard, most_connections, async |porter| {
        let each =
            listeners.iter().enumerate().map(|(place, bound)| accept_on(porter, place, bound));
        first(join_all(each), porter.evict_excess()).await
    })
    .await;
}

async fn serve(shard: Rc<Shard>, listener: usize, socket: Socket, _seat: Seat) {
    let connections = shard.attachment::<ShardState>().connections.clone();
    let log = &connections.log;
    let tls = shard.transport().keyring.of(&shard.config().listeners[listener].name);
    let Some(stream) = Stream::accept(socket, tls.map(Arc::as_ref), log).await else { return };
    let turnstile = shard.transport().turnstiles.get(&shard.config().listeners[listener].name);
    let admitted = match turnstile {
        Some(turnstile) => {
            Box::pin(turnstile.admit(stream, || shard.image(), versions_before_login, log)).await
        }
        None => Ok((stream, BytesMut::new())),
    };
    let (stream, received) = match admitted {
        Ok(admitted) => admitted,
        Err(closing) => return connections.meter.note_if_login_failed(&closing),
    };
    let Some(session) = stream.session() else { return };
    let context = Context::new(shard.clone(), listener, session);
    connections.serve(stream, received, context).await;
}

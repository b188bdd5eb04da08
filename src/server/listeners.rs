//! Listening, and dealing connections out to the shards.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::future::join_all;

use crate::api::{Context, ShardState};
use crate::config::BrokerConfig;
use crate::metadata::Endpoint;
use crate::runtime::{self, Listener};
use crate::shard::Shard;
use crate::types::ShardId;

/// A failure such as a lack of descriptors would otherwise repeat at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub struct Bound {
    listener: Listener,
    pub address: SocketAddr,
    pub endpoint: Endpoint,
}

pub async fn bind(config: &BrokerConfig) -> Result<Vec<Bound>> {
    let mut bound = Vec::new();
    for setting in &config.listeners {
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
            format!(
                "cannot listen on {host}:{}; free that address or change `listeners`",
                setting.port
            )
        })?;
        let endpoint = Endpoint {
            listener: setting.name.clone(),
            host: setting.advertised_host.clone().unwrap_or_else(runtime::host_name),
            port: if setting.advertised_port == 0 {
                address.port()
            } else {
                setting.advertised_port
            },
        };
        bound.push(Bound { listener, address, endpoint });
    }
    Ok(bound)
}

/// Accepts until it is dropped.
pub async fn accept(listeners: Vec<Bound>, shard: &Rc<Shard>) {
    let accepted = Cell::new(0);
    join_all(listeners.iter().enumerate().map(async |(listener, bound)| {
        loop {
            match bound.listener.accept().await {
                Ok(socket) => {
                    let turn = accepted.replace(accepted.get() + 1);
                    shard.post(ShardId(turn % shard.count()), move |shard| {
                        let connections = shard.attachment::<ShardState>().connections.clone();
                        runtime::spawn(
                            connections.serve(socket, Context { shard: shard.clone(), listener }),
                        );
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection on {}: {error}", bound.address);
                    runtime::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }))
    .await;
}

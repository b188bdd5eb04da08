//! The HTTP endpoint: metrics, health and the console.
//!
//! It has a thread of its own, which is no shard. So it answers while a shard is stuck, and the
//! shards spend nothing on text. It reaches them only through their mailboxes.

mod connections;
mod console;
mod exposition;
mod health;
mod hosts;
mod latest;
mod node;
mod routes;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::join;
use tokio::sync::watch;
use tokio::task::LocalSet;

pub use self::health::Phase;
use self::node::Node;
use self::routes::Routes;
use crate::config::{BrokerConfig, HttpListener};
use crate::controller;
use crate::runtime::{first, linux};
use crate::shard::Mailboxes;

/// Each broker of a machine takes the first that is free.
const DEFAULT_PORTS: Range<u16> = 9640..9740;

/// Serves for as long as the phase has a sender.
pub fn start(
    config: Arc<BrokerConfig>,
    mailboxes: Mailboxes,
    controller: controller::Handle,
    phase: watch::Receiver<Phase>,
) -> Result<()> {
    let listener = match config.http_listener() {
        HttpListener::Off => return Ok(()),
        HttpListener::Default => bind_default().context("cannot listen for HTTP on loopback")?,
        HttpListener::At(host, port) => {
            let host = if host.is_empty() { "0.0.0.0" } else { &host };
            TcpListener::bind((host, port)).with_context(|| {
                format!(
                    "cannot listen on {host}:{port}; free that address or change \
                         `hotspool.http.listener`"
                )
            })?
        }
    };
    tracing::info!("metrics and the console are at http://{}", listener.local_addr()?);
    listener.set_nonblocking(true)?;
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _entered = executor.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    linux::task::start_plain_thread("http", move || {
        let mut ending = phase.clone();
        let routes = Rc::new(Routes::new(Node::new(config, mailboxes, controller, phase)));
        let serving = join(routes.keep_up(), connections::accept(listener, &routes));
        let ended = async { drop(ending.wait_for(|_| false).await) };
        LocalSet::new().block_on(&executor, first(async { serving.await.0 }, ended));
    })
}

fn bind_default() -> io::Result<TcpListener> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let is_taken = |bound: &io::Result<_>| {
        bound.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    DEFAULT_PORTS.map(bind).find(|bound| !is_taken(bound)).unwrap_or_else(|| bind(0))
}

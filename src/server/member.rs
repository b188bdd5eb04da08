//! This node's part in the metadata quorum. It has a thread of its own, so that no load on the
//! shards can hold up a heartbeat and start an election.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use bytes::BytesMut;
use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt};

use super::entrance::Porter;
use super::listeners::Bound;
use crate::api::{Context, ControllerContext, ShardState, controller_versions_before_login};
use crate::config::BrokerConfig;
use crate::controller::{self, Inbox};
use crate::network::{Stream, Transport, Versions};
use crate::quorum::{Door, Doorman, Quorum};
use crate::raft::Address;
use crate::runtime::fs::Lock;
use crate::runtime::{self, first};
use crate::shard::Shard;
use crate::storage::directory::Directories;
use crate::types::limits::MAX_CONTROLLER_TOOLS;

/// How many tools may be waiting for the node to start. More are turned away.
const WAITING_TOOLS: usize = 256;

/// The connections of tools to the controller listener, each with what has been read from it.
pub struct Tools(mpsc::Receiver<(Stream, BytesMut)>);

/// Dropping it makes the member hand over and end.
pub type Leave = oneshot::Sender<()>;

pub fn spawn(
    config: Arc<BrokerConfig>,
    directories: Arc<Directories>,
    transport: Arc<Transport>,
    bound: Option<Bound>,
    inbox: Inbox,
) -> (impl Future<Output = Result<()>>, Leave, Tools) {
    let (leave, left) = oneshot::channel();
    let (arrivals, tools) = mpsc::channel(WAITING_TOOLS);
    let ended = runtime::spawn_beside_shards("controller", async move || {
        Lock::hold_while_this_shard_writes(&directories.locks)?;
        let advertised = bound.as_ref().map(|Bound { endpoint, .. }| {
            (
                endpoint.listener.clone(),
                Address { host: endpoint.host.clone(), port: endpoint.port },
            )
        });
        let arrivals = RefCell::new(arrivals);
        let door = Door {
            tls: bound.as_ref().and_then(|it| transport.keyring.of(&it.endpoint.listener)).cloned(),
            sasl: (bound.as_ref().and_then(|it| transport.turnstiles.get(&it.endpoint.listener)))
                .map(|turnstile| (turnstile.clone(), controller_versions_before_login as Versions)),
            doorman: Rc::new(Doorman::new(&config)),
            connector: transport.to_controllers.clone(),
            listener: bound.map(|bound| bound.listener),
            on_client: Rc::new(move |socket, received| {
                drop(arrivals.borrow_mut().try_send((socket, received)));
            }),
        };
        let left = left.shared();
        let joining = Quorum::join(&config, &directories, door, advertised).map(Some);
        let Some(joined) = first(joining, left.clone().map(|_| None)).await else { return Ok(()) };
        let (quorum, deliveries, taking_part) = joined?;
        let retiring = async {
            left.await.unwrap_or_default();
            quorum.retire().await;
            Ok(())
        };
        let controlling = controller::run(quorum.clone(), config, deliveries, inbox);
        first(taking_part.map(|ended| ended.map(drop)), first(controlling, retiring)).await
    });
    (ended, leave, Tools(tools))
}

impl Tools {
    /// Serves them on this shard, which must have an image.
    pub fn serve_on(mut self, shard: Rc<Shard>) {
        // As in Kafka, they are counted apart from the broker's clients.
        let listener = shard.config().listeners.len();
        runtime::spawn(async move {
            let serve = async |porter: &Porter| {
                while let Some((socket, received)) = self.0.next().await {
                    let Some(session) = socket.session() else { continue };
                    let admitted = porter.admit(listener, session.host, socket).await;
                    let Some((socket, seat)) = admitted else { continue };
                    let connections = shard.attachment::<ShardState>().connections.clone();
                    let context = ControllerContext(Context::new(shard.clone(), 0, session));
                    runtime::spawn(
                        connections.serve(socket, received, context).map(|()| drop(seat)),
                    );
                }
            };
            Porter::attend(&shard, MAX_CONTROLLER_TOOLS, serve).await;
        });
    }
}

//! A broker's side of its membership: it registers, asks to be unfenced, sends heartbeats, and hands
//! over before it stops.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use kafka_protocol::ResponseError;

use super::Handle;
use super::brokers::{Registration, Sender};
use super::command::Wish;
use super::handle::Heard;
use crate::config::BrokerConfig;
use crate::metadata::{Endpoint, Image};
use crate::protocol::ApiError;
use crate::runtime;
use crate::types::PartitionId;

/// Time for the other brokers to learn of a handover, and for clients to be sent on to them.
const LINGER_AFTER_HANDOVER: Duration = Duration::from_millis(250);

/// What a broker has found out about itself while starting.
pub struct Arrival {
    pub raft_id: u64,
    pub endpoints: Vec<Endpoint>,
    pub max_replicas: u32,

    /// The last run had `hotspool.fsync=false` and did not stop cleanly.
    pub may_have_lost_data: bool,
    pub offline: Vec<PartitionId>,
    pub lost: Vec<PartitionId>,
}

/// After an error from any method the broker must stop.
pub struct LifeCycle<ServedImage> {
    handle: Handle,
    config: Arc<BrokerConfig>,
    sender: Sender,
    /// The image by which the broker's shards act.
    image: ServedImage,
    /// The controller's, once it has answered. Its file may differ from this broker's.
    session_timeout: Cell<Duration>,
}

impl<ServedImage: Fn() -> Arc<Image>> LifeCycle<ServedImage> {
    /// Waits for as long as there is no controller. The broker is then registered, and fenced.
    pub async fn register(
        handle: Handle,
        config: Arc<BrokerConfig>,
        arrival: Arrival,
        image: ServedImage,
    ) -> Result<Self> {
        let registration = Registration {
            id: config.node_id,
            raft_id: arrival.raft_id,
            run_id: runtime::random_u64(),
            rack: config.rack.clone(),
            endpoints: arrival.endpoints,
            min_insync_replicas: config.min_insync_replicas_in_file(),
            max_replicas: arrival.max_replicas,
            may_have_lost_data: arrival.may_have_lost_data,
            offline: arrival.offline,
            lost: arrival.lost,
        };
        // The holder of the id may be this machine before its disk was wiped, and already dead.
        // Only the pauses between refusals count, since a controller that stalls ends no session.
        let mut refused_for = Duration::ZERO;
        let sender = loop {
            let error = match handle.register(&registration).await {
                Ok(sender) => break sender,
                Err(error) => error,
            };
            if is_passing(&error) {
                // The next controller gives the holder a whole session again.
                refused_for = Duration::ZERO;
            }
            let may_wait_for_holder = error.code == ResponseError::DuplicateBrokerRegistration
                && refused_for < 2 * config.broker_session_timeout;
            if !(is_passing(&error) || may_wait_for_holder) {
                return Err(explain(error)).context("cannot register the broker");
            }
            runtime::sleep(config.broker_heartbeat_interval).await;
            refused_for += config.broker_heartbeat_interval;
        };
        let session_timeout = Cell::new(config.broker_session_timeout);
        Ok(Self { handle, config, sender, image, session_timeout })
    }

    /// Returns when the broker is unfenced, and its shards lead what that has given them.
    pub async fn unfence(&self) -> Result<()> {
        let is_done = |reply: Result<Heard, ApiError>| match reply {
            Ok(heard) => Ok(!heard.fenced),
            Err(error) if is_passing(&error) => Ok(false),
            Err(error) => Err(explain(error).context("cannot bring the broker into service")),
        };
        self.beat(|| self.wish_to_serve(), is_done).await
    }

    /// Keeps the session alive until `stop` resolves, and then hands over. The broker should go on
    /// serving until this returns.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        let beating = self.beat(|| self.wish_to_serve(), |_| Ok(false));
        let beating = runtime::first(beating, self.keep_producer_ids_in_stock());
        if let Either::Left((ended, _)) = select(pin!(beating), pin!(stop)).await {
            return ended;
        }
        let id = self.sender.id;
        // A node that is the whole cluster would only send its last clients after another leader.
        let is_alone = self.config.quorum.is_alone(id) && (self.image)().brokers().len() == 1;
        if !self.config.controlled_shutdown || is_alone {
            return Ok(());
        }
        if (self.image)().brokers().any(|broker| broker.id != id && broker.is_active()) {
            if !self.insist(Wish::HandOver).await {
                return Ok(());
            }
            runtime::sleep(LINGER_AFTER_HANDOVER).await;
        }
        self.insist(Wish::Stop).await;
        Ok(())
    }

    async fn keep_producer_ids_in_stock<T>(&self) -> T {
        loop {
            self.handle.stock_producer_ids().await;
            runtime::sleep(self.config.broker_heartbeat_interval).await;
        }
    }

    /// Whether it was granted within a session, after which waiting gains nothing over silence.
    async fn insist(&self, wish: Wish) -> bool {
        let is_done = |reply: Result<Heard, ApiError>| match reply {
            Err(error) if !is_passing(&error) => Err(explain(error)),
            reply => Ok(reply.is_ok()),
        };
        let outcome =
            runtime::timeout(self.session_timeout.get(), self.beat(|| wish, is_done)).await;
        let outcome = outcome.unwrap_or_else(|| Err(anyhow!("no controller answers")));
        outcome.inspect_err(|error| tracing::warn!("stopping without a handover: {error}")).is_ok()
    }

    fn wish_to_serve(&self) -> Wish {
        let image = (self.image)();
        Wish::Serve { fencings_seen: self.sender.find(&image).ok().map(|broker| broker.fencings) }
    }

    /// Sends heartbeats until a reply ends it. None waits for the one before: a reply can be held
    /// up by an image that is slow to apply, and that must not cost the session.
    async fn beat(
        &self,
        wish: impl Fn() -> Wish,
        is_done: impl Fn(Result<Heard, ApiError>) -> Result<bool>,
    ) -> Result<()> {
        let mut replies = FuturesUnordered::new();
        loop {
            let session_timeout = self.session_timeout.get();
            replies.push(runtime::timeout(session_timeout, self.handle.heartbeat(wish())));
            let next_beat =
                runtime::now() + self.config.broker_heartbeat_interval.min(session_timeout / 3);
            while let Some(Some(reply)) = runtime::timeout_at(next_beat, replies.next()).await {
                let reply = match reply {
                    None => continue,
                    Some(Err(error)) if error.code == ResponseError::StaleBrokerEpoch => {
                        return Err(explain(error));
                    }
                    Some(reply) => reply,
                };
                if let Ok(heard) = &reply {
                    self.session_timeout.set(Duration::from_millis(heard.session_timeout_ms));
                }
                if is_done(reply)? {
                    return Ok(());
                }
            }
            runtime::sleep_until(next_beat).await;
        }
    }
}

/// Whether the error says only that no controller could be asked.
fn is_passing(error: &ApiError) -> bool {
    matches!(error.code, ResponseError::NotController | ResponseError::RequestTimedOut)
}

fn explain(error: ApiError) -> anyhow::Error {
    anyhow!(error.message.unwrap_or_else(|| error.code.to_string()))
}

//! Every node's part: carrying calls to the active controller, and images to the shards.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::pending;
use kafka_protocol::ResponseError;

use super::Inbox;
use super::submission::{Publication, Submission};
use crate::protocol::ApiError;
use crate::quorum::{CALL_TIMEOUT, Call, Quorum};
use crate::runtime::{self, first};

struct Relay {
    quorum: Rc<Quorum>,
    /// The last index that the shards have, once they follow the log.
    published: Cell<Option<u64>>,
}

pub async fn run<T>(quorum: Rc<Quorum>, mut inbox: Inbox, session_timeout: Duration) -> T {
    let relay = Rc::new(Relay { quorum, published: Cell::new(None) });
    while let Some(submission) = inbox.0.next().await {
        let relay = relay.clone();
        match submission {
            // Its image stands still, so it would never learn of a partition that it is given.
            Submission::Heartbeat(_, caller) if relay.quorum.raft.is_stuck_for(session_timeout) => {
                let message = "This node cannot write its metadata log.";
                drop(caller.send(Err(ApiError::new(ResponseError::RequestTimedOut, message))));
            }
            Submission::Call(call, mut caller) | Submission::Heartbeat(call, mut caller) => {
                runtime::spawn(async move {
                    let abandoned = async {
                        caller.cancellation().await;
                        None
                    };
                    if let Some(answer) =
                        first(async { Some(relay.call(call).await) }, abandoned).await
                    {
                        drop(caller.send(answer));
                    }
                })
            }
            Submission::CatchUp(caller) => runtime::spawn(async move {
                relay.quorum.hear_from_controllers().await;
                while relay.call(Call::Barrier).await.is_err() {}
                relay.quorum.has_caught_up.set(true);
                relay.quorum.regain_seat().await;
                drop(caller.send(relay.quorum.raft.node().state().clone()));
            }),
            Submission::Probe(caller) => caller.send(()).unwrap_or_default(),
            Submission::Follow(shards) => {
                relay.published.set(Some(0));
                runtime::spawn(async move { relay.publish(shards).await });
            }
        }
    }
    pending().await
}

impl Relay {
    async fn call(&self, call: Call) -> Result<Vec<u8>, ApiError> {
        let (index, answer) = self.quorum.ask(call).await?;
        let is_visible = |applied| self.published.get().unwrap_or(applied) >= index;
        let visible = self.quorum.raft.until(|node| is_visible(node.applied().index).then_some(()));
        runtime::timeout(CALL_TIMEOUT, visible).await.ok_or_else(|| {
            let message = "The change was made, but has not reached this node yet.";
            ApiError::new(ResponseError::RequestTimedOut, message)
        })?;
        Ok(answer)
    }

    async fn publish(&self, shards: mpsc::UnboundedSender<Publication>) {
        let raft = &self.quorum.raft;
        loop {
            let newer = raft.until(|node| {
                let index = node.applied().index;
                (Some(index) > self.published.get()).then(|| (index, node.state().clone()))
            });
            let (index, image) = newer.await;
            let (sender, done) = oneshot::channel();
            drop(shards.unbounded_send((image, sender)));
            if done.await.is_err() {
                return;
            }
            self.published.set(Some(index));
            raft.changes.announce();
        }
    }
}

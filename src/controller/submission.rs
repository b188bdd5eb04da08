//! What the shards ask of this node's controller, which runs on a thread of its own.

use std::sync::Arc;

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::pending;
use kafka_protocol::ResponseError;

use super::{Answer, Command, Handle};
use crate::metadata::{Field, Image};
use crate::protocol::ApiError;
use crate::quorum::{Call, Description, VoterKey};

/// An image, and where to say that the shards have it.
pub type Publication = (Arc<Image>, oneshot::Sender<()>);

pub type Caller = oneshot::Sender<Result<Vec<u8>, ApiError>>;

pub enum Submission {
    Call(Call, Caller),
    Heartbeat(Call, Caller),
    CatchUp(oneshot::Sender<Arc<Image>>),
    Follow(mpsc::UnboundedSender<Publication>),
    Probe(oneshot::Sender<()>),
}

/// Each call has a request waiting for it, so the admission of requests bounds the queue.
#[derive(Clone)]
pub struct Submitter(mpsc::UnboundedSender<Submission>);

pub struct Inbox(pub(super) mpsc::UnboundedReceiver<Submission>);

pub fn channel() -> (Handle, Inbox) {
    let (sender, receiver) = mpsc::unbounded();
    (Handle::new(Submitter(sender)), Inbox(receiver))
}

fn unreadable(error: impl std::fmt::Display) -> ApiError {
    let message = format!("Two nodes do not understand each other: {error}.");
    ApiError::new(ResponseError::UnknownServerError, message)
}

pub fn encode(message: &impl Field) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.put(&mut bytes);
    bytes
}

pub fn decode<T: Field>(mut bytes: &[u8]) -> Result<T, ApiError> {
    T::take(&mut bytes).map_err(unreadable)
}

impl Submitter {
    /// Returns when the command's change is durable and visible on every shard of this node.
    pub async fn submit(&self, command: Command) -> Result<Answer, ApiError> {
        let call =
            Call::Command { command: encode(&command), is_idempotent: command.is_idempotent() };
        let is_heartbeat = matches!(command, Command::Heartbeat { .. });
        let kind = if is_heartbeat { Submission::Heartbeat } else { Submission::Call };
        decode(&self.call_as(kind, call).await?)
    }

    async fn call(&self, call: Call) -> Result<Vec<u8>, ApiError> {
        self.call_as(Submission::Call, call).await
    }

    async fn call_as(
        &self,
        kind: fn(Call, Caller) -> Submission,
        call: Call,
    ) -> Result<Vec<u8>, ApiError> {
        let (sender, receiver) = oneshot::channel();
        self.send(kind(call, sender));
        receiver.await.map_err(|_| {
            // Unlike NOT_CONTROLLER, this code does not claim that nothing was changed.
            ApiError::new(ResponseError::RequestTimedOut, "The broker is stopping.")
        })?
    }

    /// A failure drops the submission's sender, which its receiver reports.
    fn send(&self, submission: Submission) {
        drop(self.0.unbounded_send(submission));
    }
}

impl Handle {
    /// Resolves once the controller's thread has worked off its inbox, or has ended. It begins to
    /// do so only when the node has found its cluster.
    pub fn progress(&self) -> impl Future<Output = ()> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.submitter.send(Submission::Probe(sender));
        async { receiver.await.unwrap_or_default() }
    }

    /// An image with all that was committed before the call. It waits as long as there is no quorum.
    pub async fn catch_up(&self) -> Arc<Image> {
        let (sender, receiver) = oneshot::channel();
        self.submitter.send(Submission::CatchUp(sender));
        match receiver.await {
            Ok(image) => image,
            // The controller has failed, and whoever runs it learns why.
            Err(oneshot::Canceled) => pending().await,
        }
    }

    /// Hands the present image to `publish`, and then each newer one that it has time for. From now
    /// on a change counts as visible only once `publish` has returned.
    pub fn follow<T, P: AsyncFnMut(Arc<Image>)>(
        &self,
        mut publish: P,
    ) -> impl Future<Output = T> + use<T, P> {
        let (sender, mut publications) = mpsc::unbounded();
        self.submitter.send(Submission::Follow(sender));
        async move {
            while let Some((image, done)) = publications.next().await {
                publish(image).await;
                done.send(()).unwrap_or_default();
            }
            pending().await
        }
    }

    pub async fn describe_quorum(&self) -> Result<Description, ApiError> {
        borsh::from_slice(&self.submitter.call(Call::Describe).await?).map_err(unreadable)
    }

    pub async fn add_voter(&self, key: VoterKey) -> Result<(), ApiError> {
        self.submitter.call(Call::AddVoter(key)).await.map(drop)
    }

    pub async fn remove_voter(&self, key: VoterKey) -> Result<(), ApiError> {
        self.submitter.call(Call::RemoveVoter(key)).await.map(drop)
    }
}

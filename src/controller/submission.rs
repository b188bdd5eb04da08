//! Carrying a command to the controller.

use futures::channel::{mpsc, oneshot};
use kafka_protocol::ResponseError;

use super::{Answer, Command, Handle};
use crate::protocol::ApiError;

pub type Submission = (Command, oneshot::Sender<Result<Answer, ApiError>>);

/// Each command has a request waiting for it, so the admission of requests bounds the queue.
#[derive(Clone)]
pub struct Submitter(mpsc::UnboundedSender<Submission>);

pub struct Inbox(pub(super) mpsc::UnboundedReceiver<Submission>);

pub fn channel() -> (Handle, Inbox) {
    let (sender, receiver) = mpsc::unbounded();
    (Handle::new(Submitter(sender)), Inbox(receiver))
}

impl Submitter {
    /// Returns when the command's change is durable and visible on every shard of this node.
    pub async fn submit(&self, command: Command) -> Result<Answer, ApiError> {
        let (sender, receiver) = oneshot::channel();
        // A failed send drops the sender, which the receiver reports.
        drop(self.0.unbounded_send((command, sender)));
        receiver.await.map_err(|_| {
            // Unlike NOT_CONTROLLER, this code does not claim that nothing was changed.
            ApiError::new(ResponseError::RequestTimedOut, "The broker is stopping.")
        })?
    }
}

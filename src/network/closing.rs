//! Why a connection ends.

use kafka_protocol::messages::ApiKey;

use crate::protocol::BadRequest;

#[derive(Debug, thiserror::Error)]
pub enum Closing {
    #[error(transparent)]
    BadRequest(#[from] BadRequest),
    #[error("it ended in the middle of a request")]
    CutFrame,
    #[error("a request was arriving too slowly while others waited for memory")]
    TooSlow,
    #[error("it was reading a reply too slowly while unread replies held too much memory")]
    NotReading,
    #[error("a Produce with acks=0 failed with {0}")]
    UnacknowledgedFailure(kafka_protocol::ResponseError),
    #[error("it sent {0:?} to a controller listener, which is not for clients")]
    NotForController(ApiKey),
    #[error("it may not send {0:?}")]
    Forbidden(ApiKey),
    #[error("it sent {0:?} where a SASL login was due")]
    NotLoggedIn(ApiKey),
    #[error("its login failed: {0}")]
    LoginFailed(String),
    #[error("it took too long to log in")]
    LoginTooSlow,
    #[error("later logins needed the memory of its large SASL message")]
    LoginsCrowded,
    #[error("its SASL session had ended, and it did not log in again")]
    SessionExpired,
    #[error("the client hung up")]
    HungUp,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error("there were more than max.connections, and it had been idle longest")]
    Evicted,
    #[error("the broker is stopping")]
    Stopping,
}

impl Closing {
    pub(super) fn is_ordinary(&self) -> bool {
        matches!(self, Self::HungUp | Self::Idle | Self::Stopping)
    }
}

//! The two ways to refuse: an error code in a reply, or a closed connection.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

/// An error that a reply carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub code: ResponseError,
    pub message: Option<String>,
}

impl ApiError {
    pub fn new(code: ResponseError, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()) }
    }
}

impl From<ResponseError> for ApiError {
    fn from(code: ResponseError) -> Self {
        Self { code, message: None }
    }
}

/// A request that gets no reply: its connection is closed, with this as the one log line.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("the client speaks HTTP, and this port speaks the Kafka protocol")]
    Http,
    #[error("the client began a TLS handshake, and this listener is PLAINTEXT")]
    Tls,
    #[error("a request of {bytes} bytes is too short to hold a header")]
    FrameTooShort { bytes: i32 },
    #[error(
        "a request of {bytes} bytes exceeds the {max_bytes} that socket.request.max.bytes and \
         hotspool.memory.bytes allow"
    )]
    FrameTooLarge { bytes: usize, max_bytes: usize },
    #[error("a {api:?} request of {bytes} bytes exceeds the limit of {max_bytes} for that API")]
    FrameTooLargeForApi { api: ApiKey, bytes: usize, max_bytes: usize },
    #[error("API key {key} is not served")]
    UnknownApi { key: i16 },
    #[error("version {version} of {api:?} is not served")]
    UnsupportedVersion { api: ApiKey, version: i16 },
    #[error("the request header is malformed: {0}")]
    MalformedHeader(&'static str),
    #[error("a {api:?} v{version} request is malformed: {reason}")]
    Malformed { api: ApiKey, version: i16, reason: String },
    #[error("a {api:?} request holds more than {limit} {items}; split it into several")]
    TooManyItems { api: ApiKey, limit: usize, items: &'static str },
    #[error("the reply to {api:?} v{version} cannot be encoded: {reason}")]
    Unencodable { api: ApiKey, version: i16, reason: String },
}

//! Errors: which may pass, how long to wait for that, and what the user can do about the others.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::connection::Address;
use crate::cli::output::{printable, remark};
use crate::runtime;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("cannot talk to {}", printable(&.0.to_string()))]
pub(super) struct Unreachable(pub Address);

/// An error code in a reply.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Refusal {
    pub code: ResponseError,
    message: String,
}

impl From<ResponseError> for Refusal {
    fn from(code: ResponseError) -> Self {
        Self { code, message: String::new() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = printable(self.message.trim_end_matches('.'));
        match (explain(self.code), said.is_empty()) {
            (Some((cause, advice)), true) => write!(formatter, "{cause} ({}). {advice}", self.code),
            (Some((_, advice)), false) => write!(formatter, "{said} ({}). {advice}", self.code),
            (None, true) => write!(formatter, "the broker answered {}", self.code),
            (None, false) => write!(formatter, "{said} ({})", self.code),
        }
    }
}

/// The cause, for a reply that has no message, and what to do.
fn explain(code: ResponseError) -> Option<(&'static str, &'static str)> {
    use ResponseError::*;
    Some(match code {
        UnknownTopicOrPartition => ("there is no such topic", "See `hotspool topic list`"),
        InvalidTopicException => (
            "the topic's name is not allowed",
            "Use up to 249 letters, digits, dots, dashes and underscores, and no internal topic",
        ),
        TopicAlreadyExists => ("the topic exists", "Choose another name, or add --if-not-exists"),
        InvalidReplicationFactor => {
            ("there are too few brokers", "`hotspool cluster status` shows the brokers")
        }
        GroupIdNotFound => ("there is no such group", "See `hotspool group list`"),
        NonEmptyGroup | UnknownMemberId => ("the group has members", "Stop its consumers first"),
        TopicAuthorizationFailed
        | GroupAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed => (
            "this user is not allowed to",
            "Log in as another with --command-config, or have the right granted with `hotspool acl add`",
        ),
        SecurityDisabled => {
            ("the cluster has no authorizer", "Set authorizer.class.name on every node")
        }
        MessageTooLarge | RecordListTooLarge => (
            "a record is too large",
            "Raise the limit with `hotspool topic alter TOPIC --set max.message.bytes=N`",
        ),
        NotEnoughReplicas | NotEnoughReplicasAfterAppend => (
            "fewer replicas are in sync than min.insync.replicas",
            "`hotspool cluster status` shows what is down",
        ),
        LeaderNotAvailable | NotLeaderOrFollower | CoordinatorNotAvailable | NotController => {
            ("no broker is in charge of it", "`hotspool cluster status` shows what is down")
        }
        KafkaStorageError => ("the broker's disk is full or has failed", "See the broker's log"),
        _ => return None,
    })
}

pub fn check(code: i16, message: &Option<StrBytes>) -> Result<(), Refusal> {
    let Some(code) = ResponseError::try_from_code(code) else { return Ok(()) };
    Err(Refusal { code, message: message.as_deref().unwrap_or_default().to_owned() })
}

/// For a partition that Metadata has shown. A broker that does not know it is behind.
pub fn check_partition(code: i16, message: &Option<StrBytes>) -> Result<(), Refusal> {
    check(code, message).map_err(|refusal| match refusal.code {
        ResponseError::UnknownTopicOrPartition => ResponseError::NotLeaderOrFollower.into(),
        _ => refusal,
    })
}

pub fn refused_with(error: &Error, code: ResponseError) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.code == code)
}

/// For a part of the output that takes more rights than the rest.
pub fn if_allowed<T>(part: &str, outcome: Result<T>) -> Result<Option<T>> {
    use ResponseError::{ClusterAuthorizationFailed, TopicAuthorizationFailed};
    match outcome {
        Err(error)
            if refused_with(&error, TopicAuthorizationFailed)
                || refused_with(&error, ClusterAuthorizationFailed) =>
        {
            remark(format!("hotspool: this user is not allowed to see the {part}"));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

pub fn is_transient(error: &Error) -> bool {
    use ResponseError::{CorruptMessage, UnknownTopicOrPartition};
    error.is::<Unreachable>()
        || error.downcast_ref::<Refusal>().is_some_and(|Refusal { code, .. }| {
            code.is_retriable() && ![UnknownTopicOrPartition, CorruptMessage].contains(code)
        })
}

/// How long one piece of work has been failing.
pub struct Patience {
    timeout: Duration,
    failing_since: Option<Instant>,
}

impl Patience {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, failing_since: None }
    }

    pub fn note_success(&mut self) {
        self.failing_since = None;
    }

    /// The pause before the next attempt, or the error if there is to be none.
    pub fn endure(&mut self, error: Error) -> Result<Duration> {
        if !is_transient(&error) {
            return Err(error);
        }
        let now = runtime::now();
        let failing_for = now - *self.failing_since.get_or_insert(now);
        if failing_for >= self.timeout {
            // As text, so that no caller takes it for an error that may pass.
            anyhow::bail!("gave up after {} s (--timeout): {error:#}", self.timeout.as_secs());
        }
        Ok((failing_for / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE))
    }
}

//! What the secured pair needs for logins themselves to be compared.

use std::sync::LazyLock;

use bytes::Bytes;
use harness::provider::{Signer, key_set, validator_settings};
use harness::{ScratchDirectory, frame};
use kafka_protocol::messages::{ApiKey, SaslAuthenticateResponse};

use super::Session;
use super::reply::Value;

pub static SIGNER: LazyLock<Signer> = LazyLock::new(|| Signer::rsa("one").unwrap());

static KEYS: LazyLock<(String, ScratchDirectory)> = LazyLock::new(|| {
    let directory = ScratchDirectory::new().unwrap();
    let path = directory.path().join("keys.json");
    std::fs::write(&path, key_set(std::slice::from_ref(&SIGNER))).unwrap();
    (format!("file:{}", path.display()), directory)
});

/// The listener for users offers OAUTHBEARER too, and sessions by SCRAM-SHA-512 have an end.
pub(super) fn settings() -> Vec<(String, String)> {
    let own = [
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"),
        ("scram-sha-512.connections.max.reauth.ms", "3600000"),
    ];
    let own = own.map(|(name, value)| (format!("listener.name.users.{name}"), value.to_owned()));
    own.into_iter().chain(validator_settings("users", &KEYS.0)).collect()
}

/// Kafka reads keys only from where a property of its JVM allows.
pub(super) fn kafka_wrapper() -> [String; 2] {
    [
        "env".into(),
        format!("KAFKA_OPTS=-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={}", KEYS.0),
    ]
}

/// Leaves of SCRAM's messages what no nonce has touched.
fn steady(message: &[u8]) -> String {
    let text = String::from_utf8_lossy(message);
    match text.split_once(",s=") {
        Some((_, salt_and_iterations)) => format!("a nonce, {salt_and_iterations}"),
        None if text.starts_with("v=") => format!("a signature of {} bytes", text.len()),
        None => text.into(),
    }
}

pub(super) fn make_steady(reply: &mut SaslAuthenticateResponse) {
    const TEN_MINUTES_MS: u64 = 600_000;
    reply.auth_bytes = steady(&reply.auth_bytes).into();
    reply.session_lifetime_ms =
        (reply.session_lifetime_ms as u64).next_multiple_of(TEN_MINUTES_MS) as i64;
}

impl Session {
    /// Goes on with new connections that have not logged in.
    pub fn as_stranger(&mut self) {
        self.user = None;
        self.reconnect();
    }

    /// Logs the compared connection in without comparing that. Returns the session's lifetime.
    pub fn log_in_by_bearer_token(&mut self, token: &str) -> i64 {
        self.client.log_in_by_bearer_token(token).unwrap()
    }

    /// Compares the answer to a message that travels as a bare frame, after SaslHandshake v0.
    pub fn ask_bare(&mut self, label: &str, message: &str) -> Bytes {
        self.client.send_raw(&frame(message.as_bytes())).unwrap();
        let answer = self.client.receive_raw().unwrap();
        let value = answer.as_ref().map(|answer| Value::of(&steady(answer)));
        self.write_down(ApiKey::SaslHandshake, 0, label, value);
        answer.unwrap_or_default()
    }
}

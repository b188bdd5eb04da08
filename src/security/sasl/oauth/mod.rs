//! OAUTHBEARER. `message`, `jwt` and `keys` are pure; the rest reads files or calls a provider.

mod assertion;
mod endpoint;
mod grant;
pub mod jwt;
mod key_source;
pub mod keys;
pub mod message;
mod tokens;
mod validator;

pub(super) use self::tokens::Tokens;
pub(super) use self::validator::Validator;

const PACKAGE: &str = "org.apache.kafka.common.security.oauthbearer.";

/// Whether a setting names one of Kafka's own classes. Before 3.4 some were under `secured`.
fn is_class(class: &str, name: &str) -> bool {
    class.strip_prefix(PACKAGE).is_some_and(|rest| rest.trim_start_matches("secured.") == name)
}

//! SCRAM-SHA-256 and SCRAM-SHA-512. Pure: nonces and credentials are handed in.

pub mod client;
mod keys;
pub mod messages;
pub mod server;

pub use self::keys::{credential, credential_from_salted, salted_password};

/// No channel binding and no authorization id.
const PLAIN_HEADER: &str = "n,,";

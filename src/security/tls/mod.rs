//! TLS: Kafka's `ssl.` settings and stores on rustls, with Java's rules for trust and for names.

mod certificate;
mod context;
mod distinguished_name;
mod engine;
mod identities;
mod keyring;
mod mapping_rules;
mod pem;
mod recipe;
mod stores;
mod trust;
mod verifiers;

pub use self::engine::{Engine, RECORD_BYTES};
pub use self::keyring::{Keyring, Tls};
pub use self::pem::private_key;
pub use self::recipe::trusted_certificates;

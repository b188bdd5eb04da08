//! Who is at the other end of a connection, and what they may do.

pub mod credentials;
pub mod sasl;
pub mod tls;
pub mod tokens;
